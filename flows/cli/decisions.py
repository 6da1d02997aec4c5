"""The commands that record a person's decision in decisions.csv. No original is touched."""

from pathlib import Path
from typing import Literal

from flows.console import console


def exclude(study: Path, target: str, /, *, reason: str, who: str = "") -> None:
    """Leave a session, a scan or a whole animal out of the analysis.

    Parameters
    ----------
    study
        The study's folder.
    target
        A session's or scan's ID as `status` shows it, or an animal's.
    reason
        Why.
    who
        Who decided, if not the user who is logged in.
    """
    _decide(study, "exclude", target, reason, who)


def include(study: Path, target: str, /, *, reason: str, who: str = "") -> None:
    """Undo an exclusion or a withdrawal, or accept a session or scan that a check held back.

    Parameters
    ----------
    study
        The study's folder.
    target
        A session's or scan's ID as `status` shows it, an animal's, or a withdrawn file's name.
    reason
        Why.
    who
        Who decided, if not the user who is logged in.
    """
    _decide(study, "include", target, reason, who)


def rename(study: Path, session: str, animal: str, /, *, reason: str, who: str = "") -> None:
    """Give a session to the right animal, when its ID was mistyped at the box.

    Parameters
    ----------
    study
        The study's folder.
    session
        The session's ID as `status` shows it.
    animal
        The animal that really did it.
    reason
        How you know.
    who
        Who decided, if not the user who is logged in.
    """
    _decide(study, "rename", session, reason, who, animal)


def withdraw(study: Path, file: str, /, *, reason: str, who: str = "") -> None:
    """Take a session file out of the analysis. It stays in raw/, and `include` brings it back.

    Parameters
    ----------
    study
        The study's folder.
    file
        The file's name. If several have that name, its path in the study or that of its original.
    reason
        Why.
    who
        Who decided, if not the user who is logged in.
    """
    from flows.study.folder import open_study
    from flows.study.targets import withdraw_file

    withdrawn, shorter = withdraw_file(open_study(study), file, reason, who)
    console.print(f"Withdrew {withdrawn}. It takes effect in the next run.")
    for copy in shorter:
        console.print(
            f"{copy} is a shorter copy of it. If it ends with a whole session it is analysed, so "
            "withdraw it too if it is wrong. If it ends within a session it stays out."
        )


def _decide(
    folder: Path,
    action: Literal["exclude", "include", "rename"],
    target: str,
    reason: str,
    who: str,
    animal: str = "",
) -> None:
    from flows.study.folder import open_study
    from flows.study.targets import decide

    decide(open_study(folder), action, target, reason, animal, who)
    console.print("Recorded in decisions.csv. It takes effect in the next run.")


COMMANDS = (exclude, include, rename, withdraw)
