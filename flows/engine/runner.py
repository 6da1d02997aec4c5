"""Runs the steps that are out of date, and hands back the results of all."""

import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from flows.console import console
from flows.engine.fingerprint import Fingerprinter
from flows.engine.manifest import Manifest, Record
from flows.engine.step import MachineFault, Outcome, Step, StepResult

# Enough to keep every core busy to the end, and few enough to read in the Prefect UI.
BATCHES_PER_WORKER = 6


class AnyWorkers(Protocol):
    """This machine's `Workers`, or a cluster's."""

    @property
    def count(self) -> int: ...
    def execute(self, steps: Sequence[Step]) -> list[Outcome]: ...
    def close(self) -> None: ...


class StepBatch:
    """Steps that go to one worker together: in a flow, one Prefect task."""

    def __init__(self, title: str, steps: Sequence[Step], workers: AnyWorkers) -> None:
        self.title = title
        self.steps = steps
        self.workers = workers
        self.outcomes: list[Outcome] = []

    def execute(self) -> list[Outcome]:
        self.outcomes = self.workers.execute(self.steps)
        return self.outcomes


Dispatch = Callable[[Sequence[StepBatch]], Iterator[tuple[StepBatch, list[Outcome]]]]


def dispatch_in_threads(batches: Sequence[StepBatch]) -> Iterator[tuple[StepBatch, list[Outcome]]]:
    """Each batch with its outcomes, as they finish, without Prefect."""
    threads = ThreadPoolExecutor(batches[0].workers.count)
    try:
        batch_of = {threads.submit(batch.execute): batch for batch in batches}
        for future in as_completed(batch_of):
            yield batch_of[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


class Postponed(Exception):
    """A step is out of date, and this is no time to compute it."""


class Runner:
    def __init__(
        self,
        manifest: Manifest,
        workers: AnyWorkers,
        error_log: Path,
        dispatch: Dispatch = dispatch_in_threads,
    ) -> None:
        self.computed: list[str] = []
        """The names of the steps that had to be run, failed ones included."""
        self.reused = 0
        self.machine_faults: list[MachineFault] = []
        self.quick = False
        """Whether slow work is used only if it is up to date."""
        self._is_slow = False
        self._manifest = manifest
        self._workers = workers
        self._error_log = error_log
        self._dispatch = dispatch

    def run(self, title: str, steps: Sequence[Step]) -> list[StepResult]:
        """The result of each step, in order. The steps must not depend on each other."""
        repeated = [name for name, n in Counter(step.name for step in steps).items() if n > 1]
        if repeated:
            raise ValueError(f"More than one step is named {repeated[0]!r}.")
        fingerprint = Fingerprinter(self._manifest.file_digest)
        keys = {step.name: fingerprint.of_call(step.function, step.arguments) for step in steps}
        records = self._manifest.records_of(keys)
        results = {
            step.name: result
            for step in steps
            if (result := self._stored_result(step, keys[step.name], records.get(step.name)))
        }
        self.reused += len(results)
        if stale := [step for step in steps if step.name not in results]:
            if self.quick and self._is_slow:
                raise Postponed(title)
            results |= self._compute(title, stale, keys)
        return [results[step.name] for step in steps]

    @contextmanager
    def slow_work(self) -> Iterator[None]:
        """In a quick run, a step that is out of date raises `Postponed` from this block."""
        was_slow, self._is_slow = self._is_slow, True
        try:
            yield
        finally:
            self._is_slow = was_slow

    def run_one(self, step: Step) -> StepResult:
        return self.run(step.name, [step])[0]

    def file_digest(self, path: Path) -> str:
        return self._manifest.file_digest(path)

    def note_failure(self, name: str, outcome: Outcome) -> None:
        if outcome.machine_fault:
            self.machine_faults.append(outcome.machine_fault)
        if outcome.traceback:
            with self._error_log.open("a", encoding="utf-8") as log:
                log.write(f"{name}\n{outcome.traceback}\n")

    def _stored_result(self, step: Step, key: str, record: Record | None) -> StepResult | None:
        if record is None or record.key != key:
            return None
        result = _result_of(step, record)
        is_intact = all(
            path.is_file() and self._manifest.file_digest(path) == record.digests[name]
            for name, path in result.files.items()
        )
        return result if is_intact else None

    def _compute(
        self, title: str, steps: Sequence[Step], keys: dict[str, str]
    ) -> dict[str, StepResult]:
        results: dict[str, StepResult] = {}
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
        with Progress(*columns, console=console, refresh_per_second=2) as progress:
            bar = progress.add_task(f"{title[:1].upper()}{title[1:]:<43}", total=len(steps))
            for batch, outcomes in self._dispatch(self._batches(title, steps)):
                results |= self._settle(batch.steps, outcomes, keys)
                progress.advance(bar, len(batch.steps))
        self.computed += [step.name for step in steps]
        return results

    def _batches(self, title: str, steps: Sequence[Step]) -> list[StepBatch]:
        groups = [[step] for step in steps if step.isolated]
        small = [step for step in steps if not step.isolated]
        size = max(1, math.ceil(len(small) / (BATCHES_PER_WORKER * self._workers.count)))
        groups += [small[start : start + size] for start in range(0, len(small), size)]
        return [
            StepBatch(
                group[0].name if len(group) == 1 else f"{title}, batch {number} of {len(groups)}",
                group,
                self._workers,
            )
            for number, group in enumerate(groups, start=1)
        ]

    def _settle(
        self, steps: Sequence[Step], outcomes: Sequence[Outcome], keys: dict[str, str]
    ) -> dict[str, StepResult]:
        """Record a finished batch at once, so that a run that is cut short keeps it."""
        results, records = {}, {}
        earlier = self._manifest.records_of(step.name for step in steps)
        for step, outcome in zip(steps, outcomes, strict=True):
            if outcome.error is None:
                records[step.name] = Record(keys[step.name], outcome.pickled_value, outcome.digests)
                results[step.name] = _result_of(step, records[step.name])
                _remove_leftovers(step, earlier.get(step.name), outcome)
            else:
                results[step.name] = StepResult(error=outcome.error)
                self.note_failure(step.name, outcome)
        self._manifest.save(records.items())
        return results


def _remove_leftovers(step: Step, earlier: Record | None, outcome: Outcome) -> None:
    """Files that the step wrote under other settings would pass for current ones."""
    if step.writes_to and earlier:
        for name in earlier.digests.keys() - outcome.digests.keys():
            (step.writes_to / name).unlink(missing_ok=True)


def _result_of(step: Step, record: Record) -> StepResult:
    files = {name: step.writes_to / name for name in record.digests} if step.writes_to else {}
    return StepResult(pickle.loads(record.pickled_value), files)
