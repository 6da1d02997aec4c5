"""The name under which a user's model file is run.

To load a compiled rule from its cache, numba imports the rule's module, so one must exist.
"""
