"""The error for input that the user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager

from behaviour.reasons import Reason, reason_of


class InputError(ValueError):
    """A file, table or argument is at fault. The message says where, what, and what to do."""


def file_error(code: str, detail: str, line: int | None = None) -> InputError:
    """An error that carries a reason. `detail` may quote the file, so technicians never see it."""
    return InputError(Reason(code, detail=detail, line=int(line) if line else None))


@contextmanager
def reading(file_name: str) -> Iterator[None]:
    """Put a file's name on the errors of code that reads it, and refuse a file too big to hold."""
    try:
        yield
    except InputError as error:
        raise InputError(reason_of(error).with_fields(file=file_name)) from error
    except MemoryError:
        detail = "it is too large for this computer's memory. Export fewer rows at a time."
        raise InputError(Reason("too_large", detail=detail, file=file_name)) from None
