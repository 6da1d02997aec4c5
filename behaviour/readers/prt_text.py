"""The text file of the human probabilistic reward task: a header, then ten cells a trial."""

import re

import numpy as np

from behaviour.protocols.schema import Protocol
from behaviour.readers.cells import Cells, Column, Contents, GridCells
from behaviour.readers.grid import Grid, Indices, grid_of_rows
from behaviour.readers.values import name_key

COLUMNS = (
    *("trial", "stimulus", "response time", "key", "trial again", "correct", "rewarded"),
    *("reward scheduled", "short rewards owed", "long rewards owed"),
    "response",  # not in the file: the stimulus whose key was pressed
)
_WIDTH = len(COLUMNS) - 1
_FIELD = re.compile(r"([A-Za-z][A-Za-z ]*):(.*)")
_SUBJECT = re.compile(r"subject *:", re.IGNORECASE)
_MARKS = [re.compile(rf"[\r\n]\W*{key} *:", re.I) for key in ("short key", "long key", "bias")]
# A spreadsheet pads lines with its separator.
_PADDING = ' \t,;"'


def is_prt_text(text: str) -> bool:
    return all(mark.search(text[:5000]) for mark in _MARKS)


class _Sessions:
    """Files may have been joined end to end, so each `Subject:` line opens a session."""

    def __init__(self, text: str) -> None:
        self.headers: list[dict[str, str]] = []
        self.problems: dict[int, str] = {}
        rows: list[list[str]] = []
        lines, records, date = [], [], ""
        for number, written in enumerate(text.splitlines(), 1):
            line = written.strip(_PADDING)
            if field := _FIELD.fullmatch(written.lstrip(_PADDING)):
                if not self.headers or (_SUBJECT.match(line) and self.field(-1, "subject")):
                    self.headers.append({"Date": date})
                    date = ""
                # A response key can be one of the marks that pad.
                value = field[2].strip(_PADDING) or field[2].strip()[:1]
                self.headers[-1][field[1].strip()] = value
            elif re.match(r"\d+[/.-]\w+[/.-]\d", line):
                date = line
            elif line.strip("-* ") and self.headers:
                rows.append(self._trial(line, number))
                lines.append(number)
                records.append(len(self.headers) - 1)
        self.grid: Grid = grid_of_rows(rows)
        self.lines, self.record = np.array(lines, np.int64), np.array(records, np.int64)

    def field(self, record: int, key: str) -> str:
        return next((v for k, v in self.headers[record].items() if name_key(k) == key), "")

    def _trial(self, line: str, number: int) -> list[str]:
        record = len(self.headers) - 1
        cells = line.split() if len(line.split()) > 2 else re.split("[,;]", line)
        if len(cells) != _WIDTH or cells[0] != cells[4]:
            fault = f"expected a trial of {_WIDTH} cells, numbered twice, but found {line[:60]!r}"
            self.problems.setdefault(record, f"line {number}: {fault}. Copy the file again.")
            return [""] * len(COLUMNS)
        keys = {self.field(record, f"{name}key").casefold(): name for name in ("short", "long")}
        key = cells[3].casefold()
        if key not in (*keys, "na"):
            fault = f"the key {cells[3]!r} is neither the header's Short Key nor its Long Key"
            self.problems.setdefault(record, f"line {number}: {fault}. Correct one of them.")
        return [*cells, keys.get(key, "")]

    def cells(self, _: Protocol | None, records: Indices) -> Cells:
        rows = np.flatnonzero(np.isin(self.record, records))
        names = [COLUMNS] * len(self.headers)
        return GridCells(self.record[rows], self.lines[rows], self.headers, self.grid, rows, names)

    def columns(self, record: int) -> dict[str, Column]:
        rows = np.flatnonzero(self.record == record)
        return {name: Column.of(self.grid.column(at, rows)) for at, name in enumerate(COLUMNS)}


def read_prt_text(text: str) -> Contents:
    found = _Sessions(text)
    records = range(len(found.headers))
    return Contents(
        format="prt-text",
        animals=[found.field(record, "subject") for record in records],
        started=[found.field(record, "date") for record in records],
        programs=[("PRT",) for _ in records],
        sizes=np.bincount(found.record, minlength=len(records)).tolist(),
        headers=found.headers,
        cells=found.cells,
        columns=found.columns,
        problems=found.problems,
        date_order="month-first",
        protocol="prt-human",
    )
