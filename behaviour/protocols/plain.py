"""The protocol of a plain trial table, made from the columns that it has."""

from collections.abc import Sequence
from typing import Any

from behaviour.protocols.schema import Protocol
from behaviour.protocols.task_keys import STIMULI, own_keys
from behaviour.readers.values import find_name
from behaviour.tasks.record import DEFAULT_TASK, get_task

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
    "program": ("task",),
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
    "included": ("included",),
    "reversal": ("reversal",),
    **{name: (name,) for name in (*STIMULI, "correct_stimulus")},
    "response_time": ("response_time", "response time (s)"),
    "initiation_time": ("initiation_time", "initiation time (s)"),
    "collection_time": ("collection_time", "collection time (s)"),
}
PLAIN = "plain"
REQUIRED = ("animal", "choice", "reward")
ALL_HEADINGS = [heading for headings in HEADINGS.values() for heading in headings]

_SESSION = ("animal", "date", "time", "timepoint")
_OF_SIDES = ("correct_side", "reversal", "correct_stimulus", *STIMULI)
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


def plain_protocol(
    names: Sequence[str], task_name: str = DEFAULT_TASK, *, by_task: bool = False
) -> Protocol | None:
    """None unless the table has an animal, a choice and a reward column, and the task's own.

    With `by_task`, the protocol claims only the sessions whose `task` column names its task.
    """
    task, columns = get_task(task_name), plain_columns(names)
    columns |= {key: found for key in own_keys(task) if (found := find_name(names, key))}
    needed = {*REQUIRED, *(column.name for column in task.own_columns if column.required)}
    if task.instructed_by and "correct" in columns:
        needed.remove("choice")
    if not needed <= columns.keys():
        return None
    unused = {*_SESSION, *_KEYS, "program", *(() if task.has_reversals else _OF_SIDES)}
    if "included" not in columns:  # Only in our own tables is it known what `reversal` means.
        unused.add("reversal")
    trials = {ours: theirs for ours, theirs in columns.items() if ours not in unused}
    keys = {"name": PLAIN, "task": task_name, "session": plain_session(columns), "trials": trials}
    if by_task:
        keys |= {
            "programs": task_name,
            "session": plain_session(columns) | {"program": columns["program"]},
        }
    return Protocol.model_validate(keys)
