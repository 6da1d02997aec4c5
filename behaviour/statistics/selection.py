"""Choosing rows and outcomes from a table, as the long rows that `analysis.analyse` takes.

Those rows have the columns `outcome`, `value` and `scale`.
"""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.names import name_key
from behaviour.readers.user_columns import find_label
from behaviour.statistics.long_table import LINK, LongTable
from behaviour.statistics.variables import choices, numbers, require_columns, with_levels

Where = Mapping[str, Any]
"""For each column, the value or values to keep. None stands for a missing value."""

LONG_COLUMNS = ("outcome", "value", "scale")
SHRUNK = (
    "Estimates from mcmc are drawn toward their own group, so a second test of them would find "
    "false effects. Put the factor or score in the formula of the hierarchical fit, and read "
    "posterior_contrasts."
)
# The columns that mark one of our result tables, and those in it that tell unlike values apart.
_UNLIKE_VALUES = {
    ("measure", "value", "session_id"): ("measure", "block", "task"),
    ("parameter", "estimate"): ("parameter", "model", "method", "unit", "task"),
    ("region", "side", "volume_mm3"): ("region", "side"),
    ("region", "side", "scan"): ("region", "side", "kind", "task"),
    ("region_a", "region_b", "z"): ("region_a", "region_b", "side_a", "side_b", "kind", "task"),
    LONG_COLUMNS: ("outcome",),
    ("animal", "task", "session_id"): ("task",),
    ("animal", "task", "fit_id"): ("task",),
}


def wanted_labels(wanted: Any) -> list[str | None]:
    """One entry of a `Where` as a list of labels."""
    given = wanted if isinstance(wanted, tuple | list | set) else [wanted]
    return [None if v is None else f"{v:.15g}" if isinstance(v, float) else str(v) for v in given]


def matching(rows: pd.DataFrame, where: Where) -> pd.DataFrame:
    """The rows that have one of the given values in each column. An absent value is refused."""
    require_columns(rows, where)
    for column, wanted in where.items():
        labels, given = with_levels(rows[column]), wanted_labels(wanted)
        known = list(labels.cat.categories)
        found = {text: find_label(text, known) for text in given if text is not None}
        if absent := [text for text, label in found.items() if label is None]:
            raise InputError(f"No row has {column} = {absent[0]!r}. {choices(absent[0], known)}")
        kept = labels.isin(list(found.values()))
        rows = rows[kept | labels.isna() if None in given else kept]
    return rows


def without_shrunk(rows: pd.DataFrame, where: Where) -> pd.DataFrame:
    """Leave out the estimates that were drawn toward their own group, and refuse to select them."""
    if "method" not in rows or "fit_id" not in rows:
        return rows
    is_shrunk = rows["method"].isin(["mcmc"])
    is_asked = "mcmc" in str(where.get("method", "")).casefold() or "analysis" in where
    if is_shrunk.any() and (is_asked or is_shrunk.all()):
        raise InputError(SHRUNK)
    return rows[~is_shrunk]


def naming_columns(columns: Sequence[str]) -> list[str]:
    """If these are the columns of one of our result tables, those that tell unlike values apart."""
    named = [names for marks, names in _UNLIKE_VALUES.items() if set(marks) <= set(columns)]
    return [name for name in dict.fromkeys(sum(named, ())) if name in columns]


def usual_rows(table: LongTable, where: Where) -> dict[str, str | None]:
    """The table's usual choice of rows, as far as `where` does not replace it."""
    kept = [usual for columns, usual in table.usual.items() if where.keys().isdisjoint(columns)]
    return {column: value for usual in kept for column, value in usual.items()}


def from_long(
    rows: pd.DataFrame, table: LongTable, outcomes: Sequence[str] = (), value: str | None = None
) -> pd.DataFrame:
    """The rows of a long table whose names match `outcomes`, in which * stands for any text.

    `value` is the column to test, if not the table's usual one.
    """
    require_columns(rows, [value or table.value])
    names = table.names(rows)
    if outcomes:
        kept = names.isin(_matching_names(list(names.unique()), outcomes))
        rows, names = rows[kept], names[kept]
    for column in table.qualifiers:
        if column in rows and rows[column].nunique(dropna=False) > 1:
            names = names + (f" ({column} " + rows[column].astype("str") + ")").fillna("")
    if value not in (None, table.value):  # The table's scale is that of its usual value.
        rows = rows.drop(columns="scale", errors="ignore")
    scale = rows.get("scale", "identity")
    return rows.assign(outcome=names, value=numbers(rows[value or table.value]), scale=scale)


def from_wide(rows: pd.DataFrame, outcomes: Sequence[str]) -> pd.DataFrame:
    """A copy of the rows for each of the columns `outcomes`."""
    require_columns(rows, outcomes)
    return pd.concat(
        rows.assign(outcome=name, value=numbers(rows[name]), scale="identity")
        for name in dict.fromkeys(outcomes)
    )


def _matching_names(names: list[str], patterns: Sequence[str]) -> list[str]:
    """The names that match. A connection matches with its regions in either order."""
    chosen = []
    for pattern in patterns:
        wanted = "*".join(map(name_key, pattern.split("*")))
        found = [
            name
            for name in names
            if any(
                fnmatchcase(name_key(n), wanted) for n in (name, "".join(name.split(LINK)[::-1]))
            )
        ]
        if not found:
            raise InputError(f"There is no outcome {pattern!r}. {choices(pattern, names)}")
        chosen += found
    return chosen
