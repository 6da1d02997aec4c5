"""Learning models, each written once as plain Python. Nothing here imports numba."""
