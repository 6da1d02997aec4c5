"""The sessions stage alone, in the test's own process, since a worker takes longer to start."""

from pathlib import Path
from unittest import mock

from flows.engine.stage import Run
from flows.engine.step import StepResult
from flows.stages.run import design_tables
from flows.stages.sessions.reading import read_raw_files
from flows.stages.sessions.stage import run_stage, settle_sessions
from flows.study.decisions import read_decisions
from flows.study.folder import open_study
from flows.study.intake import add_protocol
from flows.study.tables.catalogue import TABLES
from tests.flows.studies import make_study

LAB_DAYS = Path(__file__).with_name("lab-days")


class InlineRunner:
    def __init__(self):
        self.read = {}

    def run(self, _, steps):
        return [self.call(step) for step in steps]

    def call(self, step):
        if step.writes_to is None:
            return StepResult(step.function(**step.arguments))
        if step.writes_to not in self.read:
            step.writes_to.mkdir(parents=True, exist_ok=True)
            value = step.function(**step.arguments, out=step.writes_to)
            files = {path.name: path for path in step.writes_to.iterdir()}
            self.read[step.writes_to] = StepResult(value, files)
        return self.read[step.writes_to]


def inline_run(study, runner=None):
    study = open_study(study.root)
    return Run(study, runner or InlineRunner(), read_decisions(study), design_tables(study))


def run_sessions(study):
    with mock.patch("flows.stages.sessions.report.draw", return_value=[]):
        return run_stage(inline_run(study))


def settle(study, runner=None):
    """The settled sessions. Their table is also left where the commands look for IDs."""
    run = inline_run(study, runner)
    settled = settle_sessions(run, read_raw_files(run))
    study.results.mkdir(exist_ok=True)
    declared = [column.name for column in TABLES["sessions"].columns]
    settled.sessions[declared].to_parquet(study.results / "sessions.parquet")
    return settled


def lab_study(folder, settings=""):
    """Eight rats in two squads of four boxes, for the files in `LAB_DAYS`."""
    study = make_study(folder, settings, (LAB_DAYS / "animals.csv").read_text())
    add_protocol(study, "klimbic-reversal")
    return study
