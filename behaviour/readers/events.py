"""Fold a stream of timed events into a row per trial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from behaviour.names import find_name
from behaviour.protocols.schema import EventKeys, Name
from behaviour.readers.rows import RawRows, TextColumn, first_rows
from behaviour.readers.sheet import Floats, Indices, Mask

_JITTER_S = 0.5  # events from different inputs can be logged slightly out of turn


@dataclass(frozen=True)
class EventStream:
    """Events in order. `happened` finds them by name; `detail` gives a named value of some."""

    events: RawRows
    seconds: Floats
    happened: Callable[[Name], Mask]
    detail: Callable[[str, Indices], TextColumn]
    settings: Mask | None = None  # events that only set a variable, and are not counted
    unused_columns: Callable[[Sequence[Name]], list[str]] = lambda _: []


class EventRows(RawRows):
    """A trial runs from a `start` event to the first `end` event, or else to the next start.

    The column "X" is how often the event X happened in the trial. "X: Y" is the value Y of the
    first such event. "X: Y at start" is that of the last one up to the trial's start, and
    "X: Y at A or B" that of the last one up to the trial's first A or B.
    """

    zero_is_a_time = True

    def __init__(self, stream: EventStream, bounds: EventKeys) -> None:
        events, self._stream = stream.events, stream
        opens = self._any_of(bounds.start)
        self._starts = np.flatnonzero(opens)
        super().__init__(events.record[opens], events.line[opens], events.headers)
        self.findings = events.findings
        rows = np.arange(len(opens))
        opened = np.maximum.accumulate(np.where(opens, rows, -1))
        closes = np.roll(self._any_of(bounds.end), 1) | first_rows(events.record)
        closed = np.maximum.accumulate(np.where(closes, rows, -1))
        self._trial = np.where(opened >= closed, np.cumsum(opens) - 1, -1)
        events.fail(
            (np.diff(stream.seconds, prepend=0) < -_JITTER_S) & ~first_rows(events.record),
            lambda row: (
                f"time runs backwards, from {stream.seconds[row - 1]:g} s to "
                f"{stream.seconds[row]:g} s. Check the protocol's layout, and that the events "
                "were not sorted or joined to another session's."
            ),
            "damaged",
        )

    def _happened(self, name: Name) -> Mask:
        found, settings = self._stream.happened(name), self._stream.settings
        return found if settings is None else found & ~settings

    def _any_of(self, names: Sequence[Name]) -> Mask:
        none = np.zeros(len(self._stream.seconds), bool)
        return np.logical_or.reduce([none, *map(self._happened, names)])

    def _first_in_trial(self, happened: Mask) -> Indices:
        rows = np.flatnonzero(happened & (self._trial >= 0))
        rows = rows[first_rows(self._trial[rows])]
        first = np.full(len(self.record), -1)
        first[self._trial[rows]] = rows
        return first

    def _last_up_to(self, happened: Mask, rows: Indices) -> Indices:
        record = self._stream.events.record
        last = np.maximum.accumulate(np.where(happened, np.arange(len(happened)), -1))[rows]
        return np.where((record[last] == record[rows]) & (rows >= 0), last, -1)

    def _split(self, name: Name) -> tuple[Name, str | None]:
        event, colon, detail = str(name).rpartition(": ")
        return (event, detail) if colon and not self._stream.happened(name).any() else (name, None)

    def _is_field(self, name: Name, records: Indices) -> bool:
        return any(find_name(self.headers[record], str(name)) for record in records[:1])

    def column(self, name: Name) -> TextColumn:
        event, detail = self._split(name)
        if detail is None:
            happened = self._happened(event)
            if not happened.any() and self._is_field(name, self.record):
                return self.header_column(name, [])
            trials = self._trial[happened & (self._trial >= 0)]
            return TextColumn.of(np.bincount(trials, minlength=len(self.record)))
        happened = self._stream.happened(event)
        detail, _, moment = detail.partition(" at ")
        if not moment:
            rows = self._first_in_trial(happened)
        else:
            starts = moment == "start"
            moments = (
                self._starts if starts else self._first_in_trial(self._any_of(moment.split(" or ")))
            )
            rows = self._last_up_to(happened, moments)
            self.fail(
                ~np.isin(self.record, self._stream.events.record[happened]),
                f"the event {event!r} never happens. Check its name in the protocol.",
                "missing_column",
                name,
            )
        column = self._details(detail, rows)
        self.fail(
            (rows >= 0) & ~np.isin(self.record, self.record[~column.missing]),
            f"the event {event!r} has no value {detail!r}. Check its name in the protocol.",
            "missing_column",
            name,
        )
        return column

    def _details(self, detail: str, rows: Indices) -> TextColumn:
        found = rows >= 0
        return self._stream.detail(detail, rows[found]).pick(
            np.where(found, np.cumsum(found) - 1, -1)
        )

    def unused_columns(self, named: Sequence[Name]) -> list[str]:
        return self._stream.unused_columns(named)

    def times(self, name: Name) -> Floats:
        return np.append(self._stream.seconds, np.nan)[self._first_in_trial(self._happened(name))]

    def session_values(self, name: Name, records: Indices) -> list[str]:
        """A header field; or how often an event happened in the session; or its last "X: Y"."""
        events = self._stream.events
        event, detail = self._split(name)
        happened = self._stream.happened(event)
        if not happened.any() or self._is_field(name, records):
            return events.session_values(name, records)
        if detail is None:
            counts = np.bincount(events.record[self._happened(event)], minlength=len(self.headers))
            return list(map(str, counts[records]))
        last = np.full(len(self.headers), -1)
        last[events.record[happened]] = np.flatnonzero(happened)
        return self._details(detail, last[records]).texts()
