"""The compiled loops. Only a model's rule is compiled for each model; the rest is shared."""
