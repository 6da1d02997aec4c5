"""CSV as R and pandas read it, and as a spreadsheet can safely open it."""

import re
import sys

import pandas as pd

MISSING = "NA"
# What a spreadsheet would run. A genotype such as +/+ or -/- calls nothing, and is left alone.
FORMULA = r"\s*(?:[=@]|[+-].*(?:\w\(|[!|]))"


def as_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """The table as text. A cell that a spreadsheet would take for a formula gets a leading '."""
    cells = pd.DataFrame({name: _as_cells(frame[name]) for name in frame.columns})
    text: str = cells.to_csv(
        header=header and list(_as_cells(pd.Series(frame.columns, dtype="str"))),
        index=False,
        na_rep=MISSING,
        lineterminator="\n",
    )
    return text


def print_csv(frame: pd.DataFrame) -> None:
    sys.stdout.write(as_csv(frame))


def from_cell(cell: str) -> str:
    """The text that `as_csv` wrote as `cell`."""
    return re.sub(f"^'(?={FORMULA})", "", cell)


def _as_cells(column: pd.Series) -> pd.Series:
    if pd.api.types.is_bool_dtype(column):
        return column.map({True: "TRUE", False: "FALSE"})
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column
    text = column.astype("str")
    return text.mask(text.str.match(FORMULA), "'" + text)
