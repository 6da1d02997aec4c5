"""What is measured on a scan: a module for each measure, and `registry.py` to list them."""
