"""What every reader hands to a protocol: sessions, and rows whose cells are found by name."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from behaviour.protocols.schema import Code, Name, Protocol
from behaviour.readers.dates import DateOrder
from behaviour.readers.grid import EMPTY, Grid, Indices, Mask
from behaviour.readers.values import find_name, is_missing, listing, parse_numbers, suggestion

Floats = NDArray[np.float64]

_COMPARISON = re.compile(r"(>=|<=|>|<) *(-?\d+(?:\.\d+)?)")
_COMPARE = {">": np.greater, "<": np.less, ">=": np.greater_equal, "<=": np.less_equal}


def matches_pattern(text: str, pattern: str) -> bool:
    """Whole-text match, blind to case and spacing, in which * stands for anything."""
    text, pattern = (" ".join(part.casefold().split()) for part in (text, pattern))
    return fnmatchcase(text, re.sub(r"([\[?])", r"[\1]", pattern))


@dataclass(frozen=True)
class Column:
    """Text cells as their distinct `levels` and an index into them, so each is decoded once."""

    levels: pa.Array
    index: Indices

    @classmethod
    def of(cls, cells: pa.Array | Sequence[str] | NDArray[np.number]) -> "Column":
        if not isinstance(cells, pa.Array):
            numeric = isinstance(cells, np.ndarray)
            cells = pa.array(cells, None if numeric else pa.large_string(), from_pandas=numeric)
        encoded = cells.dictionary_encode(null_encoding="encode")
        levels = encoded.dictionary.cast(pa.large_string()).fill_null(EMPTY)
        return cls(levels, encoded.indices.to_numpy().astype(np.int64))

    def take(self, rows: Indices | Mask) -> "Column":
        return Column(self.levels, self.index[rows])

    def pick(self, rows: Indices) -> "Column":
        """Like `take`, with an empty cell wherever a row is -1."""
        levels = pa.concat_arrays([self.levels, pa.array([""], self.levels.type)])
        return Column(levels, np.append(self.index, len(self.levels))[rows])

    def text(self, row: int) -> str:
        return self.levels[self.index[row]].as_py()

    def texts(self) -> list[str]:
        return self.levels.take(self.index).to_pylist()

    @cached_property
    def missing(self) -> Mask:
        return is_missing(self.levels)[self.index]

    @cached_property
    def _as_codes(self) -> Floats:
        return parse_numbers(self.levels, ",")

    def numbers(self, decimal: str | None) -> Floats:
        return parse_numbers(self.levels, decimal)[self.index]

    def is_set(self) -> Mask:
        """Neither empty nor zero."""
        return ~self.missing & (self._as_codes != 0)[self.index]

    def matches(self, codes: Sequence[Code]) -> Mask:
        """Numbers match by value; text by `matches_pattern`; "" an empty cell; ">0" compares."""
        found = np.zeros(len(self.levels), bool)
        words = []
        for code in codes:
            if not isinstance(code, str):
                found |= self._as_codes == code
            elif comparison := _COMPARISON.fullmatch(code):
                found |= _COMPARE[comparison[1]](self._as_codes, float(comparison[2]))
            elif code in ("", "*"):
                found |= is_missing(self.levels) == (code == "")
            elif "*" in code:
                found |= np.array([matches_pattern(v, code) for v in self.levels.to_pylist()], bool)
            else:
                words.append(code.strip().lower())
        if words:
            wanted = pa.array(words, self.levels.type)
            found |= np.asarray(pc.is_in(pc.utf8_lower(self.levels), wanted))
        return found[self.index]


@dataclass
class Cells(ABC):
    """The rows of some sessions of a file. A fault fails its own session and no other.

    `record` gives each row's session, in rising order, and `line` its place in the file.
    Subclasses say how a name finds a column.
    """

    record: Indices
    line: Indices
    headers: Sequence[Mapping[str, str]]
    problems: dict[int, str] = field(default_factory=dict, kw_only=True)
    decimal: str | None = field(default=None, kw_only=True)

    tick_s = 1.0  # the unit of times, where a protocol states none
    zero_is_a_time = False  # most systems write 0 for a step that never happened

    @abstractmethod
    def column(self, name: Name) -> Column: ...

    def times(self, name: Name) -> Floats:
        return self.numbers(name)

    def numbers(self, name: Name) -> Floats:
        column = self.column(name)
        numbers = column.numbers(self.decimal)
        self.fail(
            np.isnan(numbers) & ~column.missing,
            lambda row: (
                f"{name!r} is {column.text(row)!r}, which is not a number. Correct the cell."
            ),
        )
        return numbers

    def session_values(self, name: Name, records: Indices) -> list[str]:
        """One value for each session: a field of its header."""
        values = []
        for record in records:
            header = self.headers[record]
            key = find_name(header, str(name))
            if key is None:
                self.problems.setdefault(record, absent("field", name, list(header)))
            values.append("" if key is None else header[key])
        return values

    def header_column(self, name: Name, known: Sequence[str]) -> Column:
        """A header field repeated on every row: the last resort of `column`."""
        records, index = np.unique(self.record, return_inverse=True)
        for record in records:
            if find_name(self.headers[record], str(name)) is None:
                self.problems.setdefault(record, absent("column", name, known))
        return Column.of(self.session_values(name, records)).take(index)

    def fail(self, rows: Mask, explain: Callable[[int], str]) -> None:
        """Fail each session that has one of these rows, for the first of them."""
        if not len(at := np.flatnonzero(rows)):
            return
        for record, first in zip(*np.unique(self.record[at], return_index=True), strict=True):
            if record not in self.problems:
                line = self.line[at[first]]
                self.problems[record] = (f"line {line}: " if line else "") + explain(at[first])

    def keep(self, rows: Indices | Mask) -> "Cells":
        """Some of the rows, or the rows in another order."""
        return _Selection(self, rows)


class _Selection(Cells):
    def __init__(self, whole: Cells, rows: Indices | Mask) -> None:
        super().__init__(whole.record[rows], whole.line[rows], whole.headers)
        self.problems, self.decimal = whole.problems, whole.decimal
        self.tick_s, self.zero_is_a_time = whole.tick_s, whole.zero_is_a_time
        self._whole, self._rows = whole, rows

    def column(self, name: Name) -> Column:
        return self._whole.column(name).take(self._rows)

    def times(self, name: Name) -> Floats:
        return self._whole.times(name)[self._rows] if self.zero_is_a_time else self.numbers(name)


@dataclass
class GridCells(Cells):
    """Rows of a grid, in sessions that may each have their own column names."""

    grid: Grid
    rows: Indices
    names: Sequence[tuple[str, ...]]
    _found: dict[Name, Column] = field(default_factory=dict, init=False)

    def column(self, name: Name) -> Column:
        if name not in self._found:
            self._found[name] = self._look_up(name)
        return self._found[name]

    def _look_up(self, name: Name) -> Column:
        records = self.record[first_rows(self.record)]
        layouts = {self.names[record] for record in records}
        places = {layout: position_of(name, layout) for layout in layouts}
        if places and max(places.values()) < 0:
            return self.header_column(name, self.names[records[0]])
        position = np.full(len(self.names), -1)
        position[records] = [places[self.names[record]] for record in records]
        for record in records[position[records] < 0]:
            self.problems.setdefault(record, absent("column", name, self.names[record]))
        return Column.of(self.grid.column(position[self.record], self.rows))


@dataclass
class Contents:
    """The sessions of one file, as far as they can be known without a protocol.

    The lists have an item per session. `cells(protocol, records)` gives the rows of some
    sessions, one per trial.
    """

    format: str
    animals: list[str]
    started: list[str]
    programs: list[tuple[str, ...]]  # every name that the session's program goes by
    sizes: list[int]
    headers: Sequence[Mapping[str, str]]
    cells: Callable[[Protocol, Indices], Cells]
    columns: Callable[[int], dict[str, Column]]  # a session's columns, arrays or events, to show
    problems: dict[int, str] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)  # worth telling, but no fault yet
    date_order: DateOrder | None = None  # if the format fixes it
    protocol: str | None = None  # the shipped one that reads it, if the format fixes the task


def position_of(name: Name, names: Sequence[str]) -> int:
    """Where a column is, from 0, or -1. A number is a position from 1, unless it is a heading."""
    if (found := find_name(names, str(name))) is not None:
        return names.index(found)
    return int(name) - 1 if str(name).isdecimal() and int(name) <= len(names) else -1


def absent(kind: str, name: Name, known: Sequence[str]) -> str:
    hint = suggestion(str(name), known) or f" It has {listing(known) or 'none'}."
    return f"the protocol names the {kind} {name!r}, which this session lacks.{hint}"


def first_rows(record: Indices) -> Mask:
    """True on the first row of each session."""
    return np.diff(record, prepend=-1) != 0
