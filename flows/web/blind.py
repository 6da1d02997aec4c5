"""All that a technician is shown about sessions.

A group or a dose can hide in a session's ID, its file's name, its program, its time point, a
quoted cell or a scientist's reason. So a row is built from a short list of harmless fields, and
no other text passes unless it is known to be safe.
"""

import hmac
import re
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import pandas as pd

from behaviour.protocols.schema import Protocol
from behaviour.readers.trial_table import expected_headings
from flows.web.desk import Standing

ASK = "Tell the scientist, whose report has the details."
# The word that is shown for each status, and what it means if there is nothing safe to add.
STATUSES = {
    "ok": ("ok", ""),
    "flagged": ("flagged", ""),
    "excluded": ("excluded", "Left out by a rule of the study."),
    "false_start": ("false start", "It was short, and the rat was run again."),
    "other_program": ("other program", "It is not one of the study's programs."),
    "conflict": ("conflict", f"It does not agree with the study's records. {ASK}"),
    "unknown_animal": ("unknown ID", "This ID is not in the study. Correct it if it was mistyped."),
    "failed": ("unreadable", f"It could not be read. {ASK}"),
}
RIVALS = "The rat has another session in this slot. Correct the ID of one, or exclude it."
SAFE_RULES = ("It has fewer than ", "It is not among the first ", "It is outside every time point")
QUOTED = re.compile(r"""(?<!\w)b?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
SHEET_NAMES = re.compile(r"(?<=could be the table) \(.*\)")
# A plain digest of a session's ID could be matched by trying each dose.
_HANDLE_KEY = secrets.token_bytes(32)


@dataclass(frozen=True)
class Row:
    handle: str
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


def handle_of(session_id: str) -> str:
    return hmac.new(_HANDLE_KEY, session_id.encode(), "sha256").hexdigest()[:24]


def blind_rows(standing: Standing, headings: Collection[str], blind: Collection[str]) -> list[Row]:
    """A row for each of `standing.sessions`. `blind` names those whose reasons may be shown."""
    sessions, known = standing.sessions, set(standing.animals)
    if sessions.empty:
        return []
    place = "#" + (sessions.groupby(["animal", "task"], dropna=False).cumcount() + 1).astype("str")
    days = sessions["started"].dt.strftime("%Y-%m-%d").fillna(place)
    times = sessions["started"].dt.strftime("%H:%M").fillna("").replace("00:00", "")
    fields = ["session_id", "animal", "task", "trials", "accuracy", "status", "reason", "file"]
    return [
        Row(
            handle=handle_of(each.session_id),
            animal=each.animal,
            is_known=each.animal in known,
            task=each.task if pd.notna(each.task) else "",
            day=day,
            time=time,
            trials=int(each.trials),
            accuracy=None if pd.isna(each.accuracy) else float(each.accuracy),
            status=each.status,
            word=STATUSES[each.status][0],
            note=_note(each.status, str(each.reason), each.file, headings, blind),
        )
        for each, day, time in zip(sessions[fields].itertuples(), days, times, strict=True)
    ]


def safe_headings(protocols: Sequence[Protocol]) -> set[str]:
    """Names of columns, which say what is recorded and not what any rat was given."""
    named = [column for protocol in protocols for column in protocol.named_columns()]
    return {name.casefold() for name in (*expected_headings(protocols), *named)}


def without_contents(message: str, file_name: str, headings: Collection[str]) -> str:
    """A reader's message, with the line and the column but with nothing quoted from the file."""
    message = re.sub(f"^{re.escape(file_name)}(, line)?", _without_name, message)
    message = SHEET_NAMES.sub("", message)
    return QUOTED.sub(lambda m: m[0] if m[1][1:-1].casefold() in headings else "'…'", message)


def _without_name(start: re.Match[str]) -> str:
    return "Line" if start[1] else "The file"


def _note(
    status: str, reason: str, file: str, headings: Collection[str], blind: Collection[str]
) -> str:
    file_name = PurePosixPath(file).name
    if status == "flagged" or (status == "excluded" and reason.startswith(SAFE_RULES)):
        return re.sub(r" \(`.*`\)", "", reason)
    if status == "excluded" and (decided := re.match(r"Excluded by (.*?): ", reason)):
        is_safe = decided[1] in blind or decided[1].endswith(" (lab PC)")
        return reason if is_safe else f"Excluded by {decided[1]}."
    if status == "conflict" and " are different sessions of one animal " in reason:
        return RIVALS
    if status == "failed" and reason.startswith(file_name):
        return without_contents(reason, file_name, headings)
    return STATUSES[status][1]
