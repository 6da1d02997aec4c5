"""Figures of scans and of their results."""
