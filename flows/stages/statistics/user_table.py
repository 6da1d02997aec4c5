"""A table of the user's own, typed for a model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from behaviour.errors import InputError
from behaviour.readers.table import read_table
from behaviour.readers.user_columns import as_labels
from behaviour.readers.values import (
    MISSING_WORDS,
    match_column,
    parse_numbers,
    to_numbers,
    to_sex,
)
from behaviour.statistics.formula import Formula
from behaviour.statistics.layout import UNIT_COLUMNS
from behaviour.statistics.variables import choices, require_columns, with_levels

# With more different numbers than this, a column with some text is a measurement with a typo.
MAX_NUMERIC_LABELS = 10
# A dash can be a label, as in a genotype.
_MISSING_LABELS = [word for word in MISSING_WORDS if any(map(str.isalpha, word))]


def read_text_table(path: Path, wanted: Iterable[str]) -> pd.DataFrame:
    """The file's cells as text, with any `wanted` column under that spelling of its name."""
    wanted = list(wanted)
    return with_spellings(read_table(path, expected=wanted), wanted)


def with_spellings(table: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """`Body weight` answers to `body_weight`. Of two names for one column, the last wins."""
    found = {match_column(table, name): name for name in (*UNIT_COLUMNS, *wanted)}
    return table.rename(columns=found)


def typed(table: pd.DataFrame, formula: Formula, numeric: Iterable[str] = ()) -> pd.DataFrame:
    """`table` with numbers in the columns `numeric`, and the formula's columns read as it needs.

    IDs stay text, so that 007 and 7 are two animals. A predictor is a number if all its cells are.
    """
    numeric = list(numeric)
    require_columns(table, numeric)
    predictors = {variable.column for variable in formula.variables}
    labels = {v.column for v in formula.variables if v.function == "factor"} | {*UNIT_COLUMNS}
    columns = {name: to_numbers(table[name]) for name in numeric}
    for name in table.columns.intersection([*formula.columns, *UNIT_COLUMNS]).difference(numeric):
        cells = table[name]
        if name in predictors and name not in labels and _holds_numbers(cells):
            columns[name] = to_numbers(cells)
        else:
            columns[name] = _as_labels(cells)
    return table.assign(**columns)


def matching(rows: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    """The rows that have one of the given values in each column. None stands for missing."""
    require_columns(rows, where)
    for column, wanted in where.items():
        if wanted is None:
            rows = rows[rows[column].isna()]
            continue
        labels = with_levels(rows[column])
        given = wanted if isinstance(wanted, tuple) else (wanted,)
        texts = [f"{each:.15g}" if isinstance(each, float) else str(each) for each in given]
        known = list(labels.cat.categories)
        if absent := [text for text in texts if text not in known]:
            raise InputError(f"No row has {column} = {absent[0]!r}. {choices(absent[0], known)}")
        rows = rows[labels.isin(texts)]
    return rows


def _holds_numbers(cells: pd.Series) -> bool:
    distinct = cells[~cells.str.casefold().isin(MISSING_WORDS)].dropna().unique()
    text = pa.array(list(distinct), pa.string())
    n_numbers = np.isfinite(parse_numbers(text, cells.attrs.get("decimal"))).sum()
    return bool(0 < n_numbers == len(distinct) or n_numbers > MAX_NUMERIC_LABELS)


def _as_labels(cells: pd.Series) -> pd.Series:
    cells = cells.mask(cells.str.casefold().isin(_MISSING_LABELS))
    labels = as_labels(cells)
    # F, M and female in one column are two sexes, not three.
    is_mixed_sex = str(cells.name).casefold() == "sex" and labels.nunique() > 2
    return to_sex(cells) if is_mixed_sex else labels
