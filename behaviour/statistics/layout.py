"""What a study's layout implies: its default random part, and which factors are confounded."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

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
    return {name: column for name, column in found.items() if table[column].notna().any()}


def with_known_litters(table: pd.DataFrame) -> pd.DataFrame:
    """An animal of unknown litter counts as a litter of its own, rather than being dropped."""
    units = unit_columns(table)
    if not {"litter", "animal"} <= set(units) or table[units["litter"]].notna().all():
        return table
    own = "litter of " + table[units["animal"]].astype(str)
    return table.assign(**{units["litter"]: table[units["litter"]].astype(str).fillna(own)})


def rule_for(rule: RandomPart, df: str) -> RandomPart:
    """Containment needs nested groups, and litter by condition crosses the animals."""
    return "reduced" if (rule, df) == ("design", "containment") else rule


def with_default_random_part(formula: Formula, rows: pd.DataFrame, rule: RandomPart) -> Formula:
    """Give a formula that has no random term the one that the rows call for.

    By "design", that is an intercept for the litter, the animal, and the animal in each condition
    (time point, or factor that changes within animals) that it has several rows in, since animals
    differ in their response; and likewise for the litter in each condition, which "reduced"
    leaves out. A covariate that changes within animals gets a random slope.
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
        terms += [RandomTerm((units["litter"], *t.group[1:])) for t in terms if t.group[1:]]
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


def _animal_terms(formula: Formula, rows: pd.DataFrame, units: dict[str, str]) -> list[RandomTerm]:
    animal = units["animal"]
    animals = group_codes(rows, [animal])
    factors = [v.column for v in formula.predictors if is_factor(v, rows)]
    slopes = []
    for variable in formula.predictors:
        if not is_factor(variable, rows):
            values = numbers(rows[variable.column])
            if len(np.unique(values)) == 2:  # A factor coded as 0 and 1.
                factors.append(variable.column)
            elif _has_slopes(values, animals):
                slopes.append(variable)
    conditions: dict[bytes, str] = {}
    for column in [*([units["timepoint"]] if "timepoint" in units else []), *factors]:
        cells = group_codes(rows, [animal, column])
        if count(cells) > count(animals) and rows[column].notna().all():
            conditions.setdefault(cells.tobytes(), column)
    terms = [RandomTerm((animal,), (INTERCEPT, *_first_of_each_column(slopes)))]
    for size in range(1, len(conditions) + 1):
        terms += [RandomTerm((animal, *c)) for c in combinations(conditions.values(), size)]
    return terms


def _has_slopes(values: np.ndarray, animals: Codes) -> bool:
    """Whether the typical animal has the three values that tell its own slope from noise."""
    cells = combine(len(values), [animals, pd.factorize(values)[0]])
    first_rows = np.unique(cells, return_index=True)[1]
    return bool(np.median(np.bincount(animals[first_rows])) >= 3)


def _first_of_each_column(variables: Sequence[Variable]) -> list[tuple[Variable]]:
    return [(v,) for v in {v.column: v for v in reversed(variables)}.values()][::-1]
