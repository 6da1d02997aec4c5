"""Scans with a known truth. Written with SciPy, to share no numerical code with the pipeline."""
