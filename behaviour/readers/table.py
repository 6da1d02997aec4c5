"""Any table, as people save it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from behaviour.errors import InputError
from behaviour.readers.grid import Grid, Indices, grid_of_text
from behaviour.readers.values import name_key
from behaviour.readers.workbook import read_sheets
from behaviour.source import read_content

MAX_COLUMNS = 20_000
_TITLE_ROWS = 50
_FOOTERS = ("total", "totals", "grandtotal", "sum", "mean", "average")


@dataclass(frozen=True)
class Table:
    """The column names of a grid, and which of its rows hold data."""

    grid: Grid
    names: list[str]
    rows: Indices


def read_table(
    path: str | Path, *, expected: Iterable[str] = (), name: str | None = None
) -> pd.DataFrame:
    """A CSV, TSV, gzipped or Excel table with every cell as stripped text.

    Empty cells are missing, and the index is the line number in the file. `expected` names
    columns that mark the header row under a title, and the sheet in a workbook.
    """
    name, expected = name or Path(path).name, list(expected)
    table = find_table(read_grid(read_content(Path(path), name), name, expected), name, expected)
    columns = {}
    for position, column in enumerate(table.names):
        cells = table.grid.column(position, table.rows)
        blank = pc.equal(cells, "")
        if column or not pc.all(blank, min_count=0).as_py():
            label = (
                column if column and column not in columns else f"{column} column {position + 1}"
            )
            columns[label.strip()] = pd.array(pc.if_else(blank, None, cells), dtype="str")
    frame = pd.DataFrame(columns, index=pd.Index(table.grid.lines[table.rows], name="line"))
    frame.attrs = {"file": name, "decimal": table.grid.decimal}
    return frame


def read_grid(content: str | bytes, name: str, expected: Sequence[str]) -> Grid:
    """The cells of a text, or of the one sheet of a workbook that has the expected columns."""
    if isinstance(content, str):
        return grid_of_text(content, name)
    sheets = read_sheets(content, name)
    scores = {sheet: max(_matches(grid, expected), default=0) for sheet, grid in sheets.items()}
    best = [sheet for sheet, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(
            f"{name} has several sheets that could be the table ({', '.join(best)}). "
            "Put the rows on one sheet, or save each sheet as a file of its own."
        )
    return sheets[best[0]]


def top_rows(grid: Grid) -> Indices:
    """The first rows that hold anything: the header is one of them."""
    return np.flatnonzero(grid.filled)[:_TITLE_ROWS]


def _matches(grid: Grid, expected: Sequence[str]) -> list[int]:
    keys = {name_key(column) for column in expected} - {""}
    return [len(keys.intersection(map(name_key, grid.row(row)))) for row in top_rows(grid)]


def find_table(grid: Grid, name: str, expected: Sequence[str] = ()) -> Table:
    """Skip titles, empty rows and repeats of the header, and refuse rows that do not fit it."""
    top = top_rows(grid)
    if not len(top):
        raise InputError(f"{name} is empty: it holds only separators. Save the table again.")
    if grid.widths.max() > MAX_COLUMNS:
        raise InputError(f"{name} has over {MAX_COLUMNS:,} columns. Save it with a row per trial.")
    # A title or a note ("Animal: R7") fills fewer cells than the rows of the table do.
    wide = grid.filled[top] > np.median(grid.filled[top]) / 2
    matches = np.array(_matches(grid, expected)) * wide
    header = top[np.argmax(matches if matches.any() else wide)]
    names = grid.row(header)
    _check_names(names, expected, f"{name}, line {grid.lines[header]}")
    rows = np.flatnonzero(grid.filled)
    rows = rows[rows > header]
    repeats = rows
    for position, column in enumerate(names[:20]):
        repeats = repeats[np.asarray(pc.equal(grid.column(position, repeats), column))]
    table = Table(grid, names, _without_trimmings(grid, rows[~np.isin(rows, repeats)]))
    check_widths(table, name)
    return table


def _without_trimmings(grid: Grid, rows: Indices) -> Indices:
    """Leave out a rule under the header, and a row of totals at the foot."""
    if len(rows) and not any(map(name_key, grid.row(rows[0]))):
        rows = rows[1:]
    if len(rows) > 1:
        label, *cells = grid.row(rows[-1])
        sums = name_key(label) in _FOOTERS and not any(map(str.isalpha, "".join(cells)))
        if sums and pc.sum(pc.equal(grid.column(0, rows), label)).as_py() == 1:
            rows = rows[:-1]
    return rows


def _check_names(names: list[str], expected: Sequence[str], where: str) -> None:
    for column in expected:
        if names.count(column) > 1:
            raise InputError(f"{where}: two columns are named {column!r}. Rename or delete one.")


def check_widths(table: Table, name: str) -> None:
    """A row with extra cells has shifted its values; a short last row was cut off."""
    grid, rows, width = table.grid, table.rows, len(table.names)
    for row in rows[grid.widths[rows] > width]:
        if any(grid.row(row)[width:]):
            raise InputError(
                f"{name}, line {grid.lines[row]}: {grid.widths[row]} cells, but the table has "
                f"{width} columns. Name every column, and put quotation marks around any value "
                f"that contains {grid.delimiter!r}."
            )
    short = rows[grid.widths[rows] < width]
    if grid.ends_mid_line and len(rows) > 1 and short.tolist() == [len(grid) - 1]:
        raise InputError(
            f"{name}, line {grid.lines[-1]}: the file ends after {grid.widths[-1]} of {width} "
            "cells, so it was cut short. Copy it again, or complete the last row."
        )
