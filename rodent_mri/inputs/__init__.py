"""BIDS folders and the scans in them."""
