"""The state of a study: what its results lack, and what waits for a person."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flows.engine.current import Change, describe_changes, out_of_date
from flows.engine.record import RunRecord, read_record
from flows.engine.stage import Problem
from flows.errors import StudyError
from flows.stages.inputs import STAGE_INPUTS
from flows.study.folder import Study, is_running, open_study


@dataclass(frozen=True)
class Status:
    """How a study's published results stand."""

    record: RunRecord | None
    """What made them, or None if there are none yet."""
    changes: Sequence[Change]
    is_running: bool

    @property
    def is_current(self) -> bool:
        return not self.changes

    @property
    def reasons(self) -> list[str]:
        """Why the results are out of date, in words."""
        return describe_changes(self.changes)

    @property
    def out_of_date_tables(self) -> list[str]:
        behind = {change.stage for change in self.changes}
        stages = self.record.stages if self.record else {}
        return [table for name in stages if name in behind for table in stages[name].tables]

    @property
    def problems(self) -> list[Problem]:
        """What failed in the last run, or waits for a decision."""
        return self.record.problems if self.record else []

    def __repr__(self) -> str:
        state = "current" if self.is_current else f"out of date ({', '.join(self.reasons)})"
        return f"<Status: {state}; problems: {len(self.problems)}>"


def study_status(study: Study, record: RunRecord | None = None) -> Status:
    """The status of the results that `record` describes; by default, of the published ones."""
    record = record or read_record(study)
    return Status(record, out_of_date(study, STAGE_INPUTS, record), is_running(study))


def folder_status(root: Path, record: RunRecord) -> Status:
    """As `study_status`, but a fault in study.toml outdates the results and does not hide them."""
    try:
        return study_status(open_study(root), record)
    except StudyError as error:
        return Status(record, [Change(name, "fault", str(error)) for name in record.stages], False)
