"""K-Limbic CSV: a run of session blocks, each with its own header fields and column layout."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from behaviour.names import name_key
from behaviour.protocols.schema import Protocol
from behaviour.protocols.starter import KEYS_BY_EVENT
from behaviour.readers.dates import join_date_time
from behaviour.readers.file_format import FileFormat, InputFile, RawFile
from behaviour.readers.rows import Findings, RawRows, SheetRows, TextColumn
from behaviour.readers.sheet import Indices, Mask, Sheet

TICK_S = 0.01
PROGRAM_FIELDS = ("Protocol Title", "Session Title", "AC Comment", "Day Table")

_CLOSING_REF, _CLOSING_OUTCOME, _READY_OUTCOME = -1, 150, 1000
_UNFINISHED_OUTCOMES = (128, 255, 999)


class _Blocks:
    """Finds each block's header fields, column names and rows of attempts."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        first, second = TextColumn.of(sheet.column(0)), TextColumn.of(sheet.column(1))
        self.opens, self.closes = first.matches(["STARTDATA"]), first.matches(["ENDDATA"])
        self.logs = first.matches(["ACTIVITYLOG"])
        self.field_rows = first.matches(["Ref"]) & second.matches(["Outcome"])
        self.numbered = ~np.isnan(first.numbers(","))
        self.closing = first.matches([_CLOSING_REF]) | second.matches([_CLOSING_OUTCOME])
        self.ready = second.matches([_READY_OUTCOME])
        self.unfinished = second.matches(_UNFINISHED_OUTCOMES)
        self.headers: list[dict[str, str]] = []
        self.names: list[tuple[str, ...]] = []
        self.rows: list[Indices] = []
        self.findings = Findings()
        # Cutting at both marks means that a block which has lost one of them is still seen.
        cuts = {0, len(sheet), *np.flatnonzero(self.opens), *(np.flatnonzero(self.closes) + 1)}
        for start, stop in pairwise(sorted(cuts)):
            if self.opens[start] or self.closes[stop - 1] or self.field_rows[start:stop].any():
                self._add(start, stop)

    def _add(self, start: int, stop: int) -> None:
        found = start + np.flatnonzero(self.field_rows[start:stop])
        field_row = found[0] if len(found) else stop
        self.headers.append(self._header(start, field_row))
        self.names.append(self._names(start, field_row) if len(found) else ())
        rows = np.arange(field_row + 1, stop - self.closes[stop - 1])
        if self.logs[rows].any():
            rows = rows[: np.argmax(self.logs[rows])]
            if len(rows) and not self._whole(rows[-1:])[0]:
                rows = rows[:-1]  # the line that introduces the log
        rows = rows[(self.sheet.filled[rows] > 0) & ~self.closing[rows]]
        whole = self._whole(rows)
        self.rows.append(rows[whole])
        if not self.closes[stop - 1]:
            self._fail(
                stop - 1, "cut_short", "the session stops without ENDDATA, so it was cut short"
            )
        elif len(found) != 1:
            self._fail(start, "damaged", f"{len(found)} rows of the session start Ref,Outcome")
        elif not whole.all():
            row = rows[~whole][0]
            cells = ",".join(self.sheet.row(row))[:60]
            fault = f"expected a trial of {len(self.names[-1])} cells but found {cells!r}"
            self._fail(row, "damaged", fault)

    def _whole(self, rows: Indices) -> Mask:
        width = len(self.names[-1])
        fits = (self.sheet.widths[rows] >= width) & (self.sheet.filled[rows] <= width)
        return self.numbered[rows] & fits & np.asarray(pc.equal(self.sheet.column(width, rows), ""))

    def _fail(self, row: int, code: str, fault: str) -> None:
        detail = f"{fault}. Export the session again from K-Limbic."
        self.findings.fail(len(self.headers) - 1, code, detail, self.sheet.lines[row])

    def _header(self, start: int, stop: int) -> dict[str, str]:
        rows = np.arange(start, stop)
        keys, values, thirds = (self.sheet.column(at, rows).to_pylist() for at in range(3))
        header: dict[str, str] = {}
        for row, key, value, third in zip(rows, keys, values, thirds, strict=True):
            if key == "AC Comment":
                header[key] = third
                break  # tables of planned trials follow
            if key in ("LeverTC", "SensorTC") and row + 2 < stop:
                names, totals = self.sheet.row(row + 1), self.sheet.row(row + 2)
                header |= {f"{key} {n}": t for n, t in zip(names, totals, strict=False) if n}
            elif key == "Dose Details" and row + 1 < stop:
                header[key] = keys[row + 1 - start]
            elif value and key[:1].isalpha() and "(" not in key:
                header.setdefault(key, value)
        return header

    def _names(self, start: int, field_row: int) -> tuple[str, ...]:
        """Stage, qualifier and field as one name, such as "Stage (9) Target Report"."""
        fields = self.sheet.row(field_row)
        while not fields[-1]:
            fields.pop()
        above = start + np.flatnonzero(self.sheet.filled[start:field_row])[-2:]
        parts = [self.sheet.row(row) + [""] * len(fields) for row in above]
        names, seen = fields[:2], Counter[str]()
        for words in list(zip(*parts, fields, strict=False))[2:]:
            name = " ".join(word for word in words if name_key(word) not in ("", "count"))
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
        return tuple(names)

    def attempts(self, _: Protocol, records: Indices) -> RawRows:
        """The rows, without the opening "ready" row and an unfinished last one."""
        kept, findings = [], Findings()
        for record in records:
            rows = self.rows[record][~self.ready[self.rows[record]]]
            if len(rows) and self.unfinished[rows[-1]]:
                findings.note_cut_off([record])
                rows = rows[:-1]
            kept.append(rows)
        rows, record = np.concatenate(kept), np.repeat(records, list(map(len, kept)))
        return SheetRows(
            *(record, self.sheet.lines[rows], self.headers, self.sheet, rows, self.names),
            findings=findings,
            tick_s=TICK_S,
            trial_column="Ref",
        )

    def columns(self, record: int) -> dict[str, TextColumn]:
        rows = self.rows[record]
        return {
            n: TextColumn.of(self.sheet.column(at, rows)) for at, n in enumerate(self.names[record])
        }


def _read(file: InputFile) -> RawFile | None:
    sheet = file.sheet
    first_cells = TextColumn.of(sheet.column(0, sheet.top_rows()))
    if not first_cells.matches(["STARTDATA", "KLIMBIC OUTPUT FILE"]).any():
        return None
    blocks = _Blocks(sheet)
    fields = [{name_key(key): value for key, value in h.items()} for h in blocks.headers]
    return RawFile(
        animals=[own.get("subjectid", "") for own in fields],
        started=[join_date_time(own.get("date", ""), own.get("time", "")) for own in fields],
        programs=[tuple(own.get(name_key(key), "") for key in PROGRAM_FIELDS) for own in fields],
        sizes=list(map(len, blocks.rows)),
        headers=blocks.headers,
        rows=blocks.attempts,
        columns=blocks.columns,
        problems=blocks.findings.problems,
    )


KLIMBIC = FileFormat(
    name="klimbic",
    read=_read,
    starter_keys={"response_time": KEYS_BY_EVENT["response_time"], "totals": '"Pellet Count"'},
)
