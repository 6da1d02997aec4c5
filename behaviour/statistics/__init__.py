"""Mixed models, correlations, clusters and power, for any long table."""
