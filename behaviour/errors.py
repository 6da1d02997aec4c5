"""The error for input that the user can mend."""


class InputError(ValueError):
    """A file, table or argument is at fault. The message says where, what, and what to do."""
