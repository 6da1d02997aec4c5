"""The study flow, with a flow for each stage under it."""

from typing import Generic, TypeVar

from prefect import flow
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from flows.engine.stage import Problem, Run, StageResult
from flows.pipelines.tasks import dispatch_as_tasks
from flows.stages.inputs import StageName
from flows.stages.run import RunSummary, run_stage, run_study

Result = TypeVar("Result")


class FinishedWithProblems(Exception, Generic[Result]):
    """Keeps a flow from showing as a plain success, and carries what it made all the same."""

    def __init__(self, problems: list[Problem], result: Result) -> None:
        first = problems[0]
        super().__init__(f"{len(problems)} to look at, first {first.subject}: {first.reason}")
        self.result = result


@flow(name="study", flow_run_name="study", persist_result=False)
def study_flow(study: str, only: StageName | None = None) -> RunSummary:
    """Bring the results of a study up to date.

    Args:
        study: The study's folder.
        only: Run this stage alone.
    """
    summary = run_study(study, only, dispatch=dispatch_as_tasks, call_stage=call_stage_flow)
    if summary.record.problems:
        raise FinishedWithProblems(summary.record.problems, summary)
    return summary


def run_study_flow(study: str, only: StageName | None = None) -> RunSummary:
    """The summary of `study_flow`, with or without problems."""
    try:
        return study_flow(study, only)
    except FinishedWithProblems as finished:
        summary: RunSummary = finished.result
        return summary


def finish_reporting() -> None:
    """Send the last events and log lines, which Prefect would otherwise do only at exit."""
    EventsWorker.drain_all()
    APILogWorker.drain_all()


def call_stage_flow(name: StageName, run: Run) -> StageResult:
    # The run stays out of the flow's parameters, which Prefect would copy into its database.
    @flow(name=name, flow_run_name=name, persist_result=False)
    def stage_flow() -> StageResult:
        result = run_stage(name, run)
        if result.problems:
            raise FinishedWithProblems(result.problems, result)
        return result

    try:
        return stage_flow()
    except FinishedWithProblems as finished:
        result: StageResult = finished.result
        return result
