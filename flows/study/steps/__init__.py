"""The step runner, which alone decides what has to be computed again."""
