"""Anatomical scans: templates and their regions, and the registration of a scan to one."""
