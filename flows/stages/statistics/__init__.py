"""From the result tables to mixed models, correlations and the report's findings."""
