"""The tables in results/. Each is declared once, for writing, datapackage.json and docs."""
