"""Workers on other machines, through Dask.

A Dask worker hands its steps to child processes, as a local run does. So the numbers are the
same, and a step that is killed for memory does not take the Dask worker's other steps with it.
"""

import multiprocessing
import operator
import subprocess
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from flows.engine.code import program_digest
from flows.engine.step import Outcome, Step
from flows.engine.workers import DIED, Workers
from flows.errors import StudyError
from flows.study.settings.service import ClusterSettings

SLURM_JOB = {"cores": 4, "memory": "16GB", "walltime": "04:00:00", "processes": 1}
LIFETIME_SHARE = 0.95  # of a job's walltime
CONNECT_SECONDS = 20
# How long a scheduler may be without any worker, or any job in SLURM's queue.
DESERTED_SECONDS = 300

_on_this_machine: dict[Path, tuple[str, Workers]] = {}
_guard = threading.Lock()


class ClusterWorkers:
    """Stands in for `Workers`. It connects only when there is a step to compute."""

    def __init__(
        self, settings: ClusterSettings, count: int, scratch: Path, preload: Sequence[str]
    ) -> None:
        self._settings, self._count = settings, count
        self._scratch, self._preload = scratch, tuple(preload)
        self._run = uuid.uuid4().hex
        self._stack = ExitStack()
        self._client: Any = None
        self._job_name: str | None = None

    @property
    def count(self) -> int:
        """How many batches are out at once. The runner asks before it hands out any."""
        if self._client is None:
            self._connect()
        return self._count

    def execute(self, steps: Sequence[Step]) -> list[Outcome]:
        from distributed import KilledWorker

        batch = _SentBatch(self._run, steps, program_digest(), self._scratch, self._preload)
        future = self._client.submit(_execute_here, batch, key=f"steps-{uuid.uuid4().hex}")
        last_worker_seen = time.monotonic()
        while time.monotonic() - last_worker_seen < DESERTED_SECONDS:
            try:
                outcomes: list[Outcome] = future.result(timeout=CONNECT_SECONDS)
                return outcomes
            except KilledWorker:
                return [DIED] * len(steps)
            except TimeoutError:
                if self._client.nthreads() or self._has_slurm_jobs():
                    last_worker_seen = time.monotonic()
        if self._settings.dask == "slurm":
            raise StudyError(
                "No SLURM job is waiting or running: they are refused, or they end at once. "
                f"Check `cluster.slurm`, and the logs in {self._scratch.parent}/slurm."
            )
        raise StudyError(f"The Dask scheduler at {self._settings.dask} has lost all its workers.")

    def _has_slurm_jobs(self) -> bool:
        if self._job_name is None:
            return False
        command = ["squeue", "--noheader", "--me", f"--name={self._job_name}"]
        listed = subprocess.run(command, capture_output=True)
        # If SLURM does not answer, its queue may still hold the jobs.
        return listed.returncode != 0 or bool(listed.stdout.strip())

    def close(self) -> None:
        with self._stack, suppress(OSError):
            if self._client is not None:
                self._client.run(_close_here, self._scratch, on_error="ignore")

    def _connect(self) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise StudyError(
                "`cluster.dask` is set, and Dask is not installed. "
                "Install it with `pip install '.[dask]'` in a clone of rodent-pheno."
            ) from None
        address = self._settings.dask
        if address == "slurm":
            address = self._stack.enter_context(slurm_cluster(self._settings, self._scratch))
            _refuse_unfit_job(address.job_script())
            self._job_name = address.job_name
            address.adapt(maximum_jobs=self._settings.slurm_jobs)
            cores = int(str((SLURM_JOB | self._settings.slurm)["cores"]))
            self._count = self._count or self._settings.slurm_jobs * cores
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            self._stack.callback(client.close)
            if not self._count:
                client.wait_for_workers(1, timeout=DESERTED_SECONDS)
                self._count = sum(client.nthreads().values())
        except OSError as error:
            raise StudyError(f"Dask (`cluster.dask` in study.toml) is not ready: {error}") from None
        self._client = client


def slurm_cluster(settings: ClusterSettings, scratch: Path) -> Any:
    """A cluster with no jobs yet, whose workers must show a certificate made for this run."""
    from dask_jobqueue import SLURMCluster

    # The certificate's files outlive the run's scratch folder by a moment.
    shared = scratch.parent / "slurm"
    shared.mkdir(exist_ok=True)
    own = {
        "security": True,
        "job_name": f"rodent-pheno-{uuid.uuid4().hex[:8]}",
        "shared_temp_directory": str(shared),
        "log_directory": str(shared),
        "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    given = {key: list(v) if isinstance(v, tuple) else v for key, v in settings.slurm.items()}
    try:
        options: dict[str, Any] = SLURM_JOB | own | given
        extra: list[str] = list(options.get("worker_extra_args", ()))
        if not any(word.startswith("--lifetime") for word in extra):
            # A worker that retires in time hands on its steps. One that SLURM kills loses them.
            lifetime_s = LIFETIME_SHARE * _seconds_of(str(options["walltime"]))
            options["worker_extra_args"] = [*extra, "--lifetime", f"{lifetime_s:.0f}s"]
        return SLURMCluster(**options)
    except (TypeError, ValueError) as error:
        raise StudyError(f"study.toml: `cluster.slurm` was refused: {error}") from None


def _seconds_of(walltime: str) -> int:
    """SLURM takes minutes[:seconds], hours:minutes:seconds or days-hours[:minutes[:seconds]]."""
    days, _, clock = walltime.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return 86400 * int(days or 0) + sum(map(operator.mul, parts, units))


def _refuse_unfit_job(script: str) -> None:
    """Dask would submit a job that SLURM refuses again and again, and say nothing."""
    try:
        tried = subprocess.run(
            ["sbatch", "--test-only"], input=script, capture_output=True, text=True
        )
    except FileNotFoundError:
        raise StudyError('`cluster.dask` is "slurm", but this machine has no sbatch.') from None
    if tried.returncode:
        raise StudyError(f"SLURM refuses the job of `cluster.slurm`: {tried.stderr.strip()}")


class _SentBatch:
    """Not a list or a dataclass, which Dask would search for tasks of its own."""

    def __init__(
        self,
        run: str,
        steps: Sequence[Step],
        program: str,
        scratch: Path,
        preload: Sequence[str],
    ) -> None:
        self.run, self.steps, self.program = run, steps, program
        self.scratch, self.preload = scratch, preload


def _execute_here(batch: _SentBatch) -> list[Outcome]:
    if not batch.scratch.is_dir():
        raise StudyError(f"A Dask worker cannot see {batch.scratch}. Share the study's folder.")
    if batch.program != program_digest():
        raise StudyError(
            "A Dask worker has another version of rodent-pheno or of a library. "
            "Start the workers again from the environment that runs the study."
        )
    with _guard:
        if _on_this_machine.get(batch.scratch, ("",))[0] != batch.run:
            _close_here(batch.scratch)
            # Dask marks its workers as daemons, which may have no children. Ours end with it.
            multiprocessing.current_process().daemon = False
            workers = Workers(0, batch.scratch, batch.preload)
            _on_this_machine[batch.scratch] = (batch.run, workers)
        _, workers = _on_this_machine[batch.scratch]
    return workers.execute(batch.steps)


def _close_here(scratch: Path) -> None:
    if earlier := _on_this_machine.pop(scratch, None):
        earlier[1].close()
