"""The protocol of a plain trial table, made from the columns that it has."""

from collections.abc import Sequence
from typing import Any

from behaviour.protocols.schema import Protocol
from behaviour.readers.values import find_name

# Our name for a column, then the other headings that it goes by.
HEADINGS = {
    "animal": (
        "animal",
        "animal id",
        "subject",
        "subject id",
        "rat",
        "rat id",
        "mouse",
        "mouse id",
    ),
    "date": ("started", "date", "session date", "datetime"),
    "time": ("start time",),
    "timepoint": ("timepoint",),
    "phase": ("phase",),
    "day": ("day",),
    "session": ("session", "session number", "session no", "session id"),
    "trial": ("trial", "trial number", "trial no"),
    "choice": ("choice",),
    "reward": ("reward", "rewarded"),
    "correct": ("correct",),
    "correct_side": ("correct_side",),
    "block": ("block",),
    "correction": ("correction",),
    "response_time": ("response_time", "response time (s)"),
    "initiation_time": ("initiation_time", "initiation time (s)"),
    "collection_time": ("collection_time", "collection time (s)"),
}
PLAIN = "plain"
REQUIRED = ("animal", "choice", "reward")
ALL_HEADINGS = [heading for headings in HEADINGS.values() for heading in headings]

_SESSION = ("animal", "date", "time", "timepoint")
_KEYS = ("phase", "day", "session")


def plain_columns(names: Sequence[str]) -> dict[str, str]:
    """The table's heading for each of our columns that it has."""
    found = {
        ours: next(filter(None, (find_name(names, heading) for heading in headings)), None)
        for ours, headings in HEADINGS.items()
    }
    return {ours: theirs for ours, theirs in found.items() if theirs}


def plain_session(columns: dict[str, str]) -> dict[str, Any]:
    """The [session] section for the result of `plain_columns`."""
    session = {key: columns[key] for key in _SESSION if key in columns}
    return session | {"keys": [columns[key] for key in _KEYS if key in columns]}


def plain_protocol(names: Sequence[str]) -> Protocol | None:
    """None unless the table has an animal, a choice and a reward column."""
    columns = plain_columns(names)
    if not all(required in columns for required in REQUIRED):
        return None
    trials = {ours: theirs for ours, theirs in columns.items() if ours not in _SESSION + _KEYS}
    return Protocol.model_validate(
        {"name": PLAIN, "session": plain_session(columns), "trials": trials}
    )
