"""The worker processes. One that dies takes only its own step with it."""

import math
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

import psutil

from flows.engine.step import Outcome, Step, failure_of
from flows.study.files import sha256_of

# Each worker has one core. ITK is also only repeatable on one thread.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
USABLE_MEMORY_SHARE = 0.8
DIED = Outcome(
    error="Its worker process died. The usual cause is too little memory.",
    machine_fault="worker_died",
)

_starting = threading.Lock()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_memory_gb() -> float:
    """The machine's free memory or, inside a SLURM job, the job's share if that is less."""
    job_mib = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or (
        int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    )
    return float(min(psutil.virtual_memory().available, job_mib * 2**20 or math.inf) / 1e9)


class Worker:
    """One process, which runs what it is given in turn."""

    def __init__(self, context: multiprocessing.context.BaseContext) -> None:
        self.pool = ProcessPoolExecutor(1, mp_context=context, initializer=start_worker)
        with _main_script_hidden():
            started = self.pool.submit(os.getpid)
        self._process = psutil.Process(started.result())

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
        self._budget_gb = USABLE_MEMORY_SHARE * usable_memory_gb()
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
                return [DIED] * len(steps)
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


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """A new process runs the main script again, and a user's script would start a second run."""
    with _starting:
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = script


# What follows runs inside a worker process.


def start_worker() -> None:
    """Leave Ctrl-C to the run, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def execute_steps(steps: Sequence[Step], scratch: Path) -> list[Outcome]:
    # Libraries' temporary files then go with the run's scratch folder.
    tempfile.tempdir = str(scratch)
    return [_execute(step) for step in steps]


def _execute(step: Step) -> Outcome:
    try:
        if step.writes_to is None:
            return Outcome(pickle.dumps(step.function(**step.arguments, **step.tuning)))
        with tempfile.TemporaryDirectory() as out:
            value = pickle.dumps(step.function(**step.arguments, **step.tuning, out=Path(out)))
            return Outcome(value, _move_files(Path(out), step.writes_to))
    except Exception as error:
        return failure_of(error)


def _move_files(source: Path, destination: Path) -> dict[str, str]:
    digests = {}
    for path in sorted(path for path in source.rglob("*") if path.is_file()):
        name = path.relative_to(source).as_posix()
        digests[name] = sha256_of(path)
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(destination / name)
    return digests


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
