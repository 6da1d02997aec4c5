"""What was found out about a scan, as codes, and the sentences that are made from them."""
