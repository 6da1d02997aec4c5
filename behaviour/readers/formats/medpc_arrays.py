"""The ways in which MED-PC programs store trials or events in their arrays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from behaviour.errors import InputError, file_error
from behaviour.protocols.schema import MedPCKeys, Name, Protocol
from behaviour.readers.coding import is_yes
from behaviour.readers.events import EventRows, EventStream
from behaviour.readers.rows import (
    Findings,
    RawRows,
    TextColumn,
    absent,
    last_rows,
    session_count,
    session_start,
)
from behaviour.readers.sheet import Floats, Indices, Mask
from behaviour.reasons import reason_of
from behaviour.tasks.registry import get_task

Arrays = Mapping[str, Floats]

_ELEMENT = re.compile(r"([A-Z])\((\d+)\)")
_CHECK = "Check the protocol's [medpc]."
# If more of the recorded choices than this have no time, a missing time says nothing.
_MAX_UNTIMED_SHARE = 0.1


@dataclass
class _ArrayRows(RawRows):
    values: dict[str, Floats]
    arrays: Sequence[Arrays]
    layout: MedPCKeys

    def column(self, name: Name) -> TextColumn:
        if name in self.values:
            return TextColumn.of(self.values[str(name)])
        return self.header_column(name, list(self.values))

    def session_values(self, name: Name, records: Indices) -> list[str]:
        """A header field or scalar, an element such as "B(3)", or the sum of an array."""
        texts = []
        for record in records:
            values = _variable(self.arrays[record], str(name))
            if values is None:
                texts += super().session_values(name, np.array([record]))
            else:
                texts.append(f"{values.sum():.15g}")
        return texts

    def unused_columns(self, named: Sequence[Name]) -> list[str]:
        layout = self.layout
        used = [*named, layout.array, *layout.arrays.values(), *layout.blocks, *layout.length]
        letters = {str(name).partition("(")[0] for name in used}
        return [
            f"array {letter}"
            for record in np.unique(self.record)
            for letter, values in self.arrays[record].items()
            if letter not in letters and values.any()
        ]

    def all_zero(self, names: Sequence[Name]) -> Mask:
        """The rows on which the program wrote nothing in any of these columns."""
        written = [self.values[str(name)] != 0 for name in names if name in self.values]
        return ~np.logical_or.reduce([np.zeros(len(self.record), bool), *written])


def rows_of_arrays(
    headers: Sequence[Mapping[str, str]],
    arrays: Sequence[Arrays],
    protocol: Protocol,
    records: Indices,
) -> RawRows:
    """A row for each trial of some sessions, by the protocol's [medpc] and [events]."""
    layout = protocol.medpc
    assert layout is not None  # the format's `needs` says so
    fields, findings, tables = layout.columns(), Findings(), []
    for record in records:
        try:
            tables.append(_rows(protocol, headers[record], arrays[record], findings, record))
        except InputError as error:
            findings.problems[int(record)] = reason_of(error)
            tables.append(np.zeros((0, len(fields))))
    table, record = np.concatenate(tables), np.repeat(records, list(map(len, tables)))
    values = dict(zip(fields, table.T, strict=True))
    raw = _ArrayRows(
        *(record, np.zeros_like(record), headers, values, arrays, layout),
        findings=findings,
        tick_s=layout.tick_s,
    )
    if protocol.events is None:
        return _without_unfinished_trials(raw, protocol) if _has_trial_rows(protocol) else raw
    codes = raw.column("code")
    stream = EventStream(
        events=raw,
        seconds=values["time"] * layout.tick_s,
        happened=lambda code: codes.matches([code]),
        detail=lambda name, rows: raw.column(name).take(rows),
        unused_columns=raw.unused_columns,
    )
    return EventRows(stream, protocol.events)


def _has_trial_rows(protocol: Protocol) -> bool:
    """Whether a row is filled in as its trial goes on, so that the last can be half written."""
    encoding = protocol.medpc and protocol.medpc.encoding
    return protocol.events is None and encoding in ("parallel", "records")


def _without_unfinished_trials(raw: _ArrayRows, protocol: Protocol) -> RawRows:
    """Arrays start as zeros, so a trial with no response reads as whichever choice is coded 0."""
    keys, record = protocol.trials, raw.record
    is_trial = ~is_yes(raw, keys.omitted, "omitted") & ~is_yes(raw, keys.skip, "skip")
    no_outcome = is_trial & raw.all_zero(keys.outcome_columns())
    is_last = last_rows(record)
    if keys.response_time:
        untimed = raw.all_zero(keys.response_time.response_columns())
        answered = is_trial & ~no_outcome
        allowed = _MAX_UNTIMED_SHARE * session_count(answered, record)
        unanswered = no_outcome & untimed & (session_count(answered & untimed, record) <= allowed)
        if keys.response_time.end and not get_task(protocol.task).watched:
            _refuse_unanswered(raw, unanswered & ~is_last, keys.response_time.end[0])
    else:
        unanswered = no_outcome & is_last
        for row in np.flatnonzero(unanswered):
            trials = int(np.count_nonzero(record == record[row]))
            unanswered[row] = _only_the_start_is_timed(raw.arrays[record[row]], raw.layout, trials)
    cut_off = is_last & (unanswered | np.isin(record, list(raw.findings.cut_off)))
    raw.findings.note_cut_off(record[cut_off])
    if keys.correct_side:
        raw.findings.cut_off_rows = raw.keep(cut_off & ~raw.all_zero(keys.correct_side.columns()))
    return raw.keep(~cut_off)


def _refuse_unanswered(raw: RawRows, rows: Mask, time_column: Name) -> None:
    start = session_start(raw.record)
    raw.fail(
        rows,
        lambda row: (
            f"trial {row - start[row] + 1} has no time of response and only zeros for its outcome. "
            "Check `first_index`. If it is an omission, say so in the protocol: "
            f'omitted = {{ column = "{time_column}", yes = 0 }}.'
        ),
        "protocol_misfit",
    )


def _only_the_start_is_timed(arrays: Arrays, layout: MedPCKeys, trials: int) -> bool:
    """Of the arrays that time each trial, whether just one has a time for the last trial."""
    columns = [values[layout.first_index :] for values in arrays.values()]
    last_times = [
        values[trials - 1]
        for values in columns
        if 3 < trials <= len(values)
        and not values[trials:].any()
        and _is_clock(values[: trials - 1])
    ]
    return layout.encoding == "parallel" and len(last_times) > sum(map(bool, last_times)) == 1


def _is_clock(values: Floats) -> bool:
    """Always rising, and not just by one as a count of trials does."""
    steps = np.diff(values)
    return bool((steps > 0).all() and (steps != 1).any())


def _variable(arrays: Arrays, name: str) -> Floats | None:
    element = _ELEMENT.fullmatch(name)
    if element and int(element[2]) < len(arrays.get(element[1], ())):
        return arrays[element[1]][int(element[2]) :][:1]
    return arrays.get(name)


def _array(arrays: Arrays, name: str | None, layout: MedPCKeys) -> Floats:
    if name is None or name not in arrays:
        raise file_error("missing_column", absent("array", str(name), list(arrays)))
    return arrays[name][layout.first_index :]


def _lengths(layout: MedPCKeys, header: Mapping[str, str], arrays: Arrays) -> list[Floats]:
    """Each variable that `length` names, as an array of counts."""
    lengths = []
    for name in layout.length:
        values = _variable(arrays, name)
        if values is None and name not in header:
            known = [*(key for key in header if len(key) == 1), *arrays]
            raise file_error("missing_column", absent("variable", name, known))
        values = TextColumn.of([header[name]]).numbers(",") if values is None else values
        if not (np.isfinite(values) & (values >= 0) & (values == np.rint(values))).all():
            raise _misfit(f"{name} is not a count, so it cannot be the `length`.")
        lengths.append(values)
    return lengths


def _cut(values: Floats, length: float, name: str | None) -> Floats:
    """The part in use. What follows it must be padding, or the length is not this array's."""
    used = int(np.flatnonzero(values).max(initial=-1)) + 1
    if not used <= length <= len(values):
        raise _misfit(
            f"`length` gives {length:g} values, but array {name} has {len(values)}, of which the "
            f"last that is not zero is number {used}. The file may be cut short."
        )
    return values[: int(length)]


def _misfit(fault: str) -> InputError:
    return file_error("protocol_misfit", f"{fault} {_CHECK}")


def _rows(
    protocol: Protocol, header: Mapping[str, str], arrays: Arrays, findings: Findings, record: int
) -> Floats:
    """One session as (rows, `protocol.medpc.columns()`), without its padding."""
    layout = protocol.medpc
    assert layout is not None
    lengths = _lengths(layout, header, arrays)
    if layout.encoding == "blocks":
        return _blocks(layout, arrays, lengths)
    names = list(layout.arrays.values()) if layout.encoding == "parallel" else [layout.array]
    columns = [_array(arrays, name, layout) for name in names]
    width = len(layout.fields) if layout.encoding == "records" else 1
    if lengths:
        length = int(sum(values.sum() for values in lengths)) + layout.length_offset
        if _next_is_unfinished(protocol, columns, length, width):
            findings.cut_off.add(int(record))
            columns = [np.pad(values, (0, width)) for values in columns]
            length += width
        columns = [_cut(values, length, name) for values, name in zip(columns, names, strict=True)]
    shortest = min(map(len, columns)) // width * width
    if any(values[shortest:].any() for values in columns):
        sizes = ", ".join(f"{n} has {len(v)}" for n, v in zip(names, columns, strict=True))
        raise _misfit(f"the values do not make whole rows ({sizes}).")
    table = np.column_stack([values[:shortest].reshape(-1, width) for values in columns])
    if not lengths:
        table = _without_padding(table, layout)
    return _unpack(table[:, 0], layout) if layout.encoding in ("time.code", "code+time") else table


def _next_is_unfinished(protocol: Protocol, columns: list[Floats], length: int, width: int) -> bool:
    """Whether the row after `length` is a trial that was begun, and has no response or outcome."""
    if not (protocol.medpc and _has_trial_rows(protocol) and 0 <= length <= min(map(len, columns))):
        return False
    if any(values[length + width :].any() for values in columns):
        return False
    row = [np.append(v[length : length + width], np.zeros(width))[:width] for v in columns]
    fields = protocol.medpc.columns()
    written = {name for name, value in zip(fields, np.concatenate(row), strict=True) if value}
    keys = protocol.trials
    timed = keys.response_time.response_columns() if keys.response_time else ()
    return bool(written) and written.isdisjoint([*keys.outcome_columns(), *timed])


def _without_padding(table: Floats, layout: MedPCKeys) -> Floats:
    """A clock never returns to zero. Without one, a last row of zeros could be a real trial."""
    used = np.flatnonzero(table.any(axis=1)).max(initial=-1) + 1
    if used < len(table) and "time" not in layout.columns():
        raise file_error(
            "protocol_misfit",
            f"the last {len(table) - used} rows are zeros, which could be trials or padding. "
            "Name the variable that counts the trials as `length` in the protocol's [medpc].",
        )
    return table[:used]


def _unpack(values: Floats, layout: MedPCKeys) -> Floats:
    """Time and code from one number, by whole-number arithmetic so that no digit is lost."""
    if layout.encoding == "code+time":
        code, time = np.divmod(np.rint(values * 1000), layout.code_factor * 1000)
        return np.column_stack([time / 1000, code])
    scaled = values * 10 ** (layout.time_digits + layout.code_digits)
    if (stray := np.abs(scaled - np.rint(scaled)) > 1e-4 + 1e-15 * np.abs(scaled)).any():
        raise _misfit(
            f"{values[stray][0]:.15g} has more decimals than `time_digits` and `code_digits` "
            "account for."
        )
    time, code = np.divmod(np.rint(scaled), 10**layout.code_digits)
    return np.column_stack([time / 10**layout.time_digits, code])


def _blocks(layout: MedPCKeys, arrays: Arrays, lengths: list[Floats]) -> Floats:
    """An array for each block, whose length is the sum of the `length` arrays at its index."""
    counts = np.zeros(max(len(layout.blocks), *map(len, lengths)))
    for values in lengths:
        counts[: len(values)] += values
    if counts[len(layout.blocks) :].any():
        raise _misfit("the session has more blocks than `blocks` names arrays.")
    parts = [
        _cut(_array(arrays, name, layout), count, name) if count else np.zeros(0)
        for name, count in zip(layout.blocks, counts, strict=False)
    ]
    number = np.repeat(np.arange(1.0, len(parts) + 1), list(map(len, parts)))
    return np.column_stack([np.concatenate(parts), number])
