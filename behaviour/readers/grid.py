"""Rows of text cells, of any lengths, from delimited text or a workbook."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from behaviour.errors import InputError

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

EMPTY = pa.scalar("", pa.large_string())
_ROW_TYPE = pa.large_list(pa.large_string())
_NUMBERS_AND_SPACES = re.compile(r"[-+\d. ]+")


@dataclass(frozen=True)
class Grid:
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

    def row(self, index: int) -> list[str]:
        return self.cells[self.starts[index] : self.starts[index + 1]].to_pylist()

    def column(self, position: int | Indices, rows: Indices | None = None) -> pa.Array:
        """Cells at a position (from 0; one for all, or one a row), "" where a row has none."""
        rows = np.arange(len(self)) if rows is None else rows
        absent = (position >= self.widths[rows]) | (np.asarray(position) < 0)
        return self.cells.take(pa.array(self.starts[rows] + position, mask=absent)).fill_null(EMPTY)


def grid_of_rows(
    rows: Iterable[list[str]], *, delimiter: str = "", ends_mid_line: bool = False
) -> Grid:
    rows = iter(rows)
    # In batches, so that the cells never all exist as Python objects at once.
    batches = [pa.array(batch, _ROW_TYPE) for batch in iter(lambda: list(islice(rows, 256)), [])]
    lists = pa.chunked_array(batches, _ROW_TYPE).combine_chunks()
    cells, starts = lists.values, lists.offsets.to_numpy()
    lines = np.arange(1, len(starts))
    return Grid(pc.utf8_trim_whitespace(cells), starts, lines, delimiter, ends_mid_line)


def grid_of_text(text: str, name: str) -> Grid:
    delimiter = _delimiter(text)
    file = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # 1/4 of a StringIO
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    last_lines = [0]

    def rows() -> Iterator[list[str]]:
        for row in reader:
            last_lines.append(reader.line_num)
            yield row

    try:
        grid = grid_of_rows(rows(), delimiter=delimiter, ends_mid_line=text[-1] not in "\r\n")
        if reader.line_num > last_lines[-2] + 1 and text.count('"') % 2:
            last_lines.pop()
            raise csv.Error("it runs on to the end of the file")
    except csv.Error as error:
        raise InputError(
            f"{name}, line {last_lines[-1] + 1}: this is not a row of a table ({error}). "
            "Look for a quotation mark that is never closed."
        ) from error
    grid.lines[:] = np.array(last_lines[:-1]) + 1  # a quoted cell can span lines
    return grid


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
