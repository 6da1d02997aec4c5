"""When a study needs a quick run.

The answer comes from the folder, by setting its files beside those that the results name. So
there is no queue of requests for a crash to lose, and files added by any route are noticed.
"""

from dataclasses import dataclass

from flows.engine.current import source_name
from flows.stages.status import study_status
from flows.study.folder import Study
from flows.study.intake import whole_inbox_files

# A burst of uploads is over once nothing has come for a while, or has gone on long enough.
QUIET_SECONDS, LONGEST_WAIT_SECONDS = 4.0, 120.0
# The pause before each further attempt at the same files, after a crash or a full disk.
RETRY_SECONDS = (5.0, 60.0, 600.0, 3600.0)
FILE_CHANGES = ("new_data", "added", "edited", "removed")


def unpublished(study: Study) -> frozenset[str]:
    """The session files, decisions and edited tables that a quick run should now take up.

    Scans take too long. New settings or models may be half thought through, so they wait for a
    run that someone asks for.
    """
    status = study_status(study)
    changes = [c for c in status.changes if c.code in FILE_CHANGES and c.stage != "imaging"]
    if status.record is None:  # A new study's animals table is no reason to begin.
        changes = [change for change in changes if change.code == "new_data"]
    in_inbox = {
        c.subject for c in changes if c.subject.startswith("inbox/") and c.code != "removed"
    }
    waiting = {
        f"{change.subject} {change.digest}"
        for change in changes
        if change.subject not in in_inbox and not change.subject.endswith(".py")
    }
    # A quick run would not try the scans again.
    for name, stage in status.record.stages.items() if status.record else ():
        if name != "imaging":
            waiting.update(stage.machine_faults)
    whole = whole_inbox_files(
        study,
        study.settings.service.inbox_wait_seconds,
        lambda path: source_name(study, path) in in_inbox,
    )
    return frozenset(waiting | {f"{path} {stamp}" for path, stamp in whole.items()})


@dataclass
class Trigger:
    """Turns what is unpublished, seen again and again while nothing runs, into few runs."""

    seen: frozenset[str] = frozenset()
    changed_at: float = 0.0
    waiting_since: float | None = None
    attempts: int = 0
    is_cancelled: bool = False
    """Someone cancelled the run for what was seen, so only something new starts another."""

    def is_due(self, changes: frozenset[str], now: float) -> bool:
        if changes != self.seen:
            self.seen, self.changed_at, self.attempts = changes, now, 0
            self.is_cancelled = False
        if not changes or self.is_cancelled:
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
