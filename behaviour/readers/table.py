"""Any table, as people save it: finding its sheet, its header and its rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour.errors import file_error, reading
from behaviour.names import name_key
from behaviour.readers.sheet import Indices, Sheet, sheet_of_text
from behaviour.readers.workbook import read_workbook
from behaviour.source import read_content

_FOOTERS = ("total", "totals", "grandtotal", "sum", "mean", "average", "avg", "median")
# These count only below one of those, as an animal could be called Max.
_MORE_FOOTERS = ("sd", "stdev", "std", "stddev", "se", "sem", "n", "count", "min", "max")


@dataclass(frozen=True)
class SheetTable:
    """A table within a sheet: its column names, and which of the sheet's rows hold its data."""

    sheet: Sheet
    names: list[str]
    rows: Indices


def read_table(
    path: str | Path, *, expected: Iterable[str] = (), name: str | None = None
) -> pd.DataFrame:
    """Read a CSV, TSV, gzipped or Excel table with every cell as stripped text.

    Parameters
    ----------
    path
        The file. Its kind is found from its content.
    expected
        Headings that mark the header row under a title, and the sheet in a workbook.
    name
        What messages call the file, if `path` is a copy.

    Returns
    -------
    DataFrame
        Empty cells are missing, and the index is the line number in the file.

    Examples
    --------
    >>> read_table("animals.csv", expected=["animal"])  # doctest: +SKIP
    """
    name, expected = name or Path(path).name, list(expected)
    with reading(name):
        content = read_content(Path(path))
        if isinstance(content, str):
            sheet = sheet_of_text(content)
        else:
            sheets = read_workbook(content)
            sheet = sheets[choose_sheet(sheets, expected)]
        table = find_table(sheet, expected)
    columns = {}
    for position, column in enumerate(table.names):
        cells = sheet.column(position, table.rows)
        blank = pc.equal(cells, "")
        if column or not pc.all(blank, min_count=0).as_py():
            label = (
                column if column and column not in columns else f"{column} column {position + 1}"
            )
            columns[label.strip()] = pd.array(pc.if_else(blank, None, cells), dtype="str")
    frame = pd.DataFrame(columns, index=pd.Index(sheet.lines[table.rows], name="line"))
    frame.attrs = {"file": name, "decimal": sheet.decimal}
    return frame


def choose_sheet(sheets: Mapping[str, Sheet], expected: Sequence[str]) -> str:
    """The name of the one sheet that has the most of the expected headings."""
    scores = {name: max(_matches(sheet, expected), default=0) for name, sheet in sheets.items()}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise several_sheets(best)
    return best[0]


def several_sheets(names: Sequence[str]) -> Exception:
    return file_error(
        "not_a_session_file",
        f"it has several sheets that could be the table ({', '.join(names)}). Put the rows on one "
        "sheet, or save each sheet as a file of its own.",
    )


def _matches(sheet: Sheet, expected: Sequence[str]) -> list[int]:
    """How many of the expected headings each of the top rows has."""
    keys = {name_key(column) for column in expected} - {""}
    return [len(keys.intersection(map(name_key, sheet.row(row)))) for row in sheet.top_rows()]


def find_table(sheet: Sheet, expected: Sequence[str] = ()) -> SheetTable:
    """Skip titles, empty rows and repeats of the header, and refuse rows that do not fit it."""
    top = sheet.top_rows()
    if not len(top):
        raise file_error("empty_file", "it is empty: it holds only separators. Save it again.")
    # A title or a note ("Animal: R7") fills fewer cells than the rows of the table do.
    wide = sheet.filled[top] > np.median(sheet.filled[top]) / 2
    matches = np.array(_matches(sheet, expected)) * wide
    header = top[np.argmax(matches if matches.any() else wide)]
    names = sheet.row(header)
    _refuse_repeated_names(names, expected, sheet.lines[header])
    rows = np.flatnonzero(sheet.filled)
    rows = rows[(rows > header) & ~np.isin(rows, _header_repeats(sheet, header, rows))]
    table = SheetTable(sheet, names, _without_trimmings(sheet, rows))
    check_widths(table)
    return table


def _refuse_repeated_names(names: list[str], expected: Sequence[str], line: int) -> None:
    keys = set(map(name_key, expected))
    for name in names:
        if name and name_key(name) in keys and names.count(name) > 1:
            detail = f"two columns are named {name!r}. Rename or delete one."
            raise file_error("protocol_misfit", detail, line)


def _header_repeats(sheet: Sheet, header: int, rows: Indices) -> Indices:
    """The rows that repeat the header. One with other columns starts a table that cannot join."""
    if sheet.filled[header] == 1:  # a lone cell may well be a value: an animal called "Animal"
        return rows[:0]
    names = [name.lower() for name in sheet.row(header)]
    wanted = pa.array([name for name in names if name], pa.large_string())
    starts_with_a_name = [
        np.asarray(pc.is_in(pc.utf8_lower(sheet.column(position, rows)), wanted))
        for position in [at for at, name in enumerate(names) if name][:2]
    ]
    keys, repeats = _row_keys(sheet, header), []
    words = {key for key in keys if not key.isdecimal()} - {""}
    for row in rows[np.logical_or.reduce(starts_with_a_name)]:
        if (own := _row_keys(sheet, row)) == keys:
            repeats.append(row)
        elif len(words.intersection(own)) >= max(0.75 * min(sheet.filled[[row, header]]), 3):
            earlier, later = sorted(sheet.lines[[row, header]])
            raise file_error(
                "protocol_misfit",
                f"this header differs from the one on line {earlier}, so the rows under the two "
                "do not line up. Give both parts the same columns, or save each as a file.",
                later,
            )
    return np.array(repeats, np.int64)


def _row_keys(sheet: Sheet, row: int) -> list[str]:
    keys = list(map(name_key, sheet.row(row)))
    while keys and not keys[-1]:
        keys.pop()
    return keys


def _without_trimmings(sheet: Sheet, rows: Indices) -> Indices:
    """Leave out a rule under the header, and rows such as Mean and SEM at the foot."""
    if len(rows) and not any(map(name_key, sheet.row(rows[0]))):
        rows = rows[1:]
    labels: list[str] = []
    for row in rows[:0:-1]:
        label, *cells = sheet.row(row)
        is_summary = name_key(label) in (*_FOOTERS, *_MORE_FOOTERS)
        if not is_summary or any(map(str.isalpha, "".join(cells))):
            break
        if pc.sum(pc.equal(sheet.column(0, rows), label)).as_py() > 1:
            break
        labels.append(name_key(label))
    while labels and labels[-1] not in _FOOTERS:
        labels.pop()
    return rows[: len(rows) - len(labels)]


def check_widths(table: SheetTable) -> None:
    """A row with extra cells has shifted its values; a short last row was cut off."""
    sheet, rows, width = table.sheet, table.rows, len(table.names)
    for row in rows[sheet.widths[rows] > width]:
        if any(sheet.row(row)[width:]):
            raise file_error(
                "damaged",
                f"{sheet.widths[row]} cells, but the table has {width} columns. Name every column, "
                f"and put quotation marks around any value that contains {sheet.delimiter!r}.",
                sheet.lines[row],
            )
    short = rows[sheet.widths[rows] < width]
    if sheet.ends_mid_line and len(rows) > 1 and short.tolist() == [len(sheet) - 1]:
        raise file_error(
            "cut_short",
            f"the file ends after {sheet.widths[-1]} of {width} cells, so it was cut short. Copy "
            "it again, or complete the last row.",
            sheet.lines[-1],
        )
