"""The sheets of an Excel or OpenDocument workbook, as text."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from behaviour.errors import InputError, file_error
from behaviour.readers.sheet import Sheet, sheet_of_rows

MAX_WORKBOOK_CELLS = 20_000_000

_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d+)["'][^>]*(?<!/)>""")
_XLSX_UNPLACED_CELL = re.compile(rb"<(?:\w+:)?c(?=[\s>])(?![^>]*\br=)")
_XLSX_ROW = re.compile(rb"""<(?:\w+:)?row\b(?:[^>]*?\br=["'](\d+))?""")
_XLSB_ROW, _XLSB_CELLS = 0, range(2, 12)  # the numbers of these kinds of record

Extent = tuple[int, int]  # the last row and the last column that hold a value, from 1


def read_workbook(data: bytes) -> dict[str, Sheet]:
    """The sheets that hold anything, by name."""
    from python_calamine import CalamineWorkbook

    try:
        _check_extents(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        merges = b"opendocument" not in data[:200]  # the library knows them only for Excel
        tables = {
            name: _rows(book.get_sheet_by_name(name, load_merged_cells=merges), merges)
            for name in book.sheet_names
        }
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the zip, XML and workbook layers each have errors of their own
        raise file_error(
            "damaged",
            f"it cannot be opened as a workbook ({error}). If it is a zip of session files, "
            "unpack it; otherwise save it again as .xlsx or CSV, with no password.",
        ) from error
    sheets = {
        name: sheet_of_rows([_as_text(cell) for cell in row] for row in rows)
        for name, rows in tables.items()
        if rows
    }
    if not sheets:
        raise file_error("empty_file", "it is empty: none of its sheets holds anything.")
    return sheets


def _rows(sheet: Any, merges: bool) -> list[list[Any]]:
    """A cell merged down a column (one group for several animals) holds on all of its rows."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _as_text(cell: object) -> str:
    """Excel keeps every number as a float, but the animal typed as 7 is not "7.0"."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _check_extents(data: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far away could fill the memory."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return  # an .xls sheet has at most 65,536 rows of 256 cells
    cells = 0
    for rows, columns in _extents(zipfile.ZipFile(io.BytesIO(data))):
        cells += rows * columns
        if cells > MAX_WORKBOOK_CELLS:
            raise file_error(
                "too_large",
                f"it has a sheet that reaches column {_letters(columns)} and row {rows}, which "
                f"takes it past the limit of {MAX_WORKBOOK_CELLS:,} cells. Delete stray cells far "
                "from the table, or save it as CSV.",
            )


def _extents(archive: zipfile.ZipFile) -> Iterator[Extent]:
    for member in archive.namelist():
        if member == "content.xml":
            yield from _ods_extents(archive.read(member))
        elif "worksheets/" in member and member.endswith(".bin"):
            yield _xlsb_extent(archive.read(member))
        elif "worksheets/" in member:
            yield _xlsx_extent(archive.read(member))


def _xlsx_extent(xml: bytes) -> Extent:
    cells = _XLSX_CELL.findall(xml)
    rows = max((int(row) for _, row in cells), default=0)
    letters = max({column for column, _ in cells}, key=lambda c: (len(c), c), default=b"")
    columns = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(letters)))
    if not _XLSX_UNPLACED_CELL.search(xml):
        return rows, columns
    # A cell or a row that does not state its place follows the one before it.
    parts, row = _XLSX_ROW.split(xml), 0
    for stated, content in zip(parts[1::2], parts[2::2], strict=True):
        row = int(stated) if stated else row + 1
        if unplaced := len(_XLSX_UNPLACED_CELL.findall(content)):
            rows, columns = max(rows, row), max(columns, unplaced)
    return rows, columns


def _ods_extents(xml: bytes) -> list[Extent]:
    """OpenDocument gives no places. It says how often each row and each cell is repeated."""
    extents: list[Extent] = []
    row = column = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        if tag == "table:table":
            extents.append((0, 0))
            row = 0
        elif tag == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if any(name.startswith(("office:", "table:formula")) for name in attributes):
                extents[-1] = row, max(extents[-1][1], column)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.Parse(xml, True)
    return extents


def _xlsb_extent(records: bytes) -> Extent:
    """Each record is its kind, its size, and then a body that starts with its row or column."""
    stream, row, extent = io.BytesIO(records), 0, (0, 0)
    while stream.tell() < len(records):
        kind, size = _xlsb_number(stream), _xlsb_number(stream)
        place = int.from_bytes(stream.read(size)[:4], "little") + 1
        if kind == _XLSB_ROW:
            row = place
        elif kind in _XLSB_CELLS:
            extent = max(extent[0], row), max(extent[1], place)
    return extent


def _xlsb_number(stream: io.BytesIO) -> int:
    """Seven bits to a byte, lowest first. The eighth bit says that another byte follows."""
    number = 0
    for shift in (0, 7, 14, 21):
        (byte,) = stream.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _letters(column: int) -> str:
    """A column's name in a spreadsheet: 1 is A, and 27 is AA."""
    letters = ""
    while column > 0:
        column, letter = divmod(column - 1, 26)
        letters = chr(65 + letter) + letters
    return letters
