"""The commands that run a study and show its state."""

from pathlib import Path
from typing import Literal

from flows.console import console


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
    from flows.cli.status import print_out_of_date, print_problems
    from flows.engine.current import needs_no_run
    from flows.errors import SettingError
    from flows.pipelines.embedded import run_embedded
    from flows.stages.inputs import STAGE_INPUTS
    from flows.stages.status import study_status
    from flows.study.folder import open_study, run_lock

    opened = open_study(study)
    with run_lock(opened):
        if needs_no_run(opened, STAGE_INPUTS):
            console.print(f"Nothing has changed. The report is {opened.results / 'report.html'}")
            return 0
        try:
            summary = run_embedded(study, only)
        except SettingError as error:
            raise SettingError(f"{error} Nothing was published.") from None
    console.print(f"Steps: {len(summary.computed):,} computed, {summary.reused:,} up to date.")
    print_problems(summary.record.problems, console)
    print_out_of_date(study_status(opened, summary.record), console)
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


COMMANDS = (run, status)
