"""The ways in which MED-PC programs store trials or events in their arrays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from behaviour.errors import InputError
from behaviour.protocols.schema import MedPC, Name, Protocol
from behaviour.readers.cells import Cells, Column, Floats, absent
from behaviour.readers.events import EventCells, Stream
from behaviour.readers.grid import Indices

Arrays = Mapping[str, Floats]

_ELEMENT = re.compile(r"([A-Z])\((\d+)\)")
_CHECK = "Check the protocol's [medpc]."


@dataclass
class _ArrayCells(Cells):
    values: dict[str, Floats]
    arrays: Sequence[Arrays]

    def column(self, name: Name) -> Column:
        if name in self.values:
            return Column.of(self.values[str(name)])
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


def medpc_cells(
    headers: Sequence[Mapping[str, str]],
    arrays: Sequence[Arrays],
    protocol: Protocol,
    records: Indices,
) -> Cells:
    layout = protocol.medpc
    assert layout is not None  # the schema requires it of this format
    fields, problems, tables = layout.columns(), {}, []
    for record in records:
        try:
            tables.append(_rows(layout, headers[record], arrays[record]))
        except InputError as error:
            problems[record] = str(error)
            tables.append(np.zeros((0, len(fields))))
    table, record = np.concatenate(tables), np.repeat(records, list(map(len, tables)))
    values = dict(zip(fields, table.T, strict=True))
    cells = _ArrayCells(record, np.zeros_like(record), headers, values, arrays, problems=problems)
    cells.tick_s = layout.tick_s
    if protocol.events is None:
        return cells
    codes = cells.column("code")
    stream = Stream(
        events=cells,
        seconds=values["time"] * layout.tick_s,
        happened=lambda code: codes.matches([code]),
        detail=lambda name, rows: cells.column(name).take(rows),
    )
    return EventCells(stream, protocol.events)


def _variable(arrays: Arrays, name: str) -> Floats | None:
    element = _ELEMENT.fullmatch(name)
    if element and int(element[2]) < len(arrays.get(element[1], ())):
        return arrays[element[1]][int(element[2]) :][:1]
    return arrays.get(name)


def _array(arrays: Arrays, name: str | None, layout: MedPC) -> Floats:
    if name is None or name not in arrays:
        raise InputError(absent("array", str(name), list(arrays)))
    return arrays[name][layout.first_index :]


def _lengths(layout: MedPC, header: Mapping[str, str], arrays: Arrays) -> list[Floats]:
    """Each variable that `length` names, as an array of counts."""
    lengths = []
    for name in layout.length:
        values = _variable(arrays, name)
        if values is None and name not in header:
            raise InputError(
                absent("variable", name, [*(k for k in header if len(k) == 1), *arrays])
            )
        values = Column.of([header[name]]).numbers(",") if values is None else values
        if not (np.isfinite(values) & (values >= 0) & (values == np.rint(values))).all():
            raise InputError(f"{name} is not a count, so it cannot be the `length`. {_CHECK}")
        lengths.append(values)
    return lengths


def _cut(values: Floats, length: float, name: str | None) -> Floats:
    """The part in use. What follows it must be padding, or the length is not this array's."""
    used = int(np.flatnonzero(values).max(initial=-1)) + 1
    if not used <= length <= len(values):
        raise InputError(
            f"`length` gives {length:g} values, but array {name} has {len(values)}, of which the "
            f"last that is not zero is number {used}. {_CHECK} The file may also be cut short."
        )
    return values[: int(length)]


def _rows(layout: MedPC, header: Mapping[str, str], arrays: Arrays) -> Floats:
    """One session as (rows, `layout.columns()`), without its padding."""
    lengths = _lengths(layout, header, arrays)
    if layout.encoding == "blocks":
        return _blocks(layout, arrays, lengths)
    names = list(layout.arrays.values()) if layout.encoding == "parallel" else [layout.array]
    columns = [_array(arrays, name, layout) for name in names]
    if lengths:
        length = sum(values.sum() for values in lengths) + layout.length_offset
        columns = [_cut(values, length, name) for values, name in zip(columns, names, strict=True)]
    width = len(layout.fields) if layout.encoding == "records" else 1
    shortest = min(map(len, columns)) // width * width
    if any(values[shortest:].any() for values in columns):
        sizes = ", ".join(f"{n} has {len(v)}" for n, v in zip(names, columns, strict=True))
        raise InputError(f"the values do not make whole rows ({sizes}). {_CHECK}")
    table = np.column_stack([values[:shortest].reshape(-1, width) for values in columns])
    if not lengths:
        table = _without_padding(table, layout)
    return _unpack(table[:, 0], layout) if layout.encoding in ("time.code", "code+time") else table


def _without_padding(table: Floats, layout: MedPC) -> Floats:
    """A clock never returns to zero. Without one, a last row of zeros could be a real trial."""
    used = np.flatnonzero(table.any(axis=1)).max(initial=-1) + 1
    if used < len(table) and "time" not in layout.columns():
        raise InputError(
            f"the last {len(table) - used} rows are zeros, which could be trials or padding. "
            "Name the variable that counts the trials as `length` in the protocol's [medpc]."
        )
    return table[:used]


def _unpack(values: Floats, layout: MedPC) -> Floats:
    """Time and code from one number, by whole-number arithmetic so that no digit is lost."""
    if layout.encoding == "code+time":
        code, time = np.divmod(np.rint(values * 1000), layout.code_factor * 1000)
        return np.column_stack([time / 1000, code])
    scaled = values * 10 ** (layout.time_digits + layout.code_digits)
    if (stray := np.abs(scaled - np.rint(scaled)) > 1e-4 + 1e-15 * np.abs(scaled)).any():
        raise InputError(
            f"{values[stray][0]:.15g} has more decimals than `time_digits` and `code_digits` "
            f"account for. {_CHECK}"
        )
    time, code = np.divmod(np.rint(scaled), 10**layout.code_digits)
    return np.column_stack([time / 10**layout.time_digits, code])


def _blocks(layout: MedPC, arrays: Arrays, lengths: list[Floats]) -> Floats:
    """An array for each block, whose length is the sum of the `length` arrays at its index."""
    counts = np.zeros(max(len(layout.blocks), *map(len, lengths)))
    for values in lengths:
        counts[: len(values)] += values
    if counts[len(layout.blocks) :].any():
        raise InputError(f"the session has more blocks than `blocks` names arrays. {_CHECK}")
    parts = [
        _cut(_array(arrays, name, layout), count, name) if count else np.zeros(0)
        for name, count in zip(layout.blocks, counts, strict=False)
    ]
    number = np.repeat(np.arange(1.0, len(parts) + 1), list(map(len, parts)))
    return np.column_stack([np.concatenate(parts), number])
