"""The error for input that the user can mend."""

from behaviour.reasons import Reason


class InputError(ValueError):
    """A file, table or argument is at fault. The message says where, what, and what to do."""


def file_error(code: str, detail: str, line: int | None = None) -> InputError:
    """An error that carries a reason. `detail` may quote the file, so technicians never see it."""
    return InputError(Reason(code, detail=detail, line=int(line) if line else None))
