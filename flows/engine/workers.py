"""The worker processes. One that dies takes only its own step with it."""

import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from flows.engine.execution import Outcome, execute_steps, start_worker
from flows.engine.step import Step

# Each worker has one core. ITK is also only repeatable on one thread.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
USABLE_MEMORY_SHARE = 0.8
DIED = "Its worker process died. The usual cause is too little memory."


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Worker:
    """One process, which runs what it is given in turn."""

    def __init__(self, context: multiprocessing.context.BaseContext) -> None:
        self.pool = ProcessPoolExecutor(1, mp_context=context, initializer=start_worker)
        self._process = psutil.Process(self.pool.submit(os.getpid).result())

    def stop(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self.pool.shutdown(cancel_futures=True)


class Workers:
    """Runs batches of steps, from any thread, within the cores and the memory that there are."""

    def __init__(self, count: int, scratch: Path, preload: Sequence[str] = ()) -> None:
        self.count = count or usable_cores()
        self._scratch = scratch
        self._idle: list[Worker] = []
        self._all: set[Worker] = set()
        self._running_gb: list[float] = []
        self._budget_gb = USABLE_MEMORY_SHARE * psutil.virtual_memory().available / 1e9
        self._changed = threading.Condition()
        self._closed = False
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
        # A fork server imports the heavy libraries once, so a process for each scan costs little.
        can_fork = "forkserver" in multiprocessing.get_all_start_methods()
        self._context = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        self._context.set_forkserver_preload([execute_steps.__module__, *preload])

    def execute(self, steps: Sequence[Step]) -> list[Outcome]:
        try:
            with self._room_for(steps), self._worker(steps[0].isolated) as worker:
                return worker.pool.submit(execute_steps, steps, self._scratch).result()
        except BrokenExecutor:
            if len(steps) == 1 or self._closed:
                return [Outcome(error=DIED)] * len(steps)
        return [outcome for step in steps for outcome in self.execute([step])]

    def close(self) -> None:
        self._closed = True
        for worker in list(self._all):
            worker.stop()

    @contextmanager
    def _room_for(self, steps: Sequence[Step]) -> Iterator[None]:
        needed_gb = max(step.memory_gb for step in steps)
        with self._changed:
            self._changed.wait_for(
                lambda: not self._running_gb or sum(self._running_gb) + needed_gb <= self._budget_gb
            )
            self._running_gb.append(needed_gb)
        try:
            yield
        finally:
            with self._changed:
                self._running_gb.remove(needed_gb)
                self._changed.notify_all()

    @contextmanager
    def _worker(self, isolated: bool) -> Iterator[Worker]:
        if self._closed:
            raise BrokenExecutor
        with self._changed:
            worker = self._idle.pop() if self._idle and not isolated else None
        worker = worker or Worker(self._context)
        self._all.add(worker)
        reusable = False
        try:
            yield worker
            reusable = not isolated
        finally:
            if reusable:
                self._idle.append(worker)
            else:
                worker.stop()
                self._all.discard(worker)
