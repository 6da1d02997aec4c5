"""Runs the step runner's batches as Prefect tasks."""

from collections.abc import Iterator, Sequence
from itertools import islice
from queue import SimpleQueue

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture

from flows.engine.runner import Batch
from flows.engine.step import Outcome


class StepsFailed(Exception):
    """Fails a task in the Prefect UI, and still carries what its other steps made."""

    def __init__(self, message: str, outcomes: Sequence[Outcome] = ()) -> None:
        super().__init__(message)
        self.outcomes = list(outcomes)


# The manifest decides what reruns: Prefect's cache keys on paths and misses deleted outputs.
@task(name="steps", cache_policy=NO_CACHE, persist_result=False)
def execute_batch(batch: Batch) -> list[Outcome]:
    outcomes = batch.execute()
    failures = [
        f"{step.name}: {outcome.error}"
        for step, outcome in zip(batch.steps, outcomes, strict=True)
        if outcome.error
    ]
    if failures:
        raise StepsFailed("\n".join(failures), outcomes)
    return outcomes


def dispatch_as_tasks(batches: Sequence[Batch]) -> Iterator[tuple[Batch, list[Outcome]]]:
    """Each batch with its outcomes, as they finish.

    A batch is submitted only when a worker is free, so an interrupted run has no queue to drain.
    """
    waiting = iter(batches)
    finished: SimpleQueue[tuple[Batch, PrefectFuture[list[Outcome]]]] = SimpleQueue()

    def submit(batch: Batch) -> None:
        future = execute_batch.with_options(task_run_name=_literal(batch.title)).submit(batch)
        future.add_done_callback(lambda _: finished.put((batch, future)))

    for batch in islice(waiting, batches[0].workers.count):
        submit(batch)
    for _ in batches:
        batch, future = finished.get()
        if following := next(waiting, None):
            submit(following)
        try:
            outcomes = future.result()
        except StepsFailed as failure:
            outcomes = failure.outcomes
        yield batch, outcomes


def _literal(name: str) -> str:
    """Prefect treats a run's name as a format string."""
    return name.replace("{", "{{").replace("}", "}}")
