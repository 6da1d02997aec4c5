"""What a study's layout implies: its default random part, and which factors are confounded."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from behaviour.readers.user_tables import animal_headings
from behaviour.statistics.formula import INTERCEPT, Formula, RandomTerm, Variable
from behaviour.statistics.variables import (
    Codes,
    combine,
    constant_within,
    count,
    group_codes,
    is_factor,
    numbers,
)

RandomPart = Literal["design", "reduced", "animal", "none"]
UNIT_COLUMNS = ("litter", "animal", "timepoint")


def unit_columns(table: pd.DataFrame) -> dict[str, str]:
    """The table's own spelling of each of `UNIT_COLUMNS` that it has values for."""
    found = {str(c).casefold(): c for c in table if str(c).casefold() in UNIT_COLUMNS}
    found |= {name: name for name in UNIT_COLUMNS if name in table}
    if headings := animal_headings(table.columns):
        found["animal"] = headings[0]
    return {name: column for name, column in found.items() if table[column].notna().any()}


def with_known_litters(table: pd.DataFrame) -> pd.DataFrame:
    """An animal of unknown litter counts as a litter of its own, rather than being dropped."""
    units = unit_columns(table)
    if not {"litter", "animal"} <= set(units) or table[units["litter"]].notna().all():
        return table
    own = "litter of " + table[units["animal"]].astype(str)
    return table.assign(**{units["litter"]: table[units["litter"]].astype(str).fillna(own)})


def rule_for(rule: RandomPart, df: str) -> RandomPart:
    """The rule to follow with this df method.

    Containment df need nested groups, and a term for the litter in each condition is not nested.
    """
    return "reduced" if (rule, df) == ("design", "containment") else rule


def with_default_random_part(formula: Formula, rows: pd.DataFrame, rule: RandomPart) -> Formula:
    """Give a formula that has no random term the one that the rows call for.

    By "design", that is an intercept for the litter, the animal, and the animal in each condition
    (time point, or factor that changes within animals) that it has several rows in, since animals
    differ in their response. Litters differ too, so the same goes for the litter in each condition
    and in each level of a factor that parts littermates, such as sex; "reduced" leaves those out.
    A covariate that changes within animals gets a random slope.
    """
    units = unit_columns(rows)
    if formula.random or rule == "none" or rows.empty:
        return formula
    if rule == "animal":
        terms = [RandomTerm((units["animal"],))] if "animal" in units else []
    else:
        terms = [RandomTerm((units[name],)) for name in ("litter", "animal") if name in units]
    if rule != "animal" and "animal" in units:
        terms[-1:] = _animal_terms(formula, rows, units)
    if rule == "design" and "litter" in units:
        conditions = [(), *(term.group[1:] for term in terms if term.group[1:])]
        parts = _subsets(_factors_within_litters(formula, rows, units))
        terms += [RandomTerm((units["litter"], *a, *b)) for a in parts for b in conditions if a + b]
    # From the innermost out, so that litters of one animal leave the animal's term in place.
    kept: dict[bytes, RandomTerm] = {}
    for term in sorted(terms, key=lambda term: term.group[0] == units.get("litter")):
        groups = group_codes(rows, term.group)
        if 1 < count(groups) < len(rows):
            kept.setdefault(groups.tobytes(), term)
    return replace(formula, random=tuple(term for term in terms if term in kept.values()))


def confounding_notes(rows: pd.DataFrame, formula: Formula) -> list[str]:
    """Sentences on the factors that go hand in hand with each other, with time or with cohort."""
    factors = [v.column for v in formula.predictors if is_factor(v, rows)]
    background = [c for c in ("timepoint", "cohort") if c in rows and c not in factors]
    background = [c for c in background if rows[c].notna().all()]
    codes = {name: group_codes(rows, [name]) for name in [*factors, *background]}
    notes = []
    for a, b in combinations(codes, 2):
        if a in background or min(count(codes[a]), count(codes[b])) < 2:
            continue
        a_by_b, b_by_a = constant_within(codes[a], codes[b]), constant_within(codes[b], codes[a])
        if b == "timepoint" and a_by_b:
            notes.append(
                f"{a} is confounded with time: at each time point every animal has the same "
                f"{a}, so its effect cannot be told from that of age, practice or time itself."
            )
        elif a_by_b or (b_by_a and b not in background):
            follows, leads = (a, b) if a_by_b else (b, a)
            notes.append(
                f"{a} and {b} are confounded: each {leads} has only one {follows}, so their "
                "effects cannot be wholly told apart."
            )
    return notes


def testable_factors(
    rows: pd.DataFrame, factors: Sequence[str], table: str
) -> tuple[list[str], list[str]]:
    """The factors that these rows can test, and a note on each of the others.

    `table` is what the notes call the rows.
    """
    by_grouping: dict[bytes, str] = {}
    notes = []
    for factor in dict.fromkeys(factors):
        if factor not in rows or rows[factor].nunique() < 2:
            notes.append(f"{factor} is not tested: it does not have two levels in {table}.")
            continue
        first = by_grouping.setdefault(group_codes(rows, [factor]).tobytes(), factor)
        if first != factor:
            notes.append(
                f"{factor} is confounded with {first}: they divide the data in the same way, so "
                f"what is reported for {first} may be due to either."
            )
    return list(by_grouping.values()), notes


def _animal_terms(formula: Formula, rows: pd.DataFrame, units: dict[str, str]) -> list[RandomTerm]:
    animal = units["animal"]
    animals = group_codes(rows, [animal])
    factors = factor_columns(formula, rows)
    slopes = [
        variable
        for variable in formula.predictors
        if variable.column not in factors and _has_slopes(numbers(rows[variable.column]), animals)
    ]
    times = [units["timepoint"]] if "timepoint" in units else []
    conditions = _dividing(rows, animal, [*times, *factors])
    own = RandomTerm((animal,), (INTERCEPT, *_first_of_each_column(slopes)))
    return [own, *(RandomTerm((animal, *subset)) for subset in _subsets(conditions)[1:])]


def _factors_within_litters(
    formula: Formula, rows: pd.DataFrame, units: dict[str, str]
) -> list[str]:
    """The factors that belong to an animal and differ between littermates."""
    factors = factor_columns(formula, rows)
    if "animal" in units:
        animals = group_codes(rows, [units["animal"]])
        factors = [name for name in factors if constant_within(group_codes(rows, [name]), animals)]
    return _dividing(rows, units["litter"], factors)


def factor_columns(formula: Formula, rows: pd.DataFrame) -> list[str]:
    """The factors, then the columns of numbers that code one as 0 and 1."""
    factors = [v.column for v in formula.predictors if is_factor(v, rows)]
    others = [v.column for v in formula.predictors if not is_factor(v, rows)]
    return factors + [name for name in others if len(np.unique(numbers(rows[name]))) == 2]


def _dividing(rows: pd.DataFrame, unit: str, columns: Sequence[str]) -> list[str]:
    """The columns that divide a unit's rows, each in a way of its own."""
    n_units = count(group_codes(rows, [unit]))
    found: dict[bytes, str] = {}
    for column in columns:
        cells = group_codes(rows, [unit, column])
        if count(cells) > n_units and rows[column].notna().all():
            found.setdefault(cells.tobytes(), column)
    return list(found.values())


def _subsets(columns: Sequence[str]) -> list[tuple[str, ...]]:
    """Every subset of the columns, from the empty one up."""
    return [each for size in range(len(columns) + 1) for each in combinations(columns, size)]


def _has_slopes(values: np.ndarray, animals: Codes) -> bool:
    """Whether the typical animal has the three values that tell its own slope from noise."""
    cells = combine(len(values), [animals, pd.factorize(values)[0]])
    first_rows = np.unique(cells, return_index=True)[1]
    return bool(np.median(np.bincount(animals[first_rows])) >= 3)


def _first_of_each_column(variables: Sequence[Variable]) -> list[tuple[Variable]]:
    return [(v,) for v in {v.column: v for v in reversed(variables)}.values()][::-1]
