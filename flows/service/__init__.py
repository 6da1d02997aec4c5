"""The lab service: its processes, its Prefect deployments, and when it starts a run."""
