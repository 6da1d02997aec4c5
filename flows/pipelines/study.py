"""The study flow, with a flow for each stage under it."""

from collections.abc import Sequence
from typing import Any

from prefect import flow
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import State

from flows.engine.stage import Problem, Run, StageResult
from flows.pipelines.tasks import dispatch_as_tasks, final_state
from flows.stages.inputs import StageName
from flows.stages.run import RunSummary, run_stage, run_study


def run_study_flow(study: str, only: StageName | None = None) -> RunSummary:
    """Bring the results of a study up to date, as a Prefect flow."""
    summaries = []

    @flow(name="study", flow_run_name="study", persist_result=False)
    def study_flow() -> State[Any]:
        summary = run_study(study, only, dispatch=dispatch_as_tasks, call_stage=call_stage_flow)
        summaries.append(summary)
        return state_after(summary.record.problems)

    study_flow()
    return summaries[0]


def call_stage_flow(name: StageName, run: Run) -> StageResult:
    results = []

    # The run stays out of the flow's parameters, which Prefect would copy into its database.
    @flow(name=name, flow_run_name=name, persist_result=False)
    def stage_flow() -> State[Any]:
        results.append(run_stage(name, run))
        return state_after(results[0].problems)

    stage_flow()
    return results[0]


def state_after(problems: Sequence[Problem]) -> State[Any]:
    return final_state([f"{problem.subject}: {problem.reason}" for problem in problems])


def finish_reporting() -> None:
    """Send the last events and log lines, which Prefect would otherwise do only at exit."""
    EventsWorker.drain_all()
    APILogWorker.drain_all()
