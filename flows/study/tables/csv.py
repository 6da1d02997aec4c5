"""CSV as R and pandas read it, and as a spreadsheet can safely open it."""

import io
import re
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

MISSING = "NA"
# What a spreadsheet would run. A genotype such as +/+ or -/- calls nothing, and is left alone.
FORMULA = r"\s*(?:[=@]|[+-].*(?:\w\(|[!|]))"


def as_csv(frame: pd.DataFrame) -> str:
    """The table as text. A cell that a spreadsheet would take for a formula gets a leading '."""
    names = _as_cells(pd.Series(frame.columns, dtype="str"))
    table = pa.table([_as_cells(column) for _, column in frame.items()], names=names.to_pylist())
    options = WriteOptions(
        null_string=MISSING,
        quoting_style=_quoting(table.columns),
        quoting_header=_quoting([names]),
    )
    write_csv(table, written := io.BytesIO(), options)
    return written.getvalue().decode()


def print_csv(frame: pd.DataFrame) -> None:
    """Write the table to standard output."""
    sys.stdout.write(as_csv(frame))


def to_cell(text: str) -> str:
    """The cell that `as_csv` writes for this text."""
    return f"'{text}" if re.match(FORMULA, text) else text


def from_cell(cell: str) -> str:
    """The text that `as_csv` wrote as `cell`."""
    return re.sub(f"^'(?={FORMULA})", "", cell)


def _quoting(columns: list[pa.Array]) -> str:
    """Quote only if some cell needs it, since Arrow then quotes every text cell."""
    texts = [column for column in columns if pa.types.is_large_string(column.type)]
    return "needed" if any(_any_matches(text, r'[,"\r\n]') for text in texts) else "none"


def _as_cells(column: pd.Series) -> pa.Array:
    if pd.api.types.is_bool_dtype(column):
        return pc.if_else(pa.array(column), "TRUE", "FALSE")
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column, from_pandas=True)
    text = pa.array(column.astype("str"), pa.large_string())
    if _any_matches(text, f"^{FORMULA}"):
        return pc.replace_substring_regex(text, f"^({FORMULA})", r"'\1", max_replacements=1)
    return text


def _any_matches(text: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(pc.unique(text), pattern)).as_py())
