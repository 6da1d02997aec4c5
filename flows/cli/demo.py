"""The `demo` command."""

from pathlib import Path
from typing import Literal

from flows.cli.running import run


def demo(
    folder: Path = Path("demo-study"),
    /,
    *,
    study: Literal["reversal", "anhedonia"] = "reversal",
    scans: bool = True,
) -> int:
    """Simulate a study with planted effects, run all of it, and say where the report is.

    Parameters
    ----------
    folder
        Where to put it. A demo that is already there is brought up to date.
    study
        Reversal learning with MRI, or the reward and value tasks in the same rats.
    scans
        Simulate MRI scans as well as behaviour, in the reversal study.
    """
    from flows.demo.study import ensure_demo

    ensure_demo(folder, scans=scans, kind=study)
    return run(folder)


COMMANDS = (demo,)
