"""The `demo` command."""

from pathlib import Path

from flows.cli.study import run


def demo(folder: Path = Path("demo-study"), /, *, scans: bool = True) -> int:
    """Simulate a study with planted effects, run all of it, and say where the report is.

    Parameters
    ----------
    folder
        Where to put it. A demo that is already there is brought up to date.
    scans
        Simulate MRI scans as well as behaviour.
    """
    from flows.demo.study import ensure_demo

    ensure_demo(folder, scans=scans)
    return run(folder)


COMMANDS = (demo,)
