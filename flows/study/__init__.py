"""A study folder: its settings, inputs, steps and results."""
