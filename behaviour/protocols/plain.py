"""The protocols that a trial table can have without being given one, and which protocols fit it.

A plain table's protocol is made from the columns that it has.
"""

from collections.abc import Sequence
from typing import Any

from behaviour.names import ANIMAL_HEADINGS, find_name, position_of
from behaviour.protocols.load import load_protocol
from behaviour.protocols.schema import SIDE_KEYS, STIMULI, Protocol, own_keys
from behaviour.tasks.record import DEFAULT_TASK
from behaviour.tasks.registry import get_task

# Our name for a column, then the other headings that it goes by.
HEADINGS = {
    "animal": ANIMAL_HEADINGS,
    "date": ("started", "date", "session date", "datetime"),
    "time": ("start time",),
    "timepoint": ("timepoint",),
    "program": ("task",),
    "phase": ("phase",),
    "day": ("day",),
    "session": ("session", "session number", "session no", "session id"),
    "trial": ("trial", "trial number", "trial no"),
    "source_trial": ("source_trial",),
    "choice": ("choice",),
    "reward": ("reward", "rewarded"),
    "correct": ("correct",),
    "correct_side": ("correct_side",),
    "block": ("block",),
    "correction": ("correction",),
    "forced": ("forced", "forced choice", "forced trial", "is forced"),
    "included": ("included",),
    "reversal": ("reversal",),
    **{name: (name,) for name in (*STIMULI, "correct_stimulus")},
    "response_time": ("response_time", "response time (s)"),
    "initiation_time": ("initiation_time", "initiation time (s)"),
    "collection_time": ("collection_time", "collection time (s)"),
}
PLAIN = "plain"
REQUIRED = ("animal", "choice", "reward")
# Other tools' standard columns, which are read without being asked for.
STANDARD_PROTOCOLS = ("hbayesdm", "hddm-rl", "hddm")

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
    unused = {*_SESSION, *_KEYS, "program", *(() if task.has_reversals else SIDE_KEYS)}
    # Only in a study's own table of trials is it known what `reversal` means.
    if not {"session_id", "block", "included"} <= set(names):
        unused.add("reversal")
    trials = {ours: theirs for ours, theirs in columns.items() if ours not in unused}
    keys = {"name": PLAIN, "task": task_name, "session": plain_session(columns), "trials": trials}
    if by_task:
        keys |= {
            "programs": task_name,
            "session": plain_session(columns) | {"program": columns["program"]},
        }
    return Protocol.model_validate(keys)


def is_built_in(protocol: Protocol) -> bool:
    """Whether it reads tables by their usual headings, and not by what a lab said of its own."""
    return protocol.name in (PLAIN, *STANDARD_PROTOCOLS)


def expected_headings(protocols: Sequence[Protocol]) -> list[str]:
    """Every heading that marks the header row of a trial table."""
    tables = [
        p for p in (*protocols, *map(load_protocol, STANDARD_PROTOCOLS)) if p.format == "table"
    ]
    plain = [heading for headings in HEADINGS.values() for heading in headings]
    return plain + [column for protocol in tables for column in protocol.named_columns()]


def lacking_columns(protocol: Protocol, names: Sequence[str]) -> list[str]:
    return [column for column in protocol.named_columns() if position_of(column, names) < 0]


def nearly_fits(protocol: Protocol, names: Sequence[str]) -> bool:
    """Such a protocol was meant for this table, and may code it differently from a plain one."""
    if protocol.format != "table" or protocol.columns:
        return False
    lacking, named = lacking_columns(protocol, names), protocol.named_columns()
    mostly = len(lacking) < len(named) / 2 and protocol.session.animal not in lacking
    return mostly or (len(lacking) == 1 and len(named) > 3)


def fitting_protocols(names: Sequence[str], protocols: Sequence[Protocol]) -> list[Protocol]:
    """Those of `protocols` whose columns the table has, or else a built-in one."""
    given = [protocol for protocol in protocols if protocol.format == "table"]
    headless = [p for p in given if list(p.columns) == list(names)]
    if fitting := headless or [p for p in given if not (p.columns or lacking_columns(p, names))]:
        return fitting
    if any(nearly_fits(protocol, names) for protocol in given):
        return []
    built_in = [plain_protocol(names), *map(load_protocol, STANDARD_PROTOCOLS)]
    return [p for p in built_in if p and not lacking_columns(p, names)][:1]
