"""Figures of behaviour and of model fits. Each function returns a matplotlib figure."""
