"""When a study needs a quick run.

The answer comes from the folder, by setting its files beside those that the results name. So
there is no queue of requests for a crash to lose, and files added by any route are noticed.
"""

import errno
import os
from dataclasses import dataclass
from pathlib import Path

from flows.engine.record import RunRecord, read_record
from flows.engine.sources import GONE, changed_sources
from flows.engine.workers import DIED
from flows.study.files import visible_files
from flows.study.folder import SETTINGS_FILE, Study
from flows.study.intake import whole_inbox_files

# A burst of uploads is over once nothing has come for a while, or has gone on long enough.
QUIET_SECONDS, LONGEST_WAIT_SECONDS = 4.0, 120.0
# The pause before each further attempt at the same files, after a crash or a full disk.
RETRY_SECONDS = (5.0, 60.0, 600.0, 3600.0)
# Failures that are the machine's, so that the same files deserve another run.
PASSING_FAULTS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full", DIED)


def unpublished(study: Study) -> frozenset[str]:
    """The session files, decisions and edits that the results do not yet reflect."""
    record = read_record(study)
    raw = visible_files(study.raw)
    changed = changed_sources(study, record, raw)
    # New settings or models may be half thought through: they wait for a run that someone asks for.
    changed = {n: how for n, how in changed.items() if n != SETTINGS_FILE and n[-3:] != ".py"}
    changes = {f"{name} {how}" for name, how in changed.items() if raw or how == GONE}
    changes |= _passing_faults(record) if record else set()
    refused = {problem.subject for problem in record.problems} if record else set()
    since = record.finished.timestamp() if record else 0.0

    def is_new(path: Path) -> bool:
        return f"inbox/{path.name}" not in refused or path.stat().st_ctime > since

    waiting = whole_inbox_files(study, study.settings.service.inbox_wait_seconds, is_new)
    return frozenset(changes | {f"{path} {stamp}" for path, stamp in waiting.items()})


def _passing_faults(record: RunRecord) -> set[str]:
    # A quick run would not try the scans again.
    stages = [stage for name, stage in record.stages.items() if name != "imaging"]
    reasons = [problem.reason for stage in stages for problem in stage.problems]
    return {fault for fault in PASSING_FAULTS if any(fault in reason for reason in reasons)}


@dataclass
class Trigger:
    """Turns what is unpublished, seen again and again while nothing runs, into few runs."""

    seen: frozenset[str] = frozenset()
    changed_at: float = 0.0
    waiting_since: float | None = None
    attempts: int = 0

    def is_due(self, changes: frozenset[str], now: float) -> bool:
        if changes != self.seen:
            self.seen, self.changed_at, self.attempts = changes, now, 0
        if not changes:
            self.waiting_since = None
            return False
        if self.waiting_since is None:
            self.waiting_since = now
        waited = now - self.waiting_since
        if self.attempts:
            due = waited >= RETRY_SECONDS[min(self.attempts, len(RETRY_SECONDS)) - 1]
        else:
            due = now - self.changed_at >= QUIET_SECONDS or waited >= LONGEST_WAIT_SECONDS
        if due:
            self.attempts, self.waiting_since = self.attempts + 1, None
        return due
