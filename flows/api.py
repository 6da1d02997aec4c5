"""A study, from Python."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from flows.engine.code import program_digest
from flows.engine.current import needs_no_run
from flows.errors import StudyError
from flows.stages.inputs import STAGE_INPUTS, StageName
from flows.stages.status import Status, study_status
from flows.study import folder as folders


@dataclass(frozen=True)
class OpenStudy:
    """A study's folder. Each call sees the folder as it is then, edits included."""

    folder: Path

    def run(self, only: StageName | None = None) -> Status:
        """Bring the results up to date, as `rodent-pheno run` does, but without starting Prefect.

        Parameters
        ----------
        only
            Run this stage alone: "behaviour", "imaging" or "statistics".

        Returns
        -------
        The status after the run. If something failed or waits for a decision, there is also a
        warning, and `problems` lists it.
        """
        from flows.stages.run import run_study

        if only or not needs_no_run(folders.open_study(self.folder), STAGE_INPUTS):
            run_study(self.folder, only)
        status = self.status()
        if problems := status.problems:
            first = f"{problems[0].subject}: {problems[0].reason}"
            warnings.warn(f"Problems: {len(problems)}. The first is {first}", stacklevel=2)
        return status

    def status(self) -> Status:
        """Whether the results are current, why not, and the problems of the last run."""
        return study_status(folders.open_study(self.folder))

    def table(self, name: str) -> pd.DataFrame:
        """A published table, such as "parameters" or "anova". It warns if that is out of date."""
        study = folders.open_study(self.folder)
        status = study_status(study)
        stages = status.record.stages if status.record else {}
        stage_of = {table: key for key, stage in stages.items() for table in stage.tables}
        if name not in stage_of:
            there = f"They have {', '.join(stage_of)}." if stage_of else "Call `run` first."
            raise StudyError(f"The results have no table {name!r}. {there}")
        if name in status.out_of_date_tables:
            reasons = ", ".join(status.reasons)
            warnings.warn(f"The table {name} is out of date: {reasons}.", stacklevel=2)
        return study.result_table(name)


def open_study(folder: str | Path) -> OpenStudy:
    """Open a study that `rodent-pheno init` made.

    Parameters
    ----------
    folder
        The folder that holds study.toml.

    Returns
    -------
    An object with `run()`, `status()` and `table(name)`.

    Examples
    --------
    >>> study = flows.open_study("my-study")
    >>> study.run()
    >>> study.table("anova")
    """
    # Noted now, so that results are not credited to an upgrade that this process has not loaded.
    program_digest()
    return OpenStudy(folders.open_study(folder).root)
