"""The flow that the service's deployments run, and what it shows in the Prefect UI."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from prefect import flow, tags
from prefect.artifacts import (
    create_link_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.states import Failed, State

from flows.console import console
from flows.engine.record import RunIdentity
from flows.engine.runner import StepBatch
from flows.engine.stage import Run, StageResult
from flows.engine.step import Outcome
from flows.errors import USER_ERRORS
from flows.pipelines.study import call_stage_flow, state_after
from flows.pipelines.tasks import dispatch_as_tasks
from flows.stages.inputs import StageName
from flows.stages.run import STAGES, RunSummary, run_study
from flows.study.folder import Study, open_study, run_lock
from flows.web.config import Config

FLOW_NAME = "rodent-pheno"
MOST_ROWS = 500
PROGRESS_SECONDS = 3.0
STATUS_TABLES = {"files": "file", "sessions": "session_id", "scans": "scan"}


def study_tag(study: str) -> str:
    return f"study:{study}"


def _run_name() -> str:
    """A run keeps the name that it was started with. One that a schedule starts has none yet."""
    context = FlowRunContext.get()
    if context and context.flow_run and not context.flow_run.auto_scheduled:
        return context.flow_run.name
    given = flow_run.parameters
    what = "whole study" if set(given["stages"]) == set(STAGES) else ", ".join(given["stages"])
    return f"{given['study']}: {what if given['slow_steps'] else 'quick update'}"


@flow(name=FLOW_NAME, flow_run_name=_run_name, persist_result=False)
def served_flow(study: str, stages: list[StageName], slow_steps: bool = True) -> State[Any]:
    """Bring a study's results up to date. Only what has changed is computed again.

    Args:
        study: The study. It must be one of those being served.
        stages: The stages to run. The others keep their results if those still hold.
        slow_steps: Also compute what takes long: scans, mcmc, permutations, model recovery.
    """
    config, console.quiet = Config.from_environment(), True
    if study not in config.studies:
        return Failed(message=f"That study is not served. Choose from {', '.join(config.studies)}.")
    if not stages:
        return Failed(message="Choose at least one stage.")
    try:
        with tags(study_tag(study)):
            summary = _run_in_turn(config.studies[study], stages, slow_steps)
            _show(summary, open_study(config.studies[study]))
    except USER_ERRORS as error:
        return Failed(message=f"{error} Nothing was published.")
    create_link_artifact(
        f"{config.web_address}/studies/{quote(study)}/results/report.html",
        "Open the report",
        key="report",
    )
    return state_after(summary.record.problems)


def _run_in_turn(folder: Path, stages: list[StageName], slow_steps: bool) -> RunSummary:
    progress = _Progress(len(set(stages)))
    identity = RunIdentity(id=str(flow_run.id), name=str(flow_run.name), quick=not slow_steps)
    with run_lock(open_study(folder), wait_seconds=-1):
        summary = run_study(
            folder,
            stages,
            identity=identity,
            unattended=True,
            dispatch=progress.dispatch,
            call_stage=progress.call_stage,
        )
    progress.show(1, "Finished")
    return summary


class _Progress:
    """A bar that moves on with each stage, and says how far the present steps have come."""

    def __init__(self, stages: int) -> None:
        self._stages, self._done, self._shown_at = stages, 0, 0.0
        self._id: Any = create_progress_artifact(0, "progress", "Waiting for the study's turn")

    def show(self, share: float, text: str) -> None:
        self._shown_at = time.monotonic()
        update_progress_artifact(self._id, round(100 * share), text)

    def call_stage(self, name: StageName, run: Run) -> StageResult:
        self._stage = name
        self.show(self._done / self._stages, f"Running {name}")
        result = call_stage_flow(name, run)
        self._done += 1
        return result

    def dispatch(self, batches: Sequence[StepBatch]) -> Iterator[tuple[StepBatch, list[Outcome]]]:
        for number, finished in enumerate(dispatch_as_tasks(batches), start=1):
            if time.monotonic() - self._shown_at > PROGRESS_SECONDS:
                text = f"Running {self._stage}: {number} of the present {len(batches)} tasks done"
                self.show(self._done / self._stages, text)
            yield finished


def _show(summary: RunSummary, study: Study) -> None:
    """Users' text goes into tables, whose cells the UI shows as text, and never into Markdown."""
    lines = [f"Steps: {len(summary.computed):,} computed, {summary.reused:,} up to date."]
    rows = [(p.subject, "to look at", p.reason) for p in summary.record.problems]
    for name, column in STATUS_TABLES.items():
        if len(table := study.result_table(name)):
            counts = table["status"].value_counts()
            lines.append(f"{name.title()}: {', '.join(f'{n:,} {s}' for s, n in counts.items())}.")
            left_out = table[~table["status"].isin(("ok", "flagged", "unused"))]
            rows += zip(left_out[column], left_out["status"], left_out["reason"], strict=True)
    lines.append(f"Problems to look at: {len(summary.record.problems):,}.")
    create_markdown_artifact("\n".join(f"- {line}" for line in lines), key="summary")
    if rows:
        create_table_artifact(
            [dict(zip(("what", "status", "why"), row, strict=True)) for row in rows[:MOST_ROWS]],
            key="excluded-or-failed",
            description=f"The first {MOST_ROWS} of {len(rows):,}" if rows[MOST_ROWS:] else None,
        )
