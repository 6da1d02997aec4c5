"""What a study's layout implies: its default random part, and which factors are confounded."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from behaviour.names import is_cluster_heading
from behaviour.readers.user_tables import animal_headings
from behaviour.statistics.formula import INTERCEPT, Formula, RandomTerm, Variable, term_name
from behaviour.statistics.sandwich import MIN_CLUSTERS
from behaviour.statistics.variables import (
    Codes,
    combine,
    constant_within,
    count,
    group_codes,
    is_factor,
    numbers,
    require_columns,
)

RandomPart = Literal["design", "reduced", "animal", "none"]
UNIT_COLUMNS = ("litter", "animal", "timepoint")
# A number with no more values than this, such as a dose, marks groups.
_MAX_GROUP_VALUES = 5


def unit_columns(table: pd.DataFrame) -> dict[str, str]:
    """The table's own spelling of each of `UNIT_COLUMNS` that it has values for."""
    found = {str(c).casefold(): c for c in table if str(c).casefold() in UNIT_COLUMNS}
    found |= {name: name for name in UNIT_COLUMNS if name in table}
    if headings := animal_headings(table.columns):
        found["animal"] = headings[0]
    return {name: column for name, column in found.items() if table[column].notna().any()}


def cluster_columns(
    table: pd.DataFrame, declared: Sequence[str] = (), df: str = "robust"
) -> list[str]:
    """The groupings of animals: `litter`, those `declared`, and any headed as litters or cages.

    The last kind is left out under a classical df method, which is asked for to repeat numbers.
    """
    require_columns(table, declared)
    found = [column for name, column in unit_columns(table).items() if name == "litter"]
    found += declared
    if df in ("robust", "asymptotic"):
        found += [name for name in table if is_cluster_heading(str(name))]
    return [name for name in dict.fromkeys(found) if table[name].notna().any()]


def with_known_litters(table: pd.DataFrame, clusters: Sequence[str] | None = None) -> pd.DataFrame:
    """An animal of unknown litter or cage counts as one of its own, rather than being dropped."""
    animal = unit_columns(table).get("animal")
    known = {}
    for name in cluster_columns(table) if clusters is None else clusters:
        if table[name].isna().any() and (animal or name.casefold() != "litter"):
            own = table[animal] if animal else pd.Series(range(len(table)), table.index)
            known[name] = table[name].astype(str).fillna(f"{name.casefold()} of " + own.astype(str))
    return table.assign(**known) if known else table


def random_clusters(formula: Formula, clusters: Sequence[str]) -> list[str]:
    """Those that can have a random term. A cage that the formula tests is a factor instead."""
    return [name for name in clusters if name.casefold() == "litter" or name not in formula.columns]


def unused_cluster_notes(
    rows: pd.DataFrame, formula: Formula, declared: Sequence[str], df: str, rule: RandomPart
) -> list[str]:
    """A sentence on each litter, cage or other grouping that the model does not allow for."""
    is_ours = not formula.random and rule in ("design", "reduced")
    used = [*formula.columns, *(cluster_columns(rows, declared, df) if is_ours else ())]
    animal = unit_columns(rows).get("animal")
    n_animals = rows[animal].nunique() if animal else len(rows)
    remedy = "declare it as a cluster" if is_ours else "add it to the random part"
    return [
        f"The model does not allow for {name}. If animals that share it are alike, {remedy}."
        for name in cluster_columns(rows, declared)
        if name not in used and 1 < rows[name].nunique() < n_animals
    ]


def rule_for(rule: RandomPart, df: str) -> RandomPart:
    """The rule to follow with this df method.

    Containment df need nested groups, and a term for the litter in each condition is not nested.
    """
    return "reduced" if (rule, df) == ("design", "containment") else rule


def with_default_random_part(
    formula: Formula, rows: pd.DataFrame, rule: RandomPart, clusters: Sequence[str] | None = None
) -> Formula:
    """Give a formula that has no random term the one that the rows call for.

    By "design", that is an intercept for the litter, the animal, and the animal in each condition
    (time point, or factor that changes within animals) that it has several rows in, since animals
    differ in their response. Litters differ too, so the same goes for the litter in each condition
    and in each level of a factor that parts littermates, such as sex; "reduced" leaves those out.
    A covariate that changes within animals gets a random slope. Each of `clusters`, by default the
    `cluster_columns`, is treated as the litter is.
    """
    units = unit_columns(rows)
    if formula.random or rule == "none" or rows.empty:
        return formula
    clusters = random_clusters(formula, cluster_columns(rows) if clusters is None else clusters)
    if rule == "animal":
        clusters, own = [], [RandomTerm((units["animal"],))] if "animal" in units else []
    else:
        own = _animal_terms(formula, rows, units) if "animal" in units else []
    terms = [*(RandomTerm((name,)) for name in clusters), *own]
    conditions = [(), *(term.group[1:] for term in own[1:])]
    for name in clusters if rule == "design" else ():
        parts = _subsets(_factors_within_cluster(formula, rows, name, units.get("animal")))
        shared = conditions[:1] if _is_only_housing(formula, rows, name) else conditions
        terms += [RandomTerm((name, *a, *b)) for a in parts for b in shared if a + b]
    # From the innermost out, so that litters of one animal leave the animal's term in place.
    kept: dict[bytes, RandomTerm] = {}
    for term in sorted(terms, key=lambda term: term.group[0] in clusters):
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


def _is_only_housing(formula: Formula, rows: pd.DataFrame, cluster: str) -> bool:
    """Whether these are a few cages that no factor is given to.

    A dose within each animal is then tested on the animals, as the cages would leave it no df.
    """
    cages = group_codes(rows, [cluster])
    if cluster.casefold() == "litter" or count(cages) >= MIN_CLUSTERS:
        return False
    factors = (group_codes(rows, [name]) for name in factor_columns(formula, rows))
    return not any(constant_within(codes, cages) for codes in factors)


def _factors_within_cluster(
    formula: Formula, rows: pd.DataFrame, cluster: str, animal: str | None
) -> list[str]:
    """The factors that belong to an animal and differ between littermates or cagemates."""
    factors = factor_columns(formula, rows)
    if animal:
        animals = group_codes(rows, [animal])
        factors = [name for name in factors if constant_within(group_codes(rows, [name]), animals)]
    return _dividing(rows, cluster, factors)


def spread_columns(formula: Formula, rows: pd.DataFrame) -> list[str]:
    """The predictors that make groups, each of which may have a spread of its own."""
    return [
        variable.column
        for variable in formula.predictors
        if is_factor(variable, rows) or rows[variable.column].nunique() <= _MAX_GROUP_VALUES
    ]


def trait_terms(formula: Formula, rows: pd.DataFrame) -> list[str]:
    """The slopes on measurements that each animal has one of, and that are in no interaction."""
    if (animal := unit_columns(rows).get("animal")) is None:
        return []
    others = {variable.column for term in formula.fixed if term[1:] for variable in term}
    others.update(spread_columns(formula, rows))
    animals = group_codes(rows, [animal])
    return [
        term_name((variable,))
        for variable in formula.predictors
        if variable.column not in others
        and constant_within(numbers(rows[variable.column]), animals)
    ]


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
