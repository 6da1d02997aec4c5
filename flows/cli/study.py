"""The commands that make a study and fill it."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from flows.console import console


def init(study: Path, /) -> None:
    """Make an empty study.

    Parameters
    ----------
    study
        The folder to make it in.
    """
    from flows.study.folder import create_study

    create_study(study)
    console.print(
        f"Made the study {study}. List the animals in animals.csv, name the factors to test in "
        "study.toml, then take in files with `rodent-pheno add`."
    )


def add(
    study: Path,
    /,
    *paths: Path,
    protocol: Annotated[list[str] | None, Parameter(negative=())] = None,
    animal: str | None = None,
    timepoint: str | None = None,
    task: Annotated[list[str] | None, Parameter(negative=())] = None,
) -> int:
    """Take in session files, BIDS folders and Bruker scans. The originals are only read.

    Parameters
    ----------
    study
        The study's folder.
    paths
        What to take in.
    protocol
        A protocol for the study to keep and use: a TOML file, or the name of a shipped one.
    animal
        Whose Bruker scans these are, if not the subject that was typed at the console.
    timepoint
        The time point of Bruker scans, if their date does not give it.
    task
        What the animal did in Bruker BOLD series: `rest` for all of them, `12=forepaw` for scan
        12, or `*opto*=opto` for those with such a name. Repeat it for each.
    """
    from flows.errors import StudyError
    from flows.study.bruker_intake import ScanLabels
    from flows.study.folder import open_study
    from flows.study.intake import add_paths, add_protocol

    if not paths and not protocol:
        raise StudyError("Name the files or folders to add.")
    labels = None
    if animal or timepoint or task:
        labels = ScanLabels(animal, timepoint, tuple(task or ()))
    opened = open_study(study)
    for name in protocol or ():
        verdict = add_protocol(opened, name)
        console.print(f"{verdict.name}: {verdict.outcome}.")
    refused = 0
    for verdict in add_paths(opened, paths, labels):
        refused += verdict.outcome == "refused"
        style = "red" if verdict.outcome == "refused" else None
        console.print(f"{verdict.name}: {verdict.outcome}. {verdict.detail}".strip(), style=style)
    return int(refused > 0)


COMMANDS = (init, add)
