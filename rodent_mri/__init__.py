"""Rodent MRI: from BIDS scans to volumes and connectivity."""
