"""ABET II raw data: one session's events, from CSV, a database dump or XML."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour.names import find_name, name_key
from behaviour.protocols.schema import BLANK, Name, Protocol
from behaviour.protocols.starter import KEYS_BY_EVENT
from behaviour.readers.events import EventRows, EventStream
from behaviour.readers.file_format import FileFormat, InputFile, RawFile
from behaviour.readers.rows import RawRows, SheetRows, TextColumn
from behaviour.readers.sheet import Indices, Mask, Sheet, sheet_of_rows
from behaviour.readers.table import SheetTable, check_widths

# The names that ABET II's exports give a session's own fields.
ANIMAL = ("Animal ID", "Subject ID", "Animal", "Subject")
PROGRAM = ("Schedule name", "Schedule")
# Only the first is written the same way on every computer.
STARTED = ("Schedule_Start_Time", "Schedule run date", "Date/Time")

_ARGUMENTS = 5
COLUMNS = (
    *("Evnt_Time", "Evnt_ID", "Evnt_Name", "Item_Name", "Alias_Name", "Group_ID", "Num_Args"),
    *(f"Arg{n}_{part}" for n in range(1, _ARGUMENTS + 1) for part in ("Name", "Value")),
)
_SPELLINGS = {name_key(name): name for name in COLUMNS} | {
    **{"eventtime": "Evnt_Time", "eventid": "Evnt_ID", "eventname": "Evnt_Name"},
    **{
        "dtime": "Evnt_Time",
        "deventtext": "Evnt_Name",
        "deffecttext": "Item_Name",
        "dauto": "DAuto",
    },
    **{f"dtext{n}": f"Arg{n}_Name" for n in range(1, _ARGUMENTS + 1)},
    **{f"dvalue{n}": f"Arg{n}_Value" for n in range(1, _ARGUMENTS + 1)},
}
_FIRST_ARGUMENT = {"Arg1_Name", "Arg1_Value"}
_HEADER_ROWS = 200
_UNFINISHED = "the events stop with no Schedule Shutdown Event, so the session was cut short."


def session_fields(header: Mapping[str, str]) -> tuple[str, str, str]:
    """The animal, the start as written, and the schedule; "" for any that is not there."""

    def first(names: tuple[str, ...]) -> str:
        keys = (find_name(header, name) for name in names)
        return next((header[key] for key in keys if key and header[key]), "")

    return first(ANIMAL), first(STARTED), first(PROGRAM)


def _find_events(sheet: Sheet) -> tuple[SheetTable, dict[str, str]] | None:
    """The events and the header fields above them, or None if this is another kind of file."""
    filled = np.flatnonzero(sheet.filled)
    header: dict[str, str] = {}
    for at, row in enumerate(filled[:_HEADER_ROWS]):
        cells = sheet.row(row)
        names = [_SPELLINGS.get(name_key(cell), cell) for cell in cells[:50]]
        if {"Evnt_Time", "Evnt_Name", "Item_Name"} <= set(names):
            return SheetTable(sheet, names, filled[at + 1 :]), header
        if len(cells) >= len(COLUMNS) and re.fullmatch(r"\w+ (Definition|Event)", cells[2]):
            return SheetTable(sheet, list(COLUMNS), filled[at:]), header  # the header was removed
        if sheet.filled[row] > 3:
            break
        if len(cells) > 1 and cells[1] and cells[:2] != ["Name", "Value"]:
            header[cells[0]] = cells[1]
    return None


def _events_of_xml(root: Element) -> tuple[SheetTable, dict[str, str]]:
    header = {e.tag: (e.text or "").strip() for e in root.iterfind("SessionData/*") if not len(e)}
    for variable in root.iterfind("SessionData/SessionVariables/*"):
        header[variable.findtext("Name", "").strip()] = variable.findtext("Value", "").strip()
    header |= {"Schedule": header.pop("Name", ""), "Date/Time": header.pop("Date", "")}
    tags = ("Time", "EventId", "EventText", "EffectText", "AltText", "Group")
    rows = []
    for entry in root.iterfind("DataEntries/DataEntry"):
        pairs = [arg.findtext(tag, "") for arg in entry.iter("Arg") for tag in ("Name", "Value")]
        rows.append([*(entry.findtext(tag, "") for tag in tags), "", *pairs[: 2 * _ARGUMENTS]])
    sheet = replace(sheet_of_rows(rows), lines=np.zeros(len(rows), np.int64))
    return SheetTable(sheet, list(COLUMNS), np.arange(len(rows))), header


@dataclass
class _Events:
    table: SheetTable
    header: dict[str, str]

    def rows(self) -> RawRows:
        sheet, rows = self.table.sheet, self.table.rows
        names = [tuple(self.table.names)]
        cells = SheetRows(
            np.zeros_like(rows), sheet.lines[rows], [self.header], sheet, rows, names, decimal=","
        )
        if "DAuto" not in self.table.names:
            return cells
        return cells.keep(np.argsort(cells.numbers("DAuto"), kind="stable"))

    def is_finished(self) -> bool:
        return bool(self.rows().column("Evnt_Name").matches(["*Shutdown*"]).any())

    def trials(self, protocol: Protocol, _: Indices) -> RawRows:
        assert protocol.events is not None  # `needs` says so
        events = self.rows()
        if not (protocol.events.allow_unfinished or self.is_finished()):
            advice = "Export it again, or set allow_unfinished in [events]."
            events.findings.fail(0, "cut_short", f"{_UNFINISHED} {advice}")
        kinds, items = events.column("Evnt_Name"), events.column("Item_Name")

        def happened(name: Name) -> Mask:
            return items.matches([name]) | kinds.matches([name])

        def detail(name: str, rows: Indices) -> TextColumn:
            values = pa.array([""] * len(rows), pa.large_string())
            for n in range(_ARGUMENTS, 0, -1):
                if {f"Arg{n}_Name", f"Arg{n}_Value"} <= set(self.table.names):
                    named = events.column(f"Arg{n}_Name").take(rows).matches([name])
                    own = events.column(f"Arg{n}_Value").take(rows)
                    values = pc.if_else(named, own.levels.take(own.index), values)
            return TextColumn.of(values)

        settings = kinds.matches(["Variable Event"])
        stream = EventStream(events, events.numbers("Evnt_Time"), happened, detail, settings)
        return EventRows(stream, protocol.events)

    def columns(self, _: int) -> dict[str, TextColumn]:
        """Each event by name, with the times at which it happened or the values it was set to."""
        events = self.rows()
        kinds, items = (np.array(events.column(n).texts()) for n in ("Evnt_Name", "Item_Name"))
        names = np.where(np.char.startswith(kinds.astype(str), "Touch"), kinds, items)
        found = {}
        for name, kind in dict.fromkeys(zip(names.tolist(), kinds.tolist(), strict=True)):
            rows = np.flatnonzero((names == name) & (kinds == kind))
            if kind != "Variable Event":
                found[name] = events.column("Evnt_Time").take(rows)
            if kind.startswith(("Variable", "Touch")) and set(self.table.names) >= _FIRST_ARGUMENT:
                detail = events.column("Arg1_Name").text(rows[0])
                found[f"{name}: {detail}"] = events.column("Arg1_Value").take(rows)
        return found


def _read(file: InputFile) -> RawFile | None:
    if file.xml is not None and file.xml.tag == "AbetSession":
        table, header = _events_of_xml(file.xml)
    elif found := _find_events(file.sheet):
        table, header = found
    else:
        return None
    check_widths(table)
    events = _Events(table, header)
    animal, started, program = session_fields(header)
    return RawFile(
        animals=[animal],
        started=[started],
        programs=[(program,)],
        sizes=[len(table.rows)],
        headers=[header],
        rows=events.trials,
        columns=events.columns,
        warnings={} if events.is_finished() else {0: _UNFINISHED},
    )


ABET_EVENTS = FileFormat(
    name="abet-events",
    read=_read,
    part="event",
    needs=("events",),
    starter=f"""[events]
start = "{BLANK}" # the event that opens a trial
# end = "{BLANK}" # the event that closes it
""",
    starter_keys=KEYS_BY_EVENT,
)
