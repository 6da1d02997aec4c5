"""What happens inside a worker process."""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flows.engine.step import Step
from flows.errors import USER_ERRORS, describe
from flows.study.files import sha256_of


@dataclass(frozen=True)
class Outcome:
    pickled_value: bytes = b""
    digests: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None


def start_worker() -> None:
    """Leave Ctrl-C to the run, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def execute_steps(steps: Sequence[Step], scratch: Path) -> list[Outcome]:
    # Libraries' temporary files then go with the run's scratch folder.
    tempfile.tempdir = str(scratch)
    return [_execute(step) for step in steps]


def _execute(step: Step) -> Outcome:
    try:
        if step.writes_to is None:
            return Outcome(pickle.dumps(step.function(**step.arguments, **step.tuning)))
        with tempfile.TemporaryDirectory() as out:
            value = pickle.dumps(step.function(**step.arguments, **step.tuning, out=Path(out)))
            return Outcome(value, _move_files(Path(out), step.writes_to))
    except Exception as error:
        is_ours = not isinstance(error, USER_ERRORS)
        return Outcome(error=describe(error), traceback=traceback.format_exc() if is_ours else None)


def _move_files(source: Path, destination: Path) -> dict[str, str]:
    digests = {}
    for path in sorted(path for path in source.rglob("*") if path.is_file()):
        name = path.relative_to(source).as_posix()
        digests[name] = sha256_of(path)
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(destination / name)
    return digests


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
