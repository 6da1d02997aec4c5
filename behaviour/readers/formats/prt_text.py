"""The text file of the human probabilistic reward task: a header, then ten cells a trial."""

import re

import numpy as np

from behaviour.names import name_key
from behaviour.protocols.schema import Protocol
from behaviour.readers.file_format import FileFormat, InputFile, RawFile
from behaviour.readers.rows import Findings, RawRows, SheetRows, TextColumn
from behaviour.readers.sheet import Indices, Sheet, sheet_of_rows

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


class _Sessions:
    """Files may have been joined end to end, so each `Subject:` line opens a session."""

    def __init__(self, text: str) -> None:
        self.headers: list[dict[str, str]] = []
        self.findings = Findings()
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
        self.sheet: Sheet = sheet_of_rows(rows)
        self.lines, self.record = np.array(lines, np.int64), np.array(records, np.int64)

    def field(self, record: int, key: str) -> str:
        return next((v for k, v in self.headers[record].items() if name_key(k) == key), "")

    def _trial(self, line: str, number: int) -> list[str]:
        record = len(self.headers) - 1
        cells = line.split() if len(line.split()) > 2 else re.split("[,;]", line)
        if len(cells) != _WIDTH or cells[0] != cells[4]:
            fault = f"expected a trial of {_WIDTH} cells, numbered twice, but found {line[:60]!r}"
            self.findings.fail(record, "damaged", f"{fault}. Copy the file again.", number)
            return [""] * len(COLUMNS)
        keys = {self.field(record, f"{name}key").casefold(): name for name in ("short", "long")}
        key = cells[3].casefold()
        if key not in (*keys, "na"):
            fault = f"the key {cells[3]!r} is neither the header's Short Key nor its Long Key"
            self.findings.fail(record, "bad_value", f"{fault}. Correct one of them.", number)
        return [*cells, keys.get(key, "")]

    def trials(self, _: Protocol, records: Indices) -> RawRows:
        rows = np.flatnonzero(np.isin(self.record, records))
        names = [COLUMNS] * len(self.headers)
        return SheetRows(self.record[rows], self.lines[rows], self.headers, self.sheet, rows, names)

    def columns(self, record: int) -> dict[str, TextColumn]:
        rows = np.flatnonzero(self.record == record)
        return {name: TextColumn.of(self.sheet.column(at, rows)) for at, name in enumerate(COLUMNS)}


def _read(file: InputFile) -> RawFile | None:
    if not all(mark.search(file.text[:5000]) for mark in _MARKS):
        return None
    found = _Sessions(file.text)
    records = range(len(found.headers))
    return RawFile(
        animals=[found.field(record, "subject") for record in records],
        started=[found.field(record, "date") for record in records],
        programs=[("PRT",) for _ in records],
        sizes=np.bincount(found.record, minlength=len(records)).tolist(),
        headers=found.headers,
        rows=found.trials,
        columns=found.columns,
        problems=found.findings.problems,
        date_order="month-first",
    )


PRT_TEXT = FileFormat(name="prt-text", read=_read, shipped_protocol="prt-human")
