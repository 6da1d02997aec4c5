"""The fits stage."""
