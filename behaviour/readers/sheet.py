"""Rows of text cells, of any lengths, from delimited text or a workbook."""

import csv
import io
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from behaviour.errors import file_error

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

MAX_COLUMNS = 20_000
MAX_CELLS = 80_000_000

EMPTY = pa.scalar("", pa.large_string())
_TITLE_ROWS = 50
_ROW_TYPE = pa.large_list(pa.large_string())
_NUMBERS_AND_SPACES = re.compile(r"[-+\d. ]+")


@dataclass(frozen=True)
class Sheet:
    """All cells end to end, so that any column of any rows is one look-up.

    Row i is `cells[starts[i]:starts[i + 1]]` and begins on line `lines[i]` of the file.
    """

    cells: pa.Array
    starts: Indices
    lines: Indices
    delimiter: str = ""
    ends_mid_line: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def widths(self) -> Indices:
        return np.diff(self.starts)

    @cached_property
    def filled(self) -> Indices:
        """How many cells of each row hold something."""
        holds = pc.not_equal(self.cells, EMPTY).to_numpy(zero_copy_only=False)
        return np.diff(np.searchsorted(np.flatnonzero(holds), self.starts))

    @property
    def decimal(self) -> str | None:
        """Spreadsheets separate with semicolons exactly where the comma is the decimal mark."""
        return "," if self.delimiter == ";" else None

    def top_rows(self) -> Indices:
        """The first rows that hold anything: the header is one of them."""
        return np.flatnonzero(self.filled)[:_TITLE_ROWS]

    def row(self, index: int) -> list[str]:
        return self.cells[self.starts[index] : self.starts[index + 1]].to_pylist()

    def column(self, position: int | Indices, rows: Indices | None = None) -> pa.Array:
        """Cells at a position (from 0; one for all, or one a row), "" where a row has none."""
        rows = np.arange(len(self)) if rows is None else rows
        absent = (position >= self.widths[rows]) | (np.asarray(position) < 0)
        return self.cells.take(pa.array(self.starts[rows] + position, mask=absent)).fill_null(EMPTY)


def sheet_of_rows(
    rows: Iterable[list[str]], *, delimiter: str = "", ends_mid_line: bool = False
) -> Sheet:
    rows = iter(rows)
    # In batches, so that the cells never all exist as Python objects at once.
    batches = [pa.array(batch, _ROW_TYPE) for batch in iter(lambda: list(islice(rows, 256)), [])]
    lists = pa.chunked_array(batches, _ROW_TYPE).combine_chunks()
    cells, starts = lists.values, lists.offsets.to_numpy()
    lines = np.arange(1, len(starts))
    return Sheet(pc.utf8_trim_whitespace(cells), starts, lines, delimiter, ends_mid_line)


def sheet_of_text(text: str) -> Sheet:
    """Split delimited text into cells. The separator is found from the first lines."""
    delimiter = _delimiter(text)
    if len(text) > MAX_CELLS and text.count(delimiter) > MAX_CELLS:
        raise file_error(
            "too_large",
            f"it has over {MAX_CELLS:,} cells, the limit for one file. Delete any empty columns, "
            "or split it into several files.",
        )
    file = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # 1/4 of a StringIO
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    last_lines = array("q", [0])

    def rows() -> Iterator[list[str]]:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                detail = f"it has over {MAX_COLUMNS:,} columns. Save it with a row per trial."
                raise file_error("too_large", detail, reader.line_num)
            last_lines.append(reader.line_num)
            yield row

    try:
        sheet = sheet_of_rows(rows(), delimiter=delimiter, ends_mid_line=text[-1] not in "\r\n")
        if reader.line_num > last_lines[-2] + 1 and text.count('"') % 2:
            last_lines.pop()
            raise csv.Error("it runs on to the end of the file")
    except csv.Error as error:
        raise file_error(
            "damaged",
            f"this is not a row of a table ({error}). Look for a quotation mark that is never "
            "closed.",
            last_lines[-1] + 1,
        ) from error
    sheet.lines[:] = np.array(last_lines[:-1]) + 1  # a quoted cell can span lines
    return sheet


def _delimiter(text: str) -> str:
    """The separator that gives the most lines one same width. Commas lose ties: 0,5 is a number."""
    lines = [line for line in text[:100_000].splitlines()[:200] if line.strip()]

    def agreement(delimiter: str) -> int:
        widths = Counter(map(len, csv.reader(lines, delimiter=delimiter)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max("\t;,|", key=agreement)
    if agreement(best):
        return best
    return " " if lines and _NUMBERS_AND_SPACES.fullmatch(lines[-1]) else ","
