"""Tables with a row per trial. Which rows make a session is up to the protocol."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.protocols.load import load_protocol, shipped_names
from behaviour.protocols.plain import ALL_HEADINGS, PLAIN, REQUIRED, plain_columns, plain_protocol
from behaviour.protocols.schema import Name, Protocol, Session
from behaviour.readers.cells import Column, Contents, GridCells, first_rows, position_of
from behaviour.readers.dates import day_of, join_date_time
from behaviour.readers.grid import Grid, Indices
from behaviour.readers.identity import canonical
from behaviour.readers.table import Table, check_widths, find_table, top_rows
from behaviour.readers.values import listing, name_key, suggestion

# Other tools' standard columns, which are read without being asked for.
STANDARD_PROTOCOLS = ("hbayesdm", "hddm-rl", "hddm")
NO_MACHINE_FILE = "It is not a K-Limbic, MED-PC or ABET II file"
_STARTER = "`rodent-pheno inspect FILE --starter` prints a new one to begin from."


class TableCells(GridCells):
    def session_values(self, name: Name, records: Indices) -> list[str]:
        """The value that a column has throughout a session; it may be written only once."""
        column = self.column(name)
        filled = np.flatnonzero(~column.missing)
        source = np.full(len(self.headers), -1)
        source[self.record[filled[::-1]]] = filled[::-1]
        spelling = pd.factorize(
            np.array([canonical(v) for v in column.levels.to_pylist()], object)
        )[0]
        value = spelling[column.index]
        self.fail(
            ~column.missing & (value != value[source[self.record]]),
            lambda row: (
                f"{name!r} changes from {column.text(source[self.record[row]])!r} to "
                f"{column.text(row)!r} within a session. Correct it, or add the column to `keys` "
                "in the protocol's [session]."
            ),
        )
        return column.pick(source[records]).texts()


def expected_headings(protocols: Sequence[Protocol]) -> list[str]:
    tables = [*protocols, *map(load_protocol, STANDARD_PROTOCOLS)]
    return ALL_HEADINGS + [c for p in tables if p.format == "table" for c in p.named_columns()]


def locate_table(grid: Grid, name: str, protocols: Sequence[Protocol]) -> Table:
    """The table in a grid. With no header, its names come from a protocol of that width."""
    top, headings = top_rows(grid), expected_headings(protocols)
    named = [*headings, *(column for protocol in protocols for column in protocol.columns)]
    keys = {name_key(heading) for heading in named if not heading.isdecimal()}
    has_headings = any(keys.intersection(map(name_key, grid.row(row))) for row in top)
    if not has_headings and (table := _headerless(grid, top, protocols)):
        check_widths(table, name)
        return table
    try:
        return find_table(grid, name, headings)
    except InputError as error:
        if has_headings or not len(top):
            raise
        raise InputError(f"{error} {NO_MACHINE_FILE} either.") from error


def _headerless(grid: Grid, top: Indices, protocols: Sequence[Protocol]) -> Table | None:
    """Rows that are all numbers from the first, or as wide as a protocol's `columns`."""
    for start in top:
        first = Column.of(grid.row(start))
        numeric = not np.isnan(first.numbers(",")[~first.missing]).any()
        if numeric or grid.filled[start] > 1:  # anything before it is a title
            rows = np.flatnonzero(grid.filled)
            width = max(
                at for row in top[top >= start] for at, c in enumerate(grid.row(row), 1) if c
            )
            names = next((list(p.columns) for p in protocols if len(p.columns) == width), None)
            if names or (numeric and width > 1):
                return Table(grid, names or _numbered(width), rows[rows >= start])
            break
    return None


def _numbered(width: int) -> list[str]:
    return [str(n + 1) for n in range(width)]


def _lacking(protocol: Protocol, names: Sequence[str]) -> list[str]:
    return [column for column in protocol.named_columns() if position_of(column, names) < 0]


def all_but_fits(protocol: Protocol, names: Sequence[str]) -> bool:
    """Such a protocol was meant for this table, and may code it differently."""
    if protocol.format != "table" or protocol.columns:
        return False
    lacking, named = _lacking(protocol, names), protocol.named_columns()
    mostly = len(lacking) < len(named) / 2 and protocol.session.animal not in lacking
    return mostly or (len(lacking) == 1 and len(named) > 3)


def fitting_protocols(names: Sequence[str], protocols: Sequence[Protocol]) -> list[Protocol]:
    """Those of `protocols` whose columns the table has, or else a built-in one."""
    given = [protocol for protocol in protocols if protocol.format == "table"]
    headless = [p for p in given if list(p.columns) == list(names)]
    if fitting := headless or [p for p in given if not p.columns and not _lacking(p, names)]:
        return fitting
    if any(all_but_fits(protocol, names) for protocol in given):
        return []
    built_in = [plain_protocol(names), *map(load_protocol, STANDARD_PROTOCOLS)]
    return [p for p in built_in if p and not _lacking(p, names)][:1]


def explain_misfit(table: Table, name: str, protocols: Sequence[Protocol]) -> InputError:
    line = table.grid.lines[max(table.rows[0] - 1, 0)]
    found = f"{name}, line {line}: found the columns {listing(table.names)}."
    if table.names[0] == "1":
        found = f"{name}, line {line}: found {len(table.names)} columns with no header."
    if given := [p for p in protocols if p.format == "table"]:
        nearest = min(given, key=lambda p: (bool(p.columns), len(_lacking(p, table.names))))
        if nearest.columns:
            return InputError(
                f"{found} The protocol {nearest.name!r} is for {len(nearest.columns)} columns "
                "with no header. Choose another protocol."
            )
        lacking = _lacking(nearest, table.names)
        return InputError(
            f"{found} The protocol {nearest.name!r} also needs {listing(lacking)}."
            f"{suggestion(lacking[0], table.names)} Correct the protocol or the table."
        )
    for shipped in map(load_protocol, shipped_names()):
        numbered = _numbered(len(shipped.columns))
        if shipped.format == "table" and (
            table.names == numbered or not _lacking(shipped, table.names)
        ):
            return InputError(
                f"{found} It needs a protocol. The shipped one {shipped.name!r} would fit "
                f"({shipped.description}), and {_STARTER}"
            )
    lacking = [column for column in REQUIRED if column not in plain_columns(table.names)]
    return InputError(
        f"{found} {NO_MACHINE_FILE}, and a plain trial table would "
        f"also have {listing(lacking)}. Rename the columns, or write a protocol: {_STARTER}"
    )


@dataclass
class _Sessions:
    """A table's rows in order of session, sessions being numbered as they first appear."""

    table: Table
    rows: Indices
    record: Indices

    def column(self, name: Name) -> Column:
        return Column.of(self.table.grid.column(position_of(name, self.table.names), self.rows))

    def firsts(self, name: Name | None) -> list[str]:
        first = np.flatnonzero(first_rows(self.record))
        if name is None:
            return [""] * len(first)
        column = self.column(name)
        return column.pick(np.where(column.missing[first], -1, first)).texts()

    def cells(self, _: Protocol, records: Indices) -> TableCells:
        grid, count = self.table.grid, self.record[-1] + 1
        kept = np.isin(self.record, records)
        rows, names = self.rows[kept], [tuple(self.table.names)] * count
        return TableCells(
            self.record[kept],
            grid.lines[rows],
            [{}] * count,
            grid,
            rows,
            names,
            decimal=grid.decimal,
        )

    def columns(self, _: int) -> dict[str, Column]:
        return {name: self.column(name) for name in self.table.names}


def _number_sessions(whole: _Sessions, session: Session) -> tuple[Indices, dict[int, str]]:
    """Each row's session. A row with a blank in these columns fails the session above it."""
    record, rows = whole.record, np.arange(len(whole.rows))
    blanks = {}
    for name in session.columns():
        column = whole.column(name)
        values = [canonical(value) for value in column.levels.to_pylist()]
        if name == session.date and len(values) > max(len(record) / 2, 5):
            values = [day_of(value) for value in values]  # a time stamp on every trial
        index = column.index
        if "" in values and len(values) > 1:
            blanks[name] = index == values.index("")
            above = np.maximum.accumulate(np.where(blanks[name], np.argmin(blanks[name]), rows))
            index = index[above]
        record = pd.factorize(
            record * len(values) + pd.factorize(np.array(values, object))[0][index]
        )[0]
    lines = whole.table.grid.lines[whole.rows]
    return record, {
        int(record[row]): f"line {lines[row]}: {name!r} is empty. Fill it in on every row."
        for name, blank in blanks.items()
        for row in np.flatnonzero(blank)[::-1]
    }


def session_keys(table: Table, protocol: Protocol) -> Session:
    """The protocol's [session]. A plain table's `phase` may only name the parts of a session."""
    session, trial = protocol.session, protocol.trials.trial
    phase = plain_columns(table.names).get("phase") if protocol.name == PLAIN else None
    without = session.model_copy(update={"keys": tuple(k for k in session.keys if k != phase)})
    if phase is None or not (without.keys or without.date) or not (trial or without.date):
        return session
    whole = _Sessions(table, table.rows, np.zeros(len(table.rows), np.int64))
    carries_on = np.diff(_number_sessions(whole, without)[0]) == 0
    if trial:
        carries_on &= np.diff(whole.column(trial).numbers(",")) == 1
    return without if (carries_on & (np.diff(whole.column(phase).index) != 0)).any() else session


def table_contents(table: Table, session: Session) -> Contents:
    """Split a table into sessions by its animal, date and key columns."""
    whole = _Sessions(table, table.rows, np.zeros(len(table.rows), np.int64))
    record, problems = _number_sessions(whole, session)
    order = np.argsort(record, kind="stable")
    sessions = _Sessions(table, table.rows[order], record[order])
    dates, times = sessions.firsts(session.date), sessions.firsts(session.time)
    return Contents(
        format="table",
        animals=sessions.firsts(session.animal),
        started=[join_date_time(date, time) for date, time in zip(dates, times, strict=True)],
        programs=[(program,) for program in sessions.firsts(session.program)],
        sizes=np.bincount(record).tolist(),
        headers=[{}] * len(dates),
        cells=sessions.cells,
        columns=sessions.columns,
        problems=problems,
    )
