"""A simulated study with planted effects."""
