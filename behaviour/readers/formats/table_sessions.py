"""Which rows of a trial table make a session, and the order of its trials.

A column that no protocol names can still change what a table means: it may tell sessions apart,
number or time the trials, or mark forced ones. Such a column is added to the protocol, or else it
fails the sessions that it concerns.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from behaviour.names import name_key, position_of
from behaviour.protocols.plain import PLAIN, is_built_in, plain_columns
from behaviour.protocols.schema import Name, Protocol, SessionKeys, TrialKeys, YesNoCoding
from behaviour.readers.coding import NO, YES
from behaviour.readers.dates import day_of
from behaviour.readers.formats import table_headings as headings
from behaviour.readers.formats.table_clocks import (
    CLOCK_HEADINGS,
    clock_order,
    likeliest_first,
    read_clock,
)
from behaviour.readers.identity import canonical
from behaviour.readers.rows import Findings, TextColumn, first_rows
from behaviour.readers.sheet import Floats, Indices, Mask
from behaviour.readers.table import SheetTable

Keys = TypeVar("Keys", bound=BaseModel)

_MIN_RUN_ROWS = 5
_IGNORE = "If it should make no difference, list it under `ignore` in a protocol."


def value_numbers(column: TextColumn) -> Indices:
    """A number for each row, the same wherever the cell is the same but for case and spacing."""
    spellings = np.array([canonical(text) for text in column.levels.to_pylist()], object)
    return pd.factorize(spellings)[0][column.index]


def _split_by(record: Indices, values: np.ndarray) -> Indices:
    """The groups that `values` make within each of `record`, numbered as they first appear."""
    numbers, distinct = pd.factorize(values, use_na_sentinel=False)
    return pd.factorize(record * len(distinct) + numbers)[0]


@dataclass
class TableColumns:
    """A table's columns, with its rows in the order of the file."""

    table: SheetTable
    findings: Findings = field(default_factory=Findings)
    _found: dict[Name, TextColumn] = field(default_factory=dict)

    def __getitem__(self, name: Name) -> TextColumn:
        if name not in self._found:
            position = position_of(name, self.table.names)
            self._found[name] = TextColumn.of(self.table.sheet.column(position, self.table.rows))
        return self._found[name]

    def spare(self, protocol: Protocol, pattern: str) -> list[str]:
        """The columns with such a heading that hold something, and that the protocol leaves."""
        names = self.table.names
        found = [name for name in names if re.fullmatch(pattern, name_key(name))]
        if not found:
            return []
        taken = {position_of(name, names) for name in (*protocol.used_columns(), *protocol.ignore)}
        return [n for n in found if names.index(n) not in taken and not self[n].missing.all()]

    def is_per_trial(self, name: Name | None) -> bool:
        """Whether a column changes on most rows, as a time stamp or a count of trials does."""
        return name is not None and len(self[name].levels) > max(len(self.table.rows) / 2, 5)

    def session_numbers(self, session: SessionKeys) -> Indices:
        """Each row's session, from 0. A row with an empty key goes with the row above it."""
        rows = np.arange(len(self.table.rows))
        record = np.zeros_like(rows)
        for name in session.columns():
            column = self[name]
            if name == session.date and self.is_per_trial(name):
                days = [day_of(stamp) for stamp in column.levels.to_pylist()]
                column = TextColumn.of(days).take(column.index)
            blank = self._blank(name)
            above = np.maximum.accumulate(np.where(blank, np.argmin(blank), rows))
            record = _split_by(record, value_numbers(column)[above])
        return record

    def _blank(self, name: Name) -> Mask:
        """The empty cells of a column that has others."""
        column = self[name]
        empty = column.levels.index("").as_py() if len(column.levels) > 1 else -1
        return np.asarray(column.index == empty)

    def refuse_blank_keys(self, session: SessionKeys, record: Indices) -> None:
        for name in session.columns():
            self.fail(record, self._blank(name), f"{name!r} is empty. Fill it in on every row.")

    def fail(self, record: Indices, rows: Mask, detail: str, code: str = "bad_value") -> None:
        """Fail each session that has one of these rows, for the first of them."""
        at = np.flatnonzero(rows)
        for row in at[np.unique(record[at], return_index=True)[1]]:
            line = self.table.sheet.lines[self.table.rows[row]]
            self.findings.fail(record[row], code, detail, line)

    def changes(self, name: Name, record: Indices) -> Mask:
        """The rows on which a column differs from its first value in the session."""
        column = self[name]
        values = pd.Series(np.where(column.missing, np.nan, value_numbers(column)))
        return ~column.missing & (values != values.groupby(record).transform("first")).to_numpy()

    def trial_numbers(self, keys: TrialKeys) -> list[Floats]:
        return [self[name].numbers(",") for name in keys.trial]

    def repeats_trials(self, keys: TrialKeys, record: Indices) -> bool:
        """Whether some session's trial numbers start again. A correction trial only repeats one."""
        numbers = self.trial_numbers(keys)
        if not numbers or keys.correction:
            return False
        for number in numbers:
            record = _split_by(record, number)
        return bool(pd.Index(record[~np.isnan(numbers[-1])]).has_duplicates)


@dataclass(frozen=True)
class Arrangement:
    """How a table is to be read."""

    protocols: list[Protocol]  # with all that the table adds to them
    record: Indices  # each row's session
    order: Indices  # the rows, by session and time
    is_listed_in_order: bool  # whether the sessions' numbers say which came first


def arrange(columns: TableColumns, protocols: Sequence[Protocol]) -> Arrangement:
    """Split a table into sessions by the first of the protocols that fit it."""
    first, *others = (_with_trial_columns(columns, protocol) for protocol in protocols)
    given = first.session
    first = _without_false_keys(columns, first)
    first, record = _with_session_columns(columns, first)
    first, record = _with_restarts(columns, first, record)
    first, record, order = _in_order(columns, first, record)
    _refuse_joined_sessions(columns, first, record)
    number, is_listed_in_order = _numbers_in_time(columns, first, record)
    problems = columns.findings.problems
    columns.findings.problems = {int(number[old]): reason for old, reason in problems.items()}
    record = number[record]
    others = [
        _changed(
            _with_trials(other, sort_by=other.trials.sort_by or first.trials.sort_by),
            session=first.session if other.session == given else other.session,
        )
        for other in others
    ]
    order = order[np.argsort(record[order], kind="stable")]
    return Arrangement([first, *others], record, order, is_listed_in_order)


def _changed(section: Keys, **changes: Any) -> Keys:
    return section.model_copy(update=changes)


def _with_trials(protocol: Protocol, **keys: Any) -> Protocol:
    return _changed(protocol, trials=_changed(protocol.trials, **keys))


def _with_session(protocol: Protocol, **keys: Any) -> Protocol:
    return _changed(protocol, session=_changed(protocol.session, **keys))


def _with_key(protocol: Protocol, name: str) -> Protocol:
    if protocol.session.date is None and re.fullmatch(headings.DATE, name_key(name)):
        return _with_session(protocol, date=name)
    return _with_session(protocol, keys=(*protocol.session.keys, name))


def _with_trial_columns(columns: TableColumns, protocol: Protocol) -> Protocol:
    """Add the table's trial numbers and its marks of forced trials, and a plain one's flags."""
    keys = protocol.trials
    if not (keys.trial or keys.sort_by) and (counter := _trial_counter(columns, protocol)):
        protocol = _with_trials(protocol, trial=(counter,))
    if not (keys.forced or "forced" in keys.own.flag) and (forced := _forced(columns, protocol)):
        protocol = _with_trials(protocol, forced=forced)
    for key, pattern, case in headings.FLAGS if is_built_in(protocol) else ():
        for name in columns.spare(protocol, pattern):
            is_flag = columns[name].matches((*YES, *NO, "")).all()
            if is_flag and not getattr(protocol.trials, key):
                coding = YesNoCoding.model_validate({"column": name, case: YES})
                protocol = _with_trials(protocol, **{key: coding})
    return protocol


def _trial_counter(columns: TableColumns, protocol: Protocol) -> str | None:
    """The column that numbers the trials. `trial_count` may instead be each session's total."""
    usual = columns.spare(protocol, headings.TRIAL)
    names = [
        name
        for name in (*usual, *columns.spare(protocol, headings.TRIAL_LIKE))
        if (columns[name].missing | ~np.isnan(columns[name].numbers(","))).all()
    ]
    if not names:
        return None
    record = columns.session_numbers(protocol.session)
    for name in columns.spare(protocol, f"{headings.SESSION}|{headings.DATE}"):
        if not (columns.is_per_trial(name) or re.fullmatch(headings.VISIT, name_key(name))):
            record = _split_by(record, value_numbers(columns[name]))
    for name in names:
        steps = pd.Series(columns[name].numbers(",")).groupby(record).diff().dropna()
        counts_each = steps.ne(0).all() and not columns[name].missing.any()
        if steps.ne(0).any() and (name in usual or counts_each):
            return name
    return None


def _forced(columns: TableColumns, protocol: Protocol) -> YesNoCoding | None:
    def flags(pattern: str) -> list[str]:
        """Not those that count trials."""
        return [n for n in columns.spare(protocol, pattern) if not columns[n].matches([">2"]).any()]

    if names := flags(headings.FORCED):
        return YesNoCoding(column=names[0]) if len(names) == 1 else YesNoCoding(yes=tuple(names))
    for name in flags(headings.FREE):
        return YesNoCoding(column=name, yes=(*NO, "forced"), no=(*YES, "free"))
    for name in columns.spare(protocol, headings.TRIAL_TYPE):
        cells = {text: name_key(text) for text in columns[name].levels.to_pylist()}
        has_free = any(re.match("free|choice", key) for key in cells.values())
        pattern = (
            f"{headings.FORCED_CELL}|{headings.OPPOSITE_OF_FREE}"
            if has_free
            else headings.FORCED_CELL
        )
        if forced := [text for text, key in cells.items() if re.fullmatch(pattern, key)]:
            return YesNoCoding(column=name, yes=tuple(forced))
    return None


def _without_false_keys(columns: TableColumns, protocol: Protocol) -> Protocol:
    """A start time may be each trial's own, and a plain table's `phase` may name parts of one."""
    if columns.is_per_trial(protocol.session.time):
        protocol = _with_session(protocol, time=None)
    phase = plain_columns(columns.table.names).get("phase") if protocol.name == PLAIN else None
    if phase is None:
        return protocol
    without = _with_session(protocol, keys=tuple(k for k in protocol.session.keys if k != phase))
    session, numbers = without.session, columns.trial_numbers(protocol.trials)
    if not (session.date or (session.keys and numbers)):
        return protocol
    record, phases = columns.session_numbers(session), value_numbers(columns[phase])
    order = np.lexsort((phases, *numbers, record))
    changes = (np.diff(phases[order]) != 0) & (np.diff(record[order]) == 0)
    if numbers:
        step = np.diff(numbers[-1][order])
        changes = changes & (step == 1) & ~(changes & (step == 0)).any()
    return without if changes.any() else protocol


def _with_session_columns(columns: TableColumns, protocol: Protocol) -> tuple[Protocol, Indices]:
    """Add the columns that tell sessions apart, unless a lab's protocol has said which do."""
    session = protocol.session
    has_keys = session.names_sessions
    names = []
    if is_built_in(protocol) or not has_keys:
        names = columns.spare(protocol, headings.DATE) + columns.spare(protocol, headings.SESSION)
    optional = columns.spare(protocol, "|".join(map(name_key, session.optional_keys)) or "-")
    record = columns.session_numbers(session)
    for name in dict.fromkeys([*names, *optional]):
        wider = _with_key(protocol, name)
        if wider.session.date != name and _describes_trials(columns, protocol, name, record):
            continue
        split = columns.session_numbers(wider.session)
        # With a file for each session nothing is split, but the column still orders them.
        names_them = is_built_in(protocol) and not has_keys and name in names
        if split.max() > record.max() or (names_them and not columns[name].missing.any()):
            protocol, record, has_keys = wider, split, True
    return protocol, record


def _describes_trials(
    columns: TableColumns, protocol: Protocol, name: str, record: Indices
) -> bool:
    """Whether a column that is headed like a session's changes too often to be one."""
    if columns.is_per_trial(name):
        return True
    if not re.fullmatch(headings.VISIT, name_key(name)) or columns.repeats_trials(
        protocol.trials, record
    ):
        return False
    changes = bool(columns.changes(name, record).any())
    return changes and not _comes_in_runs(columns, protocol.trials, name, record)


def _with_restarts(
    columns: TableColumns, protocol: Protocol, record: Indices
) -> tuple[Protocol, Indices]:
    """Where trial numbers start again, use the column that says what they start again for."""
    keys = protocol.trials
    parts = columns.spare(protocol, headings.PART) if is_built_in(protocol) else []
    # A plain table's `block` could equally be a session, but a lab's protocol says that it is not.
    has_blocks = keys.block is not None and not is_built_in(protocol) and len(keys.trial) == 1
    if not ((parts or has_blocks) and columns.repeats_trials(keys, record)):
        return protocol, record
    if has_blocks:
        return _with_trials(protocol, trial=(keys.block, *keys.trial)), record
    for name in parts:
        wider = _with_key(protocol, name)
        split = columns.session_numbers(wider.session)
        if not columns.repeats_trials(keys, split):
            return wider, split
    return protocol, record


def _in_order(
    columns: TableColumns, protocol: Protocol, record: Indices
) -> tuple[Protocol, Indices, Indices]:
    """Sort the rows by session, and by time if they carry one. Trial numbers sort them later."""
    keys, session = protocol.trials, protocol.session
    is_stamped = columns.is_per_trial(session.date)
    is_numbered = keys.trial and not (keys.correction or keys.sort_by)
    if is_numbered and (session.date or session.keys):
        numbers = columns.trial_numbers(keys) if is_stamped else []
        return protocol, record, np.lexsort((*numbers[::-1], record))
    stated = keys.sort_by or (session.date if is_stamped else None)
    for name in [stated] if stated else likeliest_first(columns.spare(protocol, CLOCK_HEADINGS)):
        clock = read_clock(columns[name], name, protocol.date_order, is_stated=bool(stated))
        if clock is None and stated and not is_stamped:
            detail = f"{name!r} does not hold times, so it cannot be `sort_by`. Correct the cells."
            columns.fail(record, first_rows(record), detail)
        if clock is None or (is_numbered and not stated and clock.kind != "dated"):
            continue
        if not (stated or session.date or session.keys) and clock.spans_days(record):
            protocol = _with_session(protocol, date=name)
            record = columns.session_numbers(protocol.session)
        order, unclear = clock_order(clock, record)
        if order is None and not unclear.any():
            continue
        if not keys.trial:
            columns.fail(
                record,
                unclear,
                f"{name!r} is empty or runs backwards here, so the order of the trials is unclear. "
                "If a new session starts, add a `session` column. If the rows were sorted, add a "
                f"`trial` column, or name the time as `sort_by` in a protocol. {_IGNORE}",
            )
        if order is not None:
            return _with_trials(protocol, sort_by=name), record, order
        break
    return protocol, record, np.argsort(record, kind="stable")


def _numbers_in_time(
    columns: TableColumns, protocol: Protocol, record: Indices
) -> tuple[Indices, bool]:
    """A new number for each session, and whether those numbers follow the order of time.

    Sessions that have only names, such as "training", go by their place in the file. That place
    says nothing once the rows have been sorted, unless a count or a clock runs through them all.
    """
    session, keys, number = protocol.session, protocol.trials, np.arange(record.max() + 1)
    labels = [columns[name] for name in (session.timepoint, *session.keys) if name is not None]
    if session.date or not any(np.isnan(each.numbers(",")).any() for each in labels):
        return number, True
    counts = columns.trial_numbers(keys) if len(keys.trial) == 1 else []
    for name in [keys.sort_by] if keys.sort_by else columns.spare(protocol, "timestamps?"):
        clock = read_clock(columns[name], name, protocol.date_order, is_stated=False)
        if clock and (clock.kind == "dated" or not counts):
            counts.insert(0, clock.times)
    animal = value_numbers(columns[session.animal]) if session.animal else np.zeros_like(record)
    for count in counts:
        rows = pd.DataFrame({"animal": animal, "first": count, "last": count})
        spans = rows.groupby(record).agg({"animal": "first", "first": "min", "last": "max"})
        spans = spans.sort_values(["animal", "first"])
        if not (spans["first"] <= spans.groupby("animal")["last"].shift()).any():
            number[spans.index] = spans.index[np.lexsort((spans.index, spans["animal"]))]
            return number, True
    runs_backwards = [(pd.Series(count).groupby(record).diff() < 0).any() for count in counts]
    return number, not any(runs_backwards)


def _refuse_joined_sessions(columns: TableColumns, protocol: Protocol, record: Indices) -> None:
    """Fail the sessions within which an unused column says that another begins."""
    names = columns.spare(protocol, f"{headings.SESSION}|{headings.DATE}|{headings.ANIMAL}")
    names += [
        name
        for name in _suspect_columns(columns, protocol)
        if _comes_in_runs(columns, protocol.trials, name, record)
    ]
    for name in names:
        if not _describes_trials(columns, protocol, name, record):
            columns.fail(
                record,
                columns.changes(name, record),
                f"{name!r} changes within what would be one session. If it tells sessions apart, "
                "add a `session` column, or add it to `keys` in a protocol's [session] (or name it "
                f"as `animal`). {_IGNORE}",
                "protocol_misfit",
            )


def _suspect_columns(columns: TableColumns, protocol: Protocol) -> list[str]:
    """The unused columns that could tell sessions apart. The less else does, the more they are."""
    table, is_numbered = columns.table, bool(protocol.trials.trial)
    patterns = [] if is_numbered else [headings.CONSTANT]
    if not protocol.session.names_sessions:
        patterns += (
            [headings.SESSION_LIKE]
            if is_numbered
            else [headings.SESSION_LIKE, headings.SESSION_OR_PART]
        )
        cells = zip(table.names, table.sheet.row(table.rows[0]), strict=False)
        patterns += [name_key(name) for name, cell in cells if re.match(headings.DATE_CELL, cell)]
    return columns.spare(protocol, "|".join(patterns)) if patterns else []


def _comes_in_runs(columns: TableColumns, keys: TrialKeys, name: str, record: Indices) -> bool:
    """Whether each value has one long run of trials in its session, and never comes back."""
    order = np.lexsort((*columns.trial_numbers(keys)[::-1], record))
    groups = _split_by(record, value_numbers(columns[name]))[order]
    count = groups.max() + 1
    return bool(first_rows(groups).sum() == count and len(groups) >= _MIN_RUN_ROWS * count)
