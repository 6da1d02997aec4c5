"""The sheets of an Excel or OpenDocument workbook, as text."""

import io
import re
import zipfile
from typing import Any

from behaviour.errors import InputError
from behaviour.readers.grid import Grid, grid_of_rows

MAX_SHEET_CELLS = 50_000_000

_CELL_WITH_VALUE = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')


def read_sheets(data: bytes, name: str) -> dict[str, Grid]:
    """The sheets that hold anything, by name."""
    from python_calamine import CalamineWorkbook

    try:
        _check_extent(data, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        merges = b"opendocument" not in data[:200]  # the library knows them only for Excel
        sheets = {
            sheet: _rows(book.get_sheet_by_name(sheet, load_merged_cells=merges), merges)
            for sheet in book.sheet_names
        }
    except InputError:
        raise
    except Exception as error:  # the zip, XML and workbook layers each have errors of their own
        raise InputError(
            f"{name} cannot be opened as a workbook ({error}). If it is a zip of session files, "
            "unpack it; otherwise save it again as .xlsx or CSV, with no password."
        ) from error
    grids = {
        sheet: grid_of_rows([_as_text(cell) for cell in row] for row in rows)
        for sheet, rows in sheets.items()
        if rows
    }
    if not grids:
        raise InputError(f"{name} is empty: none of its sheets holds anything.")
    return grids


def _rows(sheet: Any, merges: bool) -> list[list[Any]]:
    """A cell merged down a column (one group for several animals) holds on all of its rows."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _check_extent(data: bytes, name: str) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far away could fill the memory."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    for member in archive.namelist():
        if "worksheets/" in member and (cells := _CELL_WITH_VALUE.findall(archive.read(member))):
            last_row = max(int(row) for _, row in cells)
            letters = max({column for column, _ in cells}, key=lambda c: (len(c), c))
            width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))
            if last_row * width > MAX_SHEET_CELLS:
                raise InputError(
                    f"{name} has a sheet that reaches column {letters.decode()} and row "
                    f"{last_row}, past the limit of {MAX_SHEET_CELLS:,} cells. Delete stray "
                    "cells far from the table, or save it as CSV."
                )


def _as_text(cell: object) -> str:
    """Excel keeps every number as a float, but the animal typed as 7 is not "7.0"."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
