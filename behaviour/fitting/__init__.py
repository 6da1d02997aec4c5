"""Fitting, comparing and checking the models of `behaviour.models`."""
