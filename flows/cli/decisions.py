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
    """Undo an exclusion, or accept a session or scan that a check held back.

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


def _decide(
    folder: Path,
    action: Literal["exclude", "include", "rename"],
    target: str,
    reason: str,
    who: str,
    animal: str = "",
) -> None:
    from flows.study.decisions import record_decision
    from flows.study.folder import open_study
    from flows.study.targets import check_decision

    study = open_study(folder)
    check_decision(study, action, target, animal)
    record_decision(study, action, target, reason, value=animal, who=who)
    console.print("Recorded in decisions.csv. It takes effect in the next run.")


COMMANDS = (exclude, include, rename)
