"""Anatomical scans: bias correction, the study template and region volumes."""
