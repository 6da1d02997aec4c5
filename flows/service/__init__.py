"""The lab service: its processes, its accounts, and when it starts a run."""
