"""A study's sessions as they stand now, worked out beside any run that is in progress.

The rules of the sessions stage decide each status. Here it has a manifest, a worker and a
folder of its own, so it needs no lock and an upload's verdict never waits for a run.
"""

import shutil
import threading
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from behaviour.sessions.replacing import Replacement, replacements
from flows.engine.current import inputs_stamp
from flows.engine.manifest import Manifest
from flows.engine.runner import Runner
from flows.engine.stage import Run
from flows.engine.workers import Workers
from flows.stages.inputs import behaviour_inputs, design_inputs
from flows.stages.run import design_tables
from flows.stages.sessions.blind import settle_blind
from flows.stages.sessions.reading import read_raw_files
from flows.stages.sessions.stage import find_absences
from flows.study.decisions import Decisions, read_decisions
from flows.study.folder import Study
from flows.study.raw_files import arrival_times


@dataclass(frozen=True)
class SessionsSnapshot:
    """It holds labels and file names, so it reaches a page only through `flows.web.blind`."""

    animals: list[str]
    decisions: Decisions
    files: pd.DataFrame
    sessions: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The result of `settle_blind`."""
    with_copies: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each session of each file, with the `counted_record` that stands for it."""
    absences: pd.DataFrame = field(default_factory=pd.DataFrame)
    replacements: list[Replacement] = field(default_factory=list)
    turns: dict[str, int] = field(default_factory=dict)
    """The order in which the files came."""

    @property
    def every_file_read(self) -> bool:
        """False if a file could not be read, perhaps only for want of memory or disk."""
        return bool((self.files["status"] != "failed").all())


class _StudyWithOwnDerivatives(Study):
    @property
    def derivatives(self) -> Path:
        return self.state / "desk"


class LiveSessions:
    """Keeps the latest snapshot of one study until any of its inputs changes."""

    def __init__(self) -> None:
        self.deciding = threading.Lock()
        """Held from checking a form to recording it, so that a double tap counts once."""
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
    if raw.sessions.empty:
        return SessionsSnapshot(animals, run.decisions, raw.files)
    sessions = settle_blind(run, raw)
    logged = list(arrival_times(run.study))
    unlogged = set(raw.files["file"][raw.files["status"] == "ok"]).difference(logged)
    earlier = sorted(unlogged, key=lambda file: (run.study.root / file).stat().st_mtime_ns)
    return SessionsSnapshot(
        animals,
        run.decisions,
        raw.files,
        sessions,
        raw.sessions,
        find_absences(run, sessions),
        replacements(raw.sessions, sessions),
        {file: turn for turn, file in enumerate([*earlier, *logged])},
    )
