"""Tables with a row per trial. Which rows make a session is up to the protocol."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from behaviour.errors import InputError, file_error
from behaviour.names import name_key, position_of
from behaviour.protocols.plain import (
    expected_headings,
    fitting_protocols,
    plain_columns,
    plain_session,
)
from behaviour.protocols.schema import Name, Protocol, SessionKeys
from behaviour.readers.dates import join_date_time
from behaviour.readers.file_format import FileFormat, InputFile, RawFile
from behaviour.readers.formats.table_protocols import (
    NO_MACHINE_FILE,
    explain_misfit,
    numbered_columns,
    table_protocols,
)
from behaviour.readers.formats.table_sessions import TableColumns, arrange, value_numbers
from behaviour.readers.identity import BOX_HEADING, box_of
from behaviour.readers.rows import SheetRows, TextColumn, first_rows, session_count
from behaviour.readers.sheet import Indices, Mask, Sheet
from behaviour.readers.table import SheetTable, check_widths, find_table, several_sheets
from behaviour.reasons import reason_of

MAX_SESSIONS = 200_000


def _read(file: InputFile) -> RawFile | None:
    if file.xml is not None:
        return None
    table = _locate(file.sheet, file.protocols)
    _refuse_other_tables(file)
    if not len(table.rows):
        raise file_error(
            "empty_file",
            f"it holds no sessions: nothing follows its header ({', '.join(table.names)[:80]!r}). "
            "Check that it is a session file, and export it again.",
        )
    columns = TableColumns(table)
    if protocols := table_protocols(table, file.protocols):
        given = protocols[0].session
        found = arrange(columns, protocols)
        protocols, record = found.protocols, found.record
        raw_file = _split(columns, protocols[0].session, record, found.order)
        raw_file.protocols, raw_file.is_listed_in_order = protocols, found.is_listed_in_order
        if protocols[0].session.names_sessions and not given.names_sessions:
            raw_file.named_by_file = bool(record.max() == columns.session_numbers(given).max())
        return raw_file
    if len(table.names) < 2:
        raise file_error(
            "not_a_session_file",
            f"found {table.names[0][:60]!r}. {NO_MACHINE_FILE}, nor a table with columns. Export "
            "the sessions in one of these forms.",
            table.sheet.lines[table.rows[0] - 1],
        )
    # With no protocol, it is split by the usual headings, so that it can be inspected.
    session = SessionKeys(**plain_session(plain_columns(table.names)))
    record = columns.session_numbers(session)
    raw_file = _split(columns, session, record, np.argsort(record, kind="stable"))
    raw_file.misfit = explain_misfit(table, file.protocols)
    return raw_file


def _locate(sheet: Sheet, protocols: Sequence[Protocol]) -> SheetTable:
    """The table in a sheet. With no header, its names come from a protocol of that width."""
    top, headings = sheet.top_rows(), expected_headings(protocols)
    named = [*headings, *(column for protocol in protocols for column in protocol.columns)]
    keys = {name_key(heading) for heading in named if not heading.isdecimal()}
    has_headings = any(keys.intersection(map(name_key, sheet.row(row))) for row in top)
    if not has_headings and (table := _headerless(sheet, top, protocols)):
        check_widths(table)
        return table
    try:
        return find_table(sheet, headings)
    except InputError as error:
        if has_headings or not len(top):
            raise
        fields = reason_of(error).fields
        detail = f"{fields['detail']} {NO_MACHINE_FILE} either."
        raise file_error("not_a_session_file", detail, fields.get("line")) from error


def _headerless(sheet: Sheet, top: Indices, protocols: Sequence[Protocol]) -> SheetTable | None:
    """Rows that are all numbers from the first, or as wide as a protocol's `columns`."""
    for start in top:
        first = TextColumn.of(sheet.row(start))
        numeric = not np.isnan(first.numbers(",")[~first.missing]).any()
        if numeric or sheet.filled[start] > 1:  # anything before it is a title
            rows = np.flatnonzero(sheet.filled)
            width = max(
                at for row in top[top >= start] for at, c in enumerate(sheet.row(row), 1) if c
            )
            names = next((list(p.columns) for p in protocols if len(p.columns) == width), None)
            if names or (numeric and width > 1):
                return SheetTable(sheet, names or numbered_columns(width), rows[rows >= start])
            break
    return None


def _refuse_other_tables(file: InputFile) -> None:
    """A sheet of trials must not be passed over because another has one more known heading."""
    rivals = [
        name
        for name, sheet in file.other_sheets().items()
        if any(fitting_protocols(sheet.row(row), file.protocols) for row in sheet.top_rows()[:10])
    ]
    if rivals:
        others = file.other_sheets()
        raise several_sheets([name for name in file.sheets if name in rivals or name not in others])


class _TableRows(SheetRows):
    def session_values(self, name: Name, records: Indices) -> list[str]:
        """The value that a column has throughout a session; it may be written only once."""
        return self._constant(name, records, ~self.column(name).missing)

    def session_labels(self, name: Name, records: Indices) -> list[str]:
        """In a session that has no other label, `null` is one: a genotype, say."""
        column = self.column(name)
        given = ~column.missing
        is_null = column.matches(["null"]) & (session_count(given, self.record) == 0)
        return self._constant(name, records, given | is_null)

    def _constant(self, name: Name, records: Indices, given: Mask) -> list[str]:
        column, filled = self.column(name), np.flatnonzero(given)
        source = np.full(len(self.headers), -1)
        source[self.record[filled[::-1]]] = filled[::-1]
        value = value_numbers(column)
        self.fail(
            given & (value != value[source[self.record]]),
            lambda row: (
                f"{name!r} changes from {column.text(source[self.record[row]])!r} to "
                f"{column.text(row)!r} within a session. Correct it, or add the column to `keys` "
                "in the protocol's [session]."
            ),
            column=name,
        )
        return column.pick(source[records]).texts()


@dataclass
class _Sessions:
    """A table's rows in order of session, and within it of time if they carry one."""

    table: SheetTable
    rows: Indices
    record: Indices

    def firsts(self, name: Name | None) -> list[str]:
        """A column's cell on the first row of each session."""
        rows = self.rows[first_rows(self.record)]
        if name is None:
            return [""] * len(rows)
        column = TextColumn.of(self.table.sheet.column(position_of(name, self.table.names), rows))
        return column.pick(np.where(column.missing, -1, np.arange(len(rows)))).texts()

    def lines(self) -> list[tuple[int, int]]:
        lines, starts = self.table.sheet.lines[self.rows], np.flatnonzero(first_rows(self.record))
        ends = (pick.reduceat(lines, starts).tolist() for pick in (np.minimum, np.maximum))
        return list(zip(*ends, strict=True))

    def boxes(self) -> list[str]:
        name = next((n for n in self.table.names if re.fullmatch(BOX_HEADING, name_key(n))), None)
        return [box_of({name: text}) if name else "" for text in self.firsts(name)]

    def trials(self, _: Protocol, records: Indices) -> _TableRows:
        sheet, count = self.table.sheet, self.record[-1] + 1
        kept = np.isin(self.record, records)
        rows, names = self.rows[kept], [tuple(self.table.names)] * count
        return _TableRows(
            *(self.record[kept], sheet.lines[rows], [{}] * count, sheet, rows, names),
            decimal=sheet.decimal,
        )

    def columns(self, _: int) -> dict[str, TextColumn]:
        return {
            name: TextColumn.of(self.table.sheet.column(position, self.rows))
            for position, name in enumerate(self.table.names)
        }


def _split(columns: TableColumns, session: SessionKeys, record: Indices, order: Indices) -> RawFile:
    """The sessions of a table. `record` is each row's session, and `order` sorts the rows."""
    if record.max() >= MAX_SESSIONS:
        raise file_error(
            "too_large",
            f"it holds over {MAX_SESSIONS:,} sessions, the limit for one file. Check that the "
            "columns for the animal, date and session do not change on every row.",
        )
    columns.refuse_blank_keys(session, record)
    sessions = _Sessions(columns.table, columns.table.rows[order], record[order])
    dates, times = sessions.firsts(session.date), sessions.firsts(session.time)
    return RawFile(
        animals=sessions.firsts(session.animal),
        started=[join_date_time(date, time) for date, time in zip(dates, times, strict=True)],
        programs=[(program,) for program in sessions.firsts(session.program)],
        sizes=np.bincount(record).tolist(),
        headers=[{}] * len(dates),
        rows=sessions.trials,
        columns=sessions.columns,
        problems=columns.findings.problems,
        lines=sessions.lines(),
        boxes=sessions.boxes(),
        follows_protocol=True,
    )


TRIAL_TABLE = FileFormat(name="table", read=_read)
