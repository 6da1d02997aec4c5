"""A table's columns as a model's factors, covariates and groups."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.names import listing, suggestion
from behaviour.readers.user_columns import CONTROL_LABELS
from behaviour.statistics.formula import Variable
from behaviour.statistics.scales import Array, to_scale

Codes = NDArray[np.intp]

# Labels that everyone reads in this order, whatever the alphabet says.
_FIRST_LEVELS = (
    *CONTROL_LABELS,
    *("none", "no", "baseline", "before", "pre", "low", "medium", "high"),
)


@dataclass(frozen=True)
class Factor:
    """A factor's levels in order, and each row's level as an index into them."""

    levels: tuple[str, ...]
    codes: Codes


@dataclass(frozen=True)
class CovariateValues:
    """A covariate's value in each row. Marginal means hold it at `typical`.

    As in emmeans, that is its mean, or halfway between its values if it has only two.
    """

    values: Array
    typical: float


def require_columns(table: pd.DataFrame, names: Iterable[str]) -> None:
    """Refuse a table that lacks one of these columns, or has it twice."""
    columns = [str(column) for column in table.columns]
    for name in names:
        if columns.count(name) > 1:
            raise InputError(f"The table has two columns named {name!r}. Rename one.")
        if name not in columns:
            raise InputError(f"The table has no column {name!r}. {choices(name, columns)}")


def choices(wanted: str, known: Sequence[str]) -> str:
    """A sentence that helps to mend a misspelt name."""
    return f"There are {listing(known, 30) or 'none'}.{suggestion(wanted, known)}"


def is_factor(variable: Variable, table: pd.DataFrame) -> bool:
    """Text, categories and true/false are factors; numbers are covariates, as in R."""
    if variable.function:
        return variable.function == "factor"
    column = table[variable.column]
    return not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column)


def read_variable(variable: Variable, rows: pd.DataFrame) -> Factor | CovariateValues:
    """One of a formula's variables on these rows, with its function applied."""
    column = rows[variable.column]
    if is_factor(variable, rows):
        return read_factor(column)
    values = numbers(column)
    # These go through the same function as the values, as they do in emmeans.
    distinct = np.unique(values)
    held_at = distinct if len(distinct) == 2 else values.mean(keepdims=True)
    applied = np.append(values, held_at)
    if variable.function == "scale":
        applied = (applied - values.mean()) / (values.std(ddof=1) or 1.0)
    elif variable.function.startswith("^"):
        applied = applied ** min(int(variable.function[1:]), 1000)
    elif variable.function:
        applied = to_scale(applied, variable.function, variable.column)
    applied = to_scale(applied, "identity", variable.name)
    return CovariateValues(applied[: len(values)], float(applied[len(values) :].mean()))


def read_factor(column: pd.Series) -> Factor:
    """The levels in use: in a categorical's own order, or else in `level_order`."""
    codes, found = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    labels = [f"{level:.15g}" if isinstance(level, float) else str(level) for level in found]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Factor(tuple(labels), codes)
    levels = level_order(labels)
    place = {level: index for index, level in enumerate(levels)}
    return Factor(tuple(levels), np.array([place[label] for label in labels], np.intp)[codes])


def level_order(labels: Iterable[str]) -> list[str]:
    """Controls and baselines first, then natural order: dose 0.5 before 2 before 10."""

    def key(label: str) -> tuple[int, list[str | float], str]:
        word = label.casefold()
        rank = _FIRST_LEVELS.index(word) if word in _FIRST_LEVELS else len(_FIRST_LEVELS)
        parts = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", word)
        return rank, [float(part) if i % 2 else part for i, part in enumerate(parts)], label

    return sorted(set(labels), key=key)


def with_levels(column: pd.Series, first: Sequence[str] = ()) -> pd.Series:
    """A column as a factor, with the levels in `first` ahead of the others."""
    known = column.notna().to_numpy()
    factor = read_factor(column[known])
    codes = np.full(len(column), -1)
    codes[known] = factor.codes
    order = [level for level in dict.fromkeys([*first, *factor.levels]) if level in factor.levels]
    categorical = pd.Categorical.from_codes(codes, factor.levels).reorder_categories(order)
    return pd.Series(categorical, index=column.index, name=column.name)


def numbers(column: pd.Series) -> Array:
    """A column as floats, with NaN for what is missing."""
    if not pd.api.types.is_numeric_dtype(column):
        given = column.dropna()
        words = given[pd.to_numeric(given.astype(str), errors="coerce").isna()]
        if len(words):
            raise InputError(
                f"Column {column.name!r} must hold numbers, but row {words.index[0]} holds "
                f"{words.iloc[0]!r}. Correct it, or leave it empty if it is missing."
            )
        column = pd.to_numeric(column.astype(str))
    return column.to_numpy(dtype=float, na_value=np.nan)


def group_codes(rows: pd.DataFrame, columns: Iterable[str]) -> Codes:
    """A number from 0 for each combination of the columns' values."""
    return combine(len(rows), (pd.factorize(rows[c], use_na_sentinel=False)[0] for c in columns))


def combine(n_rows: int, partitions: Iterable[Codes]) -> Codes:
    """The groups of rows that are together in every partition, numbered by first appearance."""
    codes = np.zeros(n_rows, np.intp)
    for partition in partitions:
        codes = pd.factorize(codes * count(partition) + partition)[0]
    return codes


def count(codes: Codes) -> int:
    """How many groups the codes number."""
    return int(codes.max(initial=-1)) + 1


def constant_within(values: NDArray, groups: Codes) -> bool:
    """Whether the rows of `values` are alike within each group."""
    one_row = np.empty(count(groups), np.intp)
    one_row[groups] = np.arange(len(groups))
    return bool(np.array_equal(values, values[one_row[groups]]))
