"""All that a technician is shown about sessions and files.

A group or a dose can hide in a session's ID, its file's name, its program, its time point, a
heading, a quoted cell or a scientist's reason. So a row is built from a short list of harmless
fields, and its note is the blind sentence of its reason (`behaviour.reasons`).
"""

import hmac
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from behaviour.names import name_key
from flows.web.live_sessions import SessionsSnapshot
from flows.wording import count_of

STATUS_WORDS = {
    "ok": "ok",
    "flagged": "flagged",
    "excluded": "excluded",
    "false_start": "false start",
    "other_program": "other program",
    "conflict": "conflict",
    "unknown_animal": "unknown ID",
    "failed": "unreadable",
}
# Headings that say what was recorded, and not what any animal was given.
HARMLESS_HEADINGS = (
    "note", "notes", "comment", "comments", "remark", "remarks", "weight", "weightg",
    "bodyweight", "box", "chamber", "cage", "room", "experimenter", "operator", "technician",
    "initials", "date", "time", "timestamp", "latency", "rt", "iti", "duration", "sex", "age",
)  # fmt: skip
# A plain digest of a session's ID could be matched by trying each dose.
_HANDLE_KEY = secrets.token_bytes(32)


@dataclass(frozen=True)
class BlindSession:
    handle: str
    """It stands for the session's ID in a form."""
    animal: str
    is_known: bool
    task: str
    day: str
    """The date, or `#3` for an animal's third session if the files give no dates."""
    time: str
    trials: int
    accuracy: float | None
    status: str
    word: str
    note: str


def blind_sessions(snapshot: SessionsSnapshot, technicians: Collection[str]) -> list[BlindSession]:
    """A row for each of `snapshot.sessions`. The reasons that `technicians` gave may be shown."""
    sessions, known = snapshot.sessions, set(snapshot.animals)
    if sessions.empty:
        return []
    place = "#" + (sessions.groupby(["animal", "task"], dropna=False).cumcount() + 1).astype("str")
    days = sessions["started"].dt.strftime("%Y-%m-%d").fillna(place)
    times = sessions["started"].dt.strftime("%H:%M").fillna("").replace("00:00", "")
    fields = ["session_id", "animal", "task", "trials", "accuracy", "status"]
    fields += ["reason", "blind_reason", "excluded_by"]
    return [
        BlindSession(
            handle=hmac.new(_HANDLE_KEY, each.session_id.encode(), "sha256").hexdigest()[:24],
            animal=each.animal,
            is_known=each.animal in known,
            task=each.task if pd.notna(each.task) else "",
            day=day,
            time=time,
            trials=int(each.trials),
            accuracy=None if pd.isna(each.accuracy) else float(each.accuracy),
            status=each.status,
            word=STATUS_WORDS[each.status],
            note=each.reason if _is_blind(each.excluded_by, technicians) else each.blind_reason,
        )
        for each, day, time in zip(sessions[fields].itertuples(), days, times, strict=True)
    ]


def blind_unused_columns(headings: Sequence[str]) -> str:
    """A sentence on a file's unused columns, which names only the harmless ones."""
    named = [repr(heading) for heading in headings if name_key(heading) in HARMLESS_HEADINGS]
    hidden = len(headings) - len(named)
    if not hidden:
        return f"Columns not used: {', '.join(named)}." if named else ""
    others = f"{', '.join(named)} and {hidden} more" if named else count_of(hidden, "column")
    return f"Not used: {others}. The scientist's report names them."


def _is_blind(who: Any, technicians: Collection[str]) -> bool:
    """Whether a decision came from a technician, or from someone at the lab's own computer."""
    return isinstance(who, str) and (who in technicians or who.endswith(" (lab PC)"))
