"""Runs the step runner's batches as Prefect tasks."""

from collections.abc import Iterator, Sequence
from itertools import islice
from queue import SimpleQueue
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.states import Completed, State

from flows.engine.runner import StepBatch
from flows.engine.step import Outcome


def final_state(problems: Sequence[str]) -> State[Any]:
    """Work that ended with something to look at is neither a plain success nor a crash."""
    if not problems:
        return Completed()
    return Completed(
        name="NeedsAttention", message=f"{len(problems)} to look at. First, {problems[0]}"
    )


# The manifest decides what reruns: Prefect's cache keys on paths and misses deleted outputs.
@task(name="steps", cache_policy=NO_CACHE, persist_result=False)
def execute_batch(batch: StepBatch) -> State[Any]:
    outcomes = zip(batch.steps, batch.execute(), strict=True)
    return final_state([f"{step.name}: {done.error}" for step, done in outcomes if done.error])


def dispatch_as_tasks(batches: Sequence[StepBatch]) -> Iterator[tuple[StepBatch, list[Outcome]]]:
    """Each batch with its outcomes, as they finish.

    A batch is submitted only when a worker is free, so an interrupted run has no queue to drain.
    """
    waiting = iter(batches)
    finished: SimpleQueue[tuple[StepBatch, PrefectFuture[Any]]] = SimpleQueue()

    def submit(batch: StepBatch) -> None:
        future = execute_batch.with_options(task_run_name=_literal(batch.title)).submit(batch)
        future.add_done_callback(lambda _: finished.put((batch, future)))

    for batch in islice(waiting, batches[0].workers.count):
        submit(batch)
    for _ in batches:
        batch, future = finished.get()
        if following := next(waiting, None):
            submit(following)
        future.result()
        yield batch, batch.outcomes


def _literal(name: str) -> str:
    """Prefect treats a run's name as a format string."""
    return name.replace("{", "{{").replace("}", "}}")
