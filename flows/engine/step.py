"""A step: one piece of work that is redone only when it has to be."""

import errno
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from traceback import format_exception
from typing import Any, Literal

from flows.errors import USER_ERRORS, describe

# A failure that is the machine's and not the input's, so that the same work deserves another try.
MachineFault = Literal["disk_full", "worker_died"]


@dataclass(frozen=True)
class Step:
    """A call of `function(**arguments)` in a worker process.

    The step is up to date while its arguments and the code that the function depends on are
    unchanged and its files are intact. A `Path` anywhere in the arguments counts by its name and
    content, so pass every file that the function reads and only the settings that it uses.
    """

    name: str
    """Unique in the study, the same from run to run, and fit to show to a user."""
    function: Callable[..., Any]
    """A module-level function. The runner keeps what it returns, data frames included."""
    arguments: Mapping[str, Any]
    writes_to: Path | None = None
    """If set, the function also gets `out`, an empty folder. What it leaves there is moved,
    with its layout, below `writes_to`."""
    isolated: bool = False
    """Long work gets a Prefect task and a process to itself; other steps run in batches."""
    memory_gb: float = 0.0
    """Its expected peak. Steps run side by side only as far as memory allows."""
    tuning: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments that cannot change the result, such as a number of threads."""


@dataclass(frozen=True)
class StepResult:
    value: Any = None
    files: Mapping[str, Path] = field(default_factory=dict)
    """Where each file now is, by its path within `out`."""
    error: str | None = None
    """Why the step failed. A failed step is tried again in the next run."""


@dataclass(frozen=True)
class Outcome:
    """What a worker sends back for a step, before the runner has recorded it."""

    pickled_value: bytes = b""
    digests: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None
    machine_fault: MachineFault | None = None


def failure_of(error: Exception) -> Outcome:
    """The outcome of work that raised `error`. Only a fault of the program keeps its traceback."""
    is_disk_full = (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    )
    return Outcome(
        error=describe(error),
        traceback=None if isinstance(error, USER_ERRORS) else "".join(format_exception(error)),
        machine_fault="disk_full" if is_disk_full else None,
    )
