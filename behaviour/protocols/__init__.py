"""Protocols: what a lab's columns, arrays or events mean."""
