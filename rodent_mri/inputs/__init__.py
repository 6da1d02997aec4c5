"""Finding and reading scans: BIDS folders, Bruker folders, and how a run was acquired."""
