"""A file's rows before a protocol gives them meaning, with their columns found by name."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from behaviour.names import find_name, listing, position_of, suggestion
from behaviour.protocols.schema import Code, Name
from behaviour.readers.sheet import EMPTY, Floats, Indices, Mask, Sheet
from behaviour.readers.values import is_missing, parse_numbers
from behaviour.reasons import Reason

_COMPARISON = re.compile(r"(>=|<=|>|<) *(-?\d+(?:\.\d+)?)")
_COMPARE = {">": np.greater, "<": np.less, ">=": np.greater_equal, "<=": np.less_equal}


def matches_pattern(text: str, pattern: str) -> bool:
    """Whole-text match, blind to case and spacing, in which * stands for anything."""
    text, pattern = (" ".join(part.casefold().split()) for part in (text, pattern))
    return fnmatchcase(text, re.sub(r"([\[?])", r"[\1]", pattern))


@dataclass(frozen=True)
class TextColumn:
    """Text cells as their distinct `levels` and an index into them, so each is decoded once."""

    levels: pa.Array
    index: Indices

    @classmethod
    def of(cls, cells: pa.Array | Sequence[str] | NDArray[np.number]) -> "TextColumn":
        if not isinstance(cells, pa.Array):
            numeric = isinstance(cells, np.ndarray)
            cells = pa.array(cells, None if numeric else pa.large_string(), from_pandas=numeric)
        encoded = cells.dictionary_encode(null_encoding="encode")
        levels = encoded.dictionary.cast(pa.large_string()).fill_null(EMPTY)
        return cls(levels, encoded.indices.to_numpy().astype(np.int64))

    def take(self, rows: Indices | Mask) -> "TextColumn":
        return TextColumn(self.levels, self.index[rows])

    def pick(self, rows: Indices) -> "TextColumn":
        """Like `take`, with an empty cell wherever a row is -1."""
        levels = pa.concat_arrays([self.levels, pa.array([""], self.levels.type)])
        return TextColumn(levels, np.append(self.index, len(self.levels))[rows])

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

    def is_positive(self) -> Mask | None:
        """None unless every cell is a number."""
        return None if np.isnan(self._as_codes).any() else (self._as_codes > 0)[self.index]

    def words(self) -> set[str]:
        """The distinct cells that have no digit and mark no missing value, in lower case."""
        levels = self.levels.filter(pc.match_substring_regex(self.levels, r"^\D+$"))
        return set(pc.utf8_lower(levels.filter(~is_missing(levels))).to_pylist())

    def fullmatches(self, pattern: str) -> Mask:
        return np.asarray(pc.match_substring_regex(self.levels, f"^(?:{pattern})$"))[self.index]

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
class Findings:
    """What was wrong with a file's sessions, and what was left out of them, by session number."""

    problems: dict[int, Reason] = field(default_factory=dict)
    notes: dict[str, Counter[int]] = field(default_factory=dict)
    cut_off: set[int] = field(default_factory=set)  # the sessions that ended during a trial
    # The rows of those trials, where they can say which side had become the better one.
    cut_off_rows: "RawRows | None" = None

    def fail(
        self, record: int, code: str, detail: str, line: int = 0, column: Name | None = None
    ) -> None:
        """Fail a session. Its first fault is the one that is reported."""
        reason = Reason(code, detail=detail, line=int(line) or None, column=column)
        self.problems.setdefault(int(record), reason)

    def lacks(self, record: int, kind: str, name: Name, known: Sequence[str]) -> None:
        """Fail a session that lacks a column, field or array that the protocol names."""
        self.fail(record, "missing_column", absent(kind, name, known), column=name)

    def note(self, records: Indices | Sequence[int], what: str) -> None:
        """Count something that was left out, once for each item of `records`."""
        if len(records):
            self.notes.setdefault(what, Counter()).update(map(int, records))

    def note_cut_off(self, records: Indices | Sequence[int]) -> None:
        self.cut_off.update(map(int, records))
        self.note(records, "Last trials that the end of the session cut off, which are left out")

    def add(self, other: "Findings") -> None:
        self.problems = other.problems | self.problems
        for what, counts in other.notes.items():
            self.notes.setdefault(what, Counter()).update(counts)

    def sentences(self) -> list[str]:
        """The notes on the sessions that did not fail."""
        totals = {
            what: sum(count for record, count in counts.items() if record not in self.problems)
            for what, counts in self.notes.items()
        }
        return [f"{what}: {total:,}." for what, total in totals.items() if total]


@dataclass
class RawRows(ABC):
    """The rows of some sessions of a file. A fault fails its own session and no other.

    `record` gives each row's session, in rising order, and `line` its place in the file, or 0.
    Subclasses say how a name finds a column.
    """

    record: Indices
    line: Indices
    headers: Sequence[Mapping[str, str]]
    findings: Findings = field(default_factory=Findings, kw_only=True)
    decimal: str | None = field(default=None, kw_only=True)
    # The unit of times, where a protocol states none.
    tick_s: float = field(default=1.0, kw_only=True)
    # The column in which the format itself numbers the trials.
    trial_column: Name | None = field(default=None, kw_only=True)

    zero_is_a_time = False  # most systems write 0 for a step that never happened

    @abstractmethod
    def column(self, name: Name) -> TextColumn: ...

    def unused_columns(self, named: Sequence[Name]) -> list[str]:
        """The columns that none of a protocol's names refers to."""
        return []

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
            column=name,
        )
        return numbers

    def session_values(self, name: Name, records: Indices) -> list[str]:
        """One value for each session: a field of its header."""
        values = []
        for record in records:
            header = self.headers[record]
            key = find_name(header, str(name))
            if key is None:
                self.findings.lacks(record, "field", name, list(header))
            values.append("" if key is None else header[key])
        return values

    def session_labels(self, name: Name, records: Indices) -> list[str]:
        """As `session_values`, for a column that names groups."""
        return self.session_values(name, records)

    def header_column(self, name: Name, known: Sequence[str]) -> TextColumn:
        """A header field repeated on every row: the last resort of `column`."""
        records, index = np.unique(self.record, return_inverse=True)
        for record in records:
            if find_name(self.headers[record], str(name)) is None:
                self.findings.lacks(record, "column", name, known)
        return TextColumn.of(self.session_values(name, records)).take(index)

    def fail(
        self,
        rows: Mask,
        detail: str | Callable[[int], str],
        code: str = "bad_value",
        column: Name | None = None,
    ) -> None:
        """Fail each session that has one of these rows. `detail` may be a function of the row."""
        if not len(at := np.flatnonzero(rows)):
            return
        for row in at[np.unique(self.record[at], return_index=True)[1]]:
            if self.record[row] not in self.findings.problems:
                text = detail if isinstance(detail, str) else detail(row)
                self.findings.fail(self.record[row], code, text, self.line[row], column)

    def keep(self, rows: Indices | Mask) -> "RawRows":
        """Some of the rows, or the rows in another order."""
        return _Selection(self, rows)


class _Selection(RawRows):
    def __init__(self, whole: RawRows, rows: Indices | Mask) -> None:
        super().__init__(whole.record[rows], whole.line[rows], whole.headers)
        self.findings, self.decimal, self.tick_s = whole.findings, whole.decimal, whole.tick_s
        self.zero_is_a_time, self.trial_column = whole.zero_is_a_time, whole.trial_column
        self._whole, self._rows = whole, rows

    def column(self, name: Name) -> TextColumn:
        return self._whole.column(name).take(self._rows)

    def session_values(self, name: Name, records: Indices) -> list[str]:
        return self._whole.session_values(name, records)

    def session_labels(self, name: Name, records: Indices) -> list[str]:
        return self._whole.session_labels(name, records)

    def unused_columns(self, named: Sequence[Name]) -> list[str]:
        return self._whole.unused_columns(named)

    def times(self, name: Name) -> Floats:
        return self._whole.times(name)[self._rows] if self.zero_is_a_time else self.numbers(name)


@dataclass
class SheetRows(RawRows):
    """Rows of a sheet. `names` has each session's column names, since they may differ."""

    sheet: Sheet
    rows: Indices
    names: Sequence[tuple[str, ...]]
    _found: dict[Name, TextColumn] = field(default_factory=dict, init=False)

    def column(self, name: Name) -> TextColumn:
        if name not in self._found:
            self._found[name] = self._look_up(name)
        return self._found[name]

    def _look_up(self, name: Name) -> TextColumn:
        records = self.record[first_rows(self.record)]
        layouts = {self.names[record] for record in records}
        places = {layout: position_of(name, layout) for layout in layouts}
        if places and max(places.values()) < 0:
            return self.header_column(name, self.names[records[0]])
        position = np.full(len(self.names), -1)
        position[records] = [places[self.names[record]] for record in records]
        for record in records[position[records] < 0]:
            self.findings.lacks(record, "column", name, self.names[record])
        return TextColumn.of(self.sheet.column(position[self.record], self.rows))

    def unused_columns(self, named: Sequence[Name]) -> list[str]:
        named = [*named, *filter(None, [self.trial_column])]
        unused = []
        for layout in dict.fromkeys(self.names[r] for r in self.record[first_rows(self.record)]):
            used = {position_of(name, layout) for name in named}
            for position, name in enumerate(layout):
                if position not in used and (name or self._holds_anything(position)):
                    unused.append(name or f"column {position + 1}")
        return unused

    def _holds_anything(self, position: int) -> bool:
        return bool(pc.any(pc.not_equal(self.sheet.column(position, self.rows), EMPTY)).as_py())


def absent(kind: str, name: Name, known: Sequence[str]) -> str:
    hint = suggestion(str(name), known) or f" It has {listing(known) or 'none'}."
    return f"the protocol names the {kind} {name!r}, which this session lacks.{hint}"


def first_rows(record: Indices) -> Mask:
    """True on the first row of each session."""
    return np.diff(record, prepend=-1) != 0


def last_rows(record: Indices) -> Mask:
    """True on the last row of each session."""
    return np.roll(first_rows(record), -1)


def session_start(record: Indices) -> Indices:
    """For each row, the first row of its session."""
    return np.maximum.accumulate(np.where(first_rows(record), np.arange(len(record)), 0))


def count_before(events: Mask, record: Indices) -> Indices:
    """For each row, how many `events` came earlier in the same session."""
    before: Indices = np.cumsum(events) - events
    return before - before[session_start(record)]


def session_count(events: Mask, record: Indices) -> Indices:
    """For each row, how many `events` its session has in all."""
    return np.bincount(record[events], minlength=record.max(initial=-1) + 1)[record]
