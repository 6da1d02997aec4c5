"""Tells a user's mistake from a fault of the program."""

from atlases.errors import AtlasError
from behaviour.errors import InputError
from rodent_mri.errors import ScanError


class StudyError(InputError):
    """Something in a study folder has to be mended before the command can go on."""


class SettingError(StudyError):
    """A setting is at fault, so the run publishes nothing and the last results stay."""


# OSError covers a missing file, a full disk and a folder that may not be written.
USER_ERRORS = (InputError, AtlasError, ScanError, OSError)


def describe(error: BaseException) -> str:
    """One line for a user: their mistake as it was worded, or our fault with its type."""
    if isinstance(error, USER_ERRORS):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error} (the traceback is in .state/errors.log)"
