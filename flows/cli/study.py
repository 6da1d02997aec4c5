"""The commands that make, fill, run and inspect a study."""

from pathlib import Path
from typing import Annotated, Literal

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
) -> int:
    """Take in session files, and BIDS or Bruker folders. The originals are only read.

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
    """
    from flows.errors import StudyError
    from flows.study.bruker_intake import Whose
    from flows.study.folder import open_study
    from flows.study.intake import add_paths, add_protocol

    if not paths and not protocol:
        raise StudyError("Name the files or folders to add.")
    opened = open_study(study)
    for name in protocol or ():
        verdict = add_protocol(opened, name)
        console.print(f"{verdict.name}: {verdict.outcome}.")
    refused = 0
    for verdict in add_paths(
        opened, paths, Whose(animal, timepoint) if animal or timepoint else None
    ):
        refused += verdict.outcome == "refused"
        style = "red" if verdict.outcome == "refused" else None
        console.print(f"{verdict.name}: {verdict.outcome}. {verdict.detail}".strip(), style=style)
    return int(refused > 0)


def run(
    study: Path, /, *, only: Literal["behaviour", "imaging", "statistics"] | None = None
) -> int:
    """Bring the results up to date. Only what has changed is computed again.

    Parameters
    ----------
    study
        The study's folder.
    only
        Run this stage alone, and keep the others' results from the last run.
    """
    from flows.cli.status import print_problems
    from flows.engine.seal import inputs_stamp, is_sealed, seal
    from flows.pipelines.embedded import run_embedded
    from flows.study.folder import open_study, run_lock

    opened = open_study(study)
    with run_lock(opened):
        inputs = inputs_stamp(opened)
        if is_sealed(opened, inputs):
            console.print(f"Nothing has changed. The report is {opened.results / 'report.html'}")
            return 0
        summary = run_embedded(study, only)
        if only is None and not summary.record.problems:
            seal(opened, inputs)
    console.print(f"Steps: {len(summary.computed):,} computed, {summary.reused:,} up to date.")
    print_problems(summary.record.problems, console)
    console.print(f"The report is {summary.report}")
    return int(bool(summary.record.problems))


def status(study: Path, /) -> int:
    """Show what is in, done, excluded, failed or missing, and why.

    Parameters
    ----------
    study
        The study's folder.
    """
    from flows.cli.status import print_status
    from flows.study.folder import open_study

    return int(print_status(open_study(study)))


COMMANDS = (init, add, run, status)
