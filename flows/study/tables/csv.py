"""CSV as R and pandas read it, and as a spreadsheet can safely open it."""

import io
import re
import sys

import pandas as pd
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

MISSING = "NA"
# What a spreadsheet would run. A genotype such as +/+ or -/- calls nothing, and is left alone.
FORMULA = r"\s*(?:[=@]|[+-].*(?:\w\(|[!|]))"


def as_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """The table as text. A cell that a spreadsheet would take for a formula gets a leading '."""
    names = list(_as_cells(pd.Series(frame.columns, dtype="str")))
    cells = [_as_cells(frame[name]) for name in frame.columns]
    table = pa.table([pa.array(column, from_pandas=True) for column in cells], names=names)
    texts = [pd.Series(column.unique()) for column in cells if column.dtype == "str"]
    options = WriteOptions(
        include_header=header,
        null_string=MISSING,
        quoting_style=_quoting(texts),
        quoting_header=_quoting([pd.Series(names, dtype="str")]),
    )
    write_csv(table, written := io.BytesIO(), options)
    return written.getvalue().decode()


def print_csv(frame: pd.DataFrame) -> None:
    sys.stdout.write(as_csv(frame))


def from_cell(cell: str) -> str:
    """The text that `as_csv` wrote as `cell`."""
    return re.sub(f"^'(?={FORMULA})", "", cell)


def _quoting(texts: list[pd.Series]) -> str:
    """Arrow quotes all text or none."""
    return "needed" if any(text.str.contains(r'[,"\r\n]').any() for text in texts) else "none"


def _as_cells(column: pd.Series) -> pd.Series:
    if pd.api.types.is_bool_dtype(column):
        return column.map({True: "TRUE", False: "FALSE"}).astype("str")
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype("str")
    distinct = pd.Series(text.unique())
    risky = distinct[distinct.str.match(FORMULA)]
    return text.mask(text.isin(risky), "'" + text) if len(risky) else text
