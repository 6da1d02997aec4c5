"""A study's sessions as they stand now, worked out beside any run that is in progress.

The sessions stage decides each status, as in a run. The desk only gives it a manifest, a worker
and a folder of its own, so that it needs no lock and a verdict never waits.
"""

import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from flows.engine.manifest import Manifest
from flows.engine.runner import Runner
from flows.engine.sources import small_sources
from flows.engine.stage import Run
from flows.engine.workers import Workers
from flows.stages.run import design_tables
from flows.stages.sessions.reading import read_raw_files
from flows.stages.sessions.stage import analyse_sessions, place_sessions
from flows.study.decisions import read_decisions
from flows.study.files import visible_files
from flows.study.folder import Study


@dataclass(frozen=True)
class Standing:
    """It holds labels and file names, so it reaches a page only through `flows.web.blind`."""

    animals: list[str]
    sessions: pd.DataFrame
    """Each session once, in order, with its final status and its `accuracy`."""
    found: pd.DataFrame
    """Each session of each file, copies included."""
    is_whole: bool
    """False if a file could not be read, perhaps only for want of memory or disk."""


class _AtTheDesk(Study):
    @property
    def derivatives(self) -> Path:
        return self.state / "desk"


class Desk:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._workers: Workers | None = None
        self._latest: tuple[object, Standing] | None = None

    def standing(self, study: Study) -> Standing:
        """Uploads that arrive together share one pass, since each waits for the one before."""
        with self._guard:
            inputs = small_sources(study), visible_files(study.raw)
            if not (self._latest and self._latest[0] == inputs and self._latest[1].is_whole):
                self._latest = inputs, self._work_out(_AtTheDesk(study.root, study.settings))
            return self._latest[1]

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def _work_out(self, study: Study) -> Standing:
        scratch = study.derivatives / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        self._workers = self._workers or Workers(1, scratch)
        manifest = Manifest(study.derivatives / "manifest.db", study.root)
        try:
            runner = Runner(manifest, self._workers, study.state / "errors.log")
            return _standing(Run(study, runner, read_decisions(study), design_tables(study)))
        finally:
            manifest.close()


def _standing(run: Run) -> Standing:
    animals, found = list(run.tables["animals"]["animal"]), read_raw_files(run)
    is_whole = bool((found.files["status"] == "ok").all())
    if found.sessions.empty:
        return Standing(animals, pd.DataFrame(), pd.DataFrame(), is_whole)
    placed, factors = place_sessions(run, found)
    tables = analyse_sessions(run, found, placed, factors)
    trials = tables["trials"]
    accuracy = trials["correct"].astype(float).groupby(trials["session_id"]).mean()
    sessions = tables["sessions"][["status", "reason", "flags"]]
    sessions = placed.assign(**sessions, accuracy=placed["session_id"].map(accuracy))
    return Standing(animals, sessions.reset_index(drop=True), found.sessions, is_whole)
