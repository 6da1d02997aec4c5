"""Where the work of a fit is done, and where its messages go."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from behaviour.errors import InputError


@dataclass(frozen=True)
class Call:
    """`function(**arguments, **tuning)`, which may be run in another process and kept."""

    name: str  # unique, the same from run to run, and fit to show to a user
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    is_long: bool = False  # it deserves a process to itself
    memory_gb: float = 0.0
    tuning: Mapping[str, Any] = field(default_factory=dict)  # arguments that change no result
    # An executor that keeps results also passes `out`, a folder, and keeps its files by this name.
    folder: str | None = None


class CallResult(NamedTuple):
    value: Any = None
    files: Mapping[str, Path] = {}
    error: str | None = None


class Executor:
    """Does each call in this process, in turn, and gives its messages as Python warnings.

    A subclass can do the calls elsewhere (`execute`), or show the messages in its own way.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.problems: list[tuple[str, str]] = []
        """What could not be done, and why."""

    def execute(self, title: str, calls: Sequence[Call]) -> list[CallResult]:
        """Each call's result, in order. If every call fails, the first one's error is raised."""
        results, errors = [], []
        for call in self.track(title, calls):
            try:
                results.append(CallResult(call.function(**call.arguments, **call.tuning)))
            except InputError as error:
                results.append(CallResult(error=str(error)))
                errors.append(error)
        if errors and len(errors) == len(calls):
            raise errors[0]
        return results

    def track(self, title: str, calls: Sequence[Call]) -> Iterable[Call]:
        """The place for a progress bar."""
        return calls

    def show_problem(self, subject: str, reason: str) -> None:
        self.show_note(f"Could not {subject}: {reason}")

    def show_note(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)

    def inform(self, message: str) -> None:
        """The place to show news that the tables hold too."""

    def threads_for(self, n_calls: int) -> int:
        """The threads that each of so many long calls may use."""
        return os.cpu_count() or 1

    def progress_of(self, name: str) -> Callable[[str], None] | None:
        """A function that a long call may tell how far it has come. It must be picklable."""
        return None

    def run(self, title: str, calls: Sequence[Call]) -> list[CallResult]:
        """`execute`, with each cause of failure recorded as a problem."""
        results = self.execute(title, calls) if calls else []
        pairs = zip(calls, results, strict=True)
        self.fail((call.name, result.error) for call, result in pairs if result.error)
        return results

    def fail(self, failures: Iterable[tuple[str, str]]) -> None:
        """Record pairs of what failed and why, as one problem for each reason."""
        failed: dict[str, list[str]] = {}
        for name, reason in failures:
            failed.setdefault(reason, []).append(name)
        for reason, (first, *others) in failed.items():
            subject = f"{first} and {len(others)} more" if others else first
            self.problems.append((subject, reason))
            self.show_problem(subject, reason)

    def note(self, message: str) -> None:
        """Something that the user should know, though nothing failed."""
        if message not in self.notes:
            self.notes.append(message)
            self.show_note(message)
