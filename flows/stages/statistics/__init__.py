"""The statistics stage."""
