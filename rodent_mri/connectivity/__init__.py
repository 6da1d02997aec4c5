"""Region time series, their correlations, and seed maps."""
