"""The error for a scan that the user can mend or set aside."""


class ScanError(ValueError):
    """A scan or its description is at fault. The message says where, what, and what to do."""
