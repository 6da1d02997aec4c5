"""A study's sessions as they stand now, worked out beside any run that is in progress.

The sessions stage decides each status, as it does in a run. Here it has a manifest, a worker and a
folder of its own, so it needs no lock and an upload's verdict never waits for a run.
"""

import shutil
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from flows.engine.current import inputs_stamp
from flows.engine.manifest import Manifest
from flows.engine.runner import Runner
from flows.engine.stage import Run
from flows.engine.workers import Workers
from flows.stages.inputs import behaviour_inputs, design_inputs
from flows.stages.run import design_tables
from flows.stages.sessions.reading import read_raw_files
from flows.stages.sessions.stage import settle_sessions
from flows.study.decisions import read_decisions
from flows.study.folder import Study


@dataclass(frozen=True)
class SessionsSnapshot:
    """It holds labels and file names, so it reaches a page only through `flows.web.blind`."""

    animals: list[str]
    sessions: pd.DataFrame
    """Each session once, in order, with its final status and its `accuracy`."""
    with_copies: pd.DataFrame
    """Each session of each file, with the `counted_record` that stands for it."""
    every_file_read: bool
    """False if a file could not be read, perhaps only for want of memory or disk."""


class _StudyWithOwnDerivatives(Study):
    @property
    def derivatives(self) -> Path:
        return self.state / "desk"


class LiveSessions:
    """Keeps the latest snapshot of one study until any of its inputs changes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers: Workers | None = None
        self._stamp = ""
        self._latest: SessionsSnapshot | None = None

    def snapshot(self, study: Study) -> SessionsSnapshot:
        """Uploads that arrive together share one pass, since each waits for the one before."""
        with self._lock:
            stamp = inputs_stamp(study, behaviour_inputs(study) or design_inputs(study))
            if not (self._latest and self._latest.every_file_read and stamp == self._stamp):
                self._latest = self._compute(_StudyWithOwnDerivatives(study.root, study.settings))
                self._stamp = stamp
            return self._latest

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def _compute(self, study: Study) -> SessionsSnapshot:
        scratch = study.derivatives / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        self._workers = self._workers or Workers(1, scratch)
        with closing(Manifest(study.derivatives / "manifest.db", study.root)) as manifest:
            runner = Runner(manifest, self._workers, study.state / "errors.log")
            return _snapshot(Run(study, runner, read_decisions(study), design_tables(study)))


def _snapshot(run: Run) -> SessionsSnapshot:
    animals, raw = list(run.tables["animals"]["animal"]), read_raw_files(run)
    every_file_read = bool((raw.files["status"] == "ok").all())
    if raw.sessions.empty:
        return SessionsSnapshot(animals, pd.DataFrame(), pd.DataFrame(), every_file_read)
    settled = settle_sessions(run, raw)
    trials, sessions = settled.trials, settled.sessions.reset_index(drop=True)
    accuracy = trials["correct"].astype(float).groupby(trials["session_id"]).mean()
    sessions["accuracy"] = sessions["session_id"].map(accuracy)
    return SessionsSnapshot(animals, sessions, raw.sessions, every_file_read)
