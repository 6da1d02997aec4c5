"""The table and formula that `lme` and `power` are given."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from behaviour.errors import InputError
from behaviour.readers.table import read_table
from behaviour.statistics.formula import Formula, parse_formula
from behaviour.statistics.model import response_of
from behaviour.statistics.variables import choices, require_columns, with_levels
from flows.stages.statistics.sources import without_shrunk
from flows.stages.statistics.user_table import matching, read_text_table, typed, with_spellings
from flows.study.tables.csv import MISSING

# The columns that mark one of our long tables, and those in it that tell unlike values apart.
_LONG_TABLES = {
    ("measure", "value", "session_id"): ("measure", "block", "task"),
    ("parameter", "estimate"): ("parameter", "model", "method", "unit", "task"),
    ("region", "side", "volume_mm3"): ("region", "side"),
    ("region_a", "region_b", "z"): ("region_a", "region_b", "side_a", "side_b", "kind"),
    ("outcome", "value", "scale"): ("outcome",),
    ("animal", "task", "session_id"): ("task",),
    ("animal", "task", "fit_id"): ("task",),
}


def read_model_input(
    file: Path,
    formula_text: str,
    where: Sequence[str],
    levels: Sequence[str],
    join: Path | None,
    each: str | None,
) -> tuple[pd.DataFrame, Formula]:
    """The typed rows and the formula. `where` and `levels` hold texts such as `stress=pre,post`."""
    filters, orders = _pairs(where), _pairs(levels)
    table = read_table(file, expected=_likely_columns(formula_text))
    if join:
        table = with_animals(with_spellings(table, []), join)
    formula = parse_formula(formula_text, table.columns)
    outcome, split = response_of(formula)[0], [each] if each else []
    table = with_spellings(table, [*filters, *orders, *split, outcome, *formula.columns])
    require_columns(table, [outcome, *formula.columns, *orders, *split])
    table = without_shrunk(table, filters)
    for column, values in filters.items():
        if values == (MISSING,) and column in table:
            table = table[table[column].fillna(MISSING) == MISSING]
        else:
            table = matching(table, {column: values})
    _refuse_mixture(table, [*formula.columns, *split])
    table = typed(table, formula, [outcome])
    for column, order in orders.items():
        table[column] = with_levels(table[column], order)
        known = list(table[column].cat.categories)
        if absent := [level for level in order if level not in known]:
            raise InputError(f"{column} has no level {absent[0]!r}. {choices(absent[0], known)}")
    return table, formula


def _likely_columns(formula_text: str) -> list[str]:
    """To find the header by. A formula with unusual names can be read only once that is found."""
    try:
        formula = parse_formula(formula_text)
    except InputError:
        return []
    return [*formula.columns, *([formula.response.column] if formula.response else [])]


def with_animals(table: pd.DataFrame, file: Path) -> pd.DataFrame:
    animals = read_text_table(file, ["animal"])
    for part in (table, animals):
        require_columns(part, ["animal"])
    if len(repeated := animals["animal"][animals["animal"].duplicated()]):
        raise InputError(f"{file.name} has more than one row for the animal {repeated.iloc[0]!r}.")
    if len(unknown := table["animal"][~table["animal"].isin(animals["animal"])]):
        raise InputError(f"{file.name} has no row for the animal {unknown.iloc[0]!r}.")
    added = animals.set_index("animal")
    joined = table.join(added[added.columns.difference(table.columns)], on="animal")
    joined.attrs = table.attrs
    return joined


def _refuse_mixture(table: pd.DataFrame, modelled: Sequence[str]) -> None:
    """A model of every measure at once, as if they were repeats of one, would mean nothing."""
    for marks, columns in _LONG_TABLES.items():
        for column in columns if set(marks) <= set(table) else ():
            if column in table and column not in modelled and table[column].nunique(False) > 1:
                raise InputError(
                    f"The rows hold more than one {column}. Choose one, as in --where "
                    f"{column}={table[column].fillna(MISSING).iloc[0]}, or use --each {column}."
                )


def _pairs(options: Sequence[str]) -> dict[str, tuple[str, ...]]:
    pairs = {}
    for option in options:
        column, equals, values = option.partition("=")
        if not equals:
            raise InputError(f"Write {option!r} as column=value, or as column=one,two.")
        pairs[column.strip()] = tuple(value.strip() for value in values.split(","))
    return pairs
