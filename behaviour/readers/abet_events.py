"""ABET II raw data: one session's events, from CSV, a database dump or XML."""

import re
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour.protocols.schema import Name, Protocol
from behaviour.readers.abet_header import session_fields
from behaviour.readers.cells import Cells, Column, Contents, GridCells
from behaviour.readers.events import EventCells, Stream
from behaviour.readers.grid import Grid, Indices, Mask, grid_of_rows
from behaviour.readers.table import Table, check_widths
from behaviour.readers.values import name_key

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


def find_events(grid: Grid) -> tuple[Table, dict[str, str]] | None:
    """The events and the header fields above them, or None if this is another kind of file."""
    filled = np.flatnonzero(grid.filled)
    header: dict[str, str] = {}
    for at, row in enumerate(filled[:_HEADER_ROWS]):
        cells = grid.row(row)
        names = [_SPELLINGS.get(name_key(cell), cell) for cell in cells[:50]]
        if {"Evnt_Time", "Evnt_Name", "Item_Name"} <= set(names):
            return Table(grid, names, filled[at + 1 :]), header
        if len(cells) >= len(COLUMNS) and re.fullmatch(r"\w+ (Definition|Event)", cells[2]):
            return Table(grid, list(COLUMNS), filled[at:]), header  # the header was removed
        if grid.filled[row] > 3:
            break
        if len(cells) > 1 and cells[1] and cells[:2] != ["Name", "Value"]:
            header[cells[0]] = cells[1]
    return None


def events_of_xml(root: Element) -> tuple[Table, dict[str, str]]:
    header = {e.tag: (e.text or "").strip() for e in root.iterfind("SessionData/*") if not len(e)}
    for variable in root.iterfind("SessionData/SessionVariables/*"):
        header[variable.findtext("Name", "").strip()] = variable.findtext("Value", "").strip()
    header |= {"Schedule": header.pop("Name", ""), "Date/Time": header.pop("Date", "")}
    tags = ("Time", "EventId", "EventText", "EffectText", "AltText", "Group")
    rows = []
    for entry in root.iterfind("DataEntries/DataEntry"):
        pairs = [arg.findtext(tag, "") for arg in entry.iter("Arg") for tag in ("Name", "Value")]
        rows.append([*(entry.findtext(tag, "") for tag in tags), "", *pairs[: 2 * _ARGUMENTS]])
    grid = replace(grid_of_rows(rows), lines=np.zeros(len(rows), np.int64))
    return Table(grid, list(COLUMNS), np.arange(len(rows))), header


@dataclass
class _Events:
    table: Table
    header: dict[str, str]

    def rows(self) -> Cells:
        grid, rows = self.table.grid, self.table.rows
        names = [tuple(self.table.names)]
        cells = GridCells(
            np.zeros_like(rows), grid.lines[rows], [self.header], grid, rows, names, decimal=","
        )
        if "DAuto" not in self.table.names:
            return cells
        return cells.keep(np.argsort(cells.numbers("DAuto"), kind="stable"))

    def is_finished(self) -> bool:
        return bool(self.rows().column("Evnt_Name").matches(["*Shutdown*"]).any())

    def cells(self, protocol: Protocol, _: Indices) -> Cells:
        assert protocol.events is not None  # the schema requires it of this format
        events = self.rows()
        if not (protocol.events.allow_unfinished or self.is_finished()):
            events.problems[0] = (
                f"{_UNFINISHED} Export it again, or set allow_unfinished in [events]."
            )
        kinds, items = events.column("Evnt_Name"), events.column("Item_Name")

        def happened(name: Name) -> Mask:
            return items.matches([name]) | kinds.matches([name])

        def detail(name: str, rows: Indices) -> Column:
            values = pa.array([""] * len(rows), pa.large_string())
            for n in range(_ARGUMENTS, 0, -1):
                if {f"Arg{n}_Name", f"Arg{n}_Value"} <= set(self.table.names):
                    named = events.column(f"Arg{n}_Name").take(rows).matches([name])
                    own = events.column(f"Arg{n}_Value").take(rows)
                    values = pc.if_else(named, own.levels.take(own.index), values)
            return Column.of(values)

        settings = kinds.matches(["Variable Event"])
        stream = Stream(events, events.numbers("Evnt_Time"), happened, detail, settings)
        return EventCells(stream, protocol.events)

    def columns(self, _: int) -> dict[str, Column]:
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


def read_abet_events(table: Table, header: dict[str, str], name: str) -> Contents:
    check_widths(table, name)
    events = _Events(table, header)
    animal, started, program = session_fields(header)
    return Contents(
        format="abet-events",
        animals=[animal],
        started=[started],
        programs=[(program,)],
        sizes=[len(table.rows)],
        headers=[header],
        cells=events.cells,
        columns=events.columns,
        notes={} if events.is_finished() else {0: _UNFINISHED},
    )
