"""Work for the runner's tests, in a module that worker processes can import."""

import os
import signal
import time
from pathlib import Path

import pandas as pd

from behaviour.errors import InputError


def shout(path, name, out):
    (out / name).write_text(path.read_text().upper())
    return len(path.read_text())


def meet_fate(fate, number, out):
    (out / str(number)).write_text("written before the failure")
    if fate == "mistake":
        raise InputError("Mend the file.")
    if fate == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return 1 / 0 if fate == "bug" else number


def small_table():
    return pd.DataFrame({"animal": ["007", None], "trials": pd.array([3, None], dtype="Int64")})


def process_id():
    return os.getpid()


def hold(marker):
    """Fails if another process is in here at the same time."""
    Path(marker).touch(exist_ok=False)
    time.sleep(0.2)
    Path(marker).unlink()
