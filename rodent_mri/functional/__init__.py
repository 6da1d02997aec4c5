"""Functional runs, from their echoes to a cleaned series in template space."""
