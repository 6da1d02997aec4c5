"""The probabilistic reward task (Kangas 2024), and policy compression on it (Bari 2025)."""
