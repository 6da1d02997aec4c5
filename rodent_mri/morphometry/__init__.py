"""Volumes and shapes: warps at the scans' own resolution, and what they can detect."""
