"""ABET II analysis reports: a row per session, with a numbered column for each trial."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow.compute as pc

from behaviour.names import find_name, name_key
from behaviour.protocols.plain import fitting_protocols
from behaviour.protocols.schema import BLANK, Name, Protocol, ReportKeys
from behaviour.readers.file_format import FileFormat, InputFile, RawFile
from behaviour.readers.formats.abet_events import ANIMAL, PROGRAM, session_fields
from behaviour.readers.rows import Findings, RawRows, TextColumn, first_rows
from behaviour.readers.sheet import Indices, Sheet, sheet_of_rows
from behaviour.readers.table import SheetTable, check_widths

# "Trial Analysis - No. Correct (17)", or "Trial.Analysis...No..Correct..17." once R has read it.
_NUMBERED = re.compile(r"(.*?)[ .]?[(.](\d{1,5})[).]")
_OWN_HEADINGS = {name_key(h) for h in ("Schedule name", "Schedule run date", "Environment name")}
_OWN_BLOCKS = ("endsummary", "trialanalysis")


def _header_row(sheet: Sheet) -> int | None:
    """The row of headings, or None if this is another kind of file."""
    for row in sheet.top_rows()[:10]:
        keys = set(map(name_key, sheet.row(row)))
        if len(keys & _OWN_HEADINGS) + sum(key.startswith(_OWN_BLOCKS) for key in keys) > 1:
            return int(row)
    return None


def _sheet_of_xml(root: Element) -> Sheet:
    """The markers of one session, laid out as the CSV report would have them."""
    cells = {
        item.findtext("Name", ""): item.findtext("Value", "")
        for item in root.iterfind("SessionInformation/Information")
    }
    seen = Counter[str]()
    for marker in root.iterfind("MarkerData/Marker"):
        name = marker.findtext("Name", "").strip()
        seen[name] += 1
        value = marker.findtext("Results") or marker.findtext("Count") or "-"
        if (duration := marker.findtext("Duration", "").strip()).isdecimal():
            value = f"{float(duration) / 1e6:.15g}"
        elif value == "-" and marker.findtext("SourceType", "").startswith("Count"):
            value = "0"
        cells[f"{name} ({seen[name]})"] = value
    return replace(sheet_of_rows([list(cells), list(cells.values())]), lines=np.zeros(2, np.int64))


class _Layout:
    """One header line. A series is the columns "name (1)", "name (2)" and so on."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.positions = {name: at for at, name in reversed(list(enumerate(names))) if name}
        numbered: dict[str, dict[int, int]] = {}
        spelling: dict[str, str] = {}
        self.repeated: set[str] = set()
        for at, name in enumerate(names):
            if (match := _NUMBERED.fullmatch(name)) and int(match[2]) <= len(names):
                series = spelling.setdefault(name_key(match[1]), match[1])
                if numbered.setdefault(series, {}).setdefault(int(match[2]), at) != at:
                    self.repeated.add(name_key(series))
        self.series = {
            name: np.array([places.get(n, -1) for n in range(1, max(places) + 1)], np.int64)
            for name, places in numbered.items()
        }
        long = [places for places in self.series.values() if len(places) > 1]
        self.all_series = np.full((len(long), max(map(len, long), default=0)), -1)
        for stacked, places in zip(self.all_series, long, strict=True):
            stacked[: len(places)] = places
        self.fields = [
            name for name in dict.fromkeys(names) if name and not (
                (m := _NUMBERED.fullmatch(name)) and len(self.series.get(m[1], ())) > 1
            )
        ]  # fmt: skip

    def find(self, name: Name) -> Indices | None:
        key = find_name(self.series, str(name))
        return None if key is None else self.series[key]


@dataclass
class _Fields(Mapping[str, str]):
    """A session's single values, read from its row only when asked for."""

    sheet: Sheet
    row: int
    layout: _Layout

    def __getitem__(self, name: str) -> str:
        at = self.layout.positions[name]
        inside = at < self.sheet.widths[self.row]
        return self.sheet.cells[self.sheet.starts[self.row] + at].as_py() if inside else ""

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout.fields)

    def __len__(self) -> int:
        return len(self.layout.fields)


class _Report:
    def __init__(self, sheet: Sheet, header: int) -> None:
        self.sheet = sheet
        rows = np.flatnonzero(sheet.filled)
        rows = rows[rows >= header]
        # Reports that were pasted together have a header line before each part.
        known = [*sheet.row(header)[:3], *PROGRAM[:1], *ANIMAL[:1]]
        is_header = rows == header
        for position in range(3):
            is_header |= TextColumn.of(sheet.column(position, rows)).matches([*filter(None, known)])
        layout = cache(_Layout)
        self.sessions: list[_Fields] = []
        for part in np.split(rows, np.flatnonzero(is_header)[1:]):
            names = sheet.row(part[0])
            check_widths(SheetTable(sheet, names, part[1:]))
            own = layout(tuple(names))
            self.sessions += [_Fields(sheet, row, own) for row in part[1:]]
        self.holds = np.append(np.asarray(pc.not_equal(sheet.cells, "")), False)

    def length(self, record: int, places: Indices) -> int:
        """How far a series, or the longest of a stack of them, is filled in one session."""
        row = self.sessions[record].row
        inside = (places >= 0) & (places < self.sheet.widths[row])
        filled = self.holds[np.where(inside, self.sheet.starts[row] + places, -1)]
        return int(np.nonzero(filled)[-1].max(initial=-1)) + 1

    def size(self, record: int) -> int:
        return self.length(record, self.sessions[record].layout.all_series)

    def columns(self, record: int) -> dict[str, TextColumn]:
        session = self.sessions[record]
        return {
            name: TextColumn.of(self.sheet.column(used, np.full(len(used), session.row)))
            for name, places in session.layout.series.items()
            if len(places) > 1 and len(used := places[: self.length(record, places)])
        }

    def trials(self, protocol: Protocol, records: Indices) -> RawRows:
        assert protocol.report is not None  # `needs` says so
        return _ReportRows(self, protocol.report, records)


class _ReportRows(RawRows):
    def __init__(self, report: _Report, keys: ReportKeys, records: Indices) -> None:
        self._report, self._keys, self._records = report, keys, records
        self.findings = Findings()
        places = [self._places(record, keys.trials) for record in records]
        self._counts = list(map(report.length, records, places))
        record = np.repeat(records, self._counts)
        self._rows = np.array([session.row for session in report.sessions])[record]
        lines = report.sheet.lines[self._rows]
        super().__init__(record, lines, report.sessions, findings=self.findings, decimal=",")

    def _places(self, record: int, name: Name) -> Indices:
        layout = self._report.sessions[record].layout
        if (places := layout.find(name)) is None:
            self.findings.lacks(record, "series", name, list(layout.series))
        elif name_key(str(name)) in layout.repeated:
            detail = f"two series are named {name!r}. Rename one in the report's analysis."
            self.findings.fail(record, "protocol_misfit", detail, column=name)
        return np.zeros(0, np.int64) if places is None else places

    def unused_columns(self, named: Sequence[Name]) -> list[str]:
        used = {name_key(str(name)) for name in named}
        layouts = dict.fromkeys(self._report.sessions[record].layout for record in self._records)
        return [
            name
            for layout in layouts
            for name, places in layout.series.items()
            if len(places) > 1 and name_key(name) not in used
        ]

    def column(self, name: Name) -> TextColumn:
        layouts = {self._report.sessions[record].layout for record in self._records}
        if all(layout.find(name) is None for layout in layouts):
            return self.header_column(name, [s for layout in layouts for s in layout.series])
        counted = np.ones(len(self.record), bool)
        for names, score in ((self._keys.per_correct, ">0"), (self._keys.per_incorrect, "<=0")):
            if name in names and name != self._keys.trials:
                counted = self.column(self._keys.trials).matches([score])
        position = np.full(len(self.record), -1)
        starts = np.flatnonzero(first_rows(self.record))
        for start, stop in zip(starts, [*starts[1:], len(self.record)], strict=False):
            record, rows = self.record[start], start + np.flatnonzero(counted[start:stop])
            places = self._places(record, name)
            length = self._report.length(record, places)
            if length == len(rows):
                position[rows] = places[:length]
            else:
                detail = _misaligned(name, length, len(rows))
                self.findings.fail(record, "protocol_misfit", detail, column=name)
        return TextColumn.of(self._report.sheet.column(position, self._rows))


def _misaligned(name: Name, length: int, trials: int) -> str:
    return (
        f"{name!r} has {length} values for {trials} trials. If it has one for each correct or "
        "incorrect trial, list it under `per_correct` or `per_incorrect` in [report]."
    )


def _read(file: InputFile) -> RawFile | None:
    if file.xml is not None and file.xml.tag == "LiEvent":
        report = _Report(_sheet_of_xml(file.xml), 0)
    elif (header := _header_row(file.sheet)) is None:
        return None
    elif fitting_protocols(file.sheet.row(header), file.protocols):
        return None  # a table of trials that has kept ABET II's headings for its schedule and date
    else:
        report = _Report(file.sheet, header)
    fields = [session_fields(session) for session in report.sessions]
    return RawFile(
        animals=[animal for animal, _, _ in fields],
        started=[started for _, started, _ in fields],
        programs=[(program,) for _, _, program in fields],
        sizes=[report.size(record) for record in range(len(fields))],
        headers=report.sessions,
        rows=report.trials,
        columns=report.columns,
    )


ABET_REPORT = FileFormat(
    name="abet-report",
    read=_read,
    part="series",
    needs=("report",),
    starter=f"""[report]
trials = "{BLANK}" # the series with 1 for each correct trial and 0 for each incorrect one
""",
)
