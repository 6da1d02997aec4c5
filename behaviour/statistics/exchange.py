"""Designs for permutation tests: which columns are tested, and what may be swapped for what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.statistics.fixed_effects import FixedEffects, build_fixed_effects, observed_weights
from behaviour.statistics.formula import INTERCEPT, Formula, Term, term_name
from behaviour.statistics.layout import cluster_columns, random_clusters, with_known_litters
from behaviour.statistics.random_effects import linked_rows
from behaviour.statistics.sandwich import has_enough_clusters
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import (
    Codes,
    CovariateValues,
    Factor,
    constant_within,
    count,
    group_codes,
    read_variable,
)

Mask = NDArray[np.bool_]

_ROUNDING = 1e-9
_MAX_ADDED_VARIANCE = 0.005
# Swapping is safe with unequal spreads as long as no unit weighs more than this times another.
_MAX_IMBALANCE = 1.21


@dataclass(frozen=True, eq=False)
class TermDesign:
    """One term's test. Its units' data are `averaging` @ the animals' data."""

    term: str
    direction: str
    """What a positive t means, such as `female − male`."""
    scheme: str
    """What is shuffled, such as `animals`, `litters` or `within litters`."""
    averaging: Array  # (units, animals)
    tested: Array
    nuisance: Array
    blocks: Codes | None
    """Units are permuted within these. None means that their signs are flipped."""
    rows_per_unit: int = 1
    """A litter can give several contrasts, which are consecutive rows and move together."""


def term_designs(
    animals: pd.DataFrame,
    formula: Formula,
    *,
    test_mean: bool = False,
    clusters: Sequence[str] | None = None,
    equal_spreads: bool = False,
) -> list[TermDesign]:
    """A design for each term, adjusted for all the others, from a complete row for each animal.

    Littermates are not independent. As in a split-plot analysis, a term that varies mainly
    within litters is tested within them. Any other is tested on the litters' means, and an
    interaction of the two kinds on each litter's own effect. The same goes for each of `clusters`,
    by default the litters and cages, and a term is tested by the coarsest that it is given to.
    Groups of unlike size may differ in spread, so their signs are flipped in place of swapping
    them, unless `equal_spreads`. Covariates are centred, so a factor is tested at their means.
    """
    if formula.random or INTERCEPT not in formula.fixed:
        raise InputError(
            "A voxel-wise formula takes fixed terms only, and keeps its intercept: animals and "
            "litters are allowed for by the permutations."
        )
    values = {v: _centred(v.name, read_variable(v, animals)) for v in formula.predictors}
    fixed = build_fixed_effects(formula.fixed, values, len(animals))
    if not fixed.kept.all():
        raise InputError(
            f"{fixed.names[int(np.argmin(fixed.kept))]} cannot be estimated from these "
            f"{len(animals)} animals: a group is empty, or two terms are confounded."
        )
    clusters = random_clusters(formula, cluster_columns(animals) if clusters is None else clusters)
    known = with_known_litters(animals, clusters)
    groupings = {_plural(name): group_codes(known, [name]) for name in clusters}
    designs = []
    for index, term in enumerate(fixed.terms):
        if term.variables or test_mean:
            design = _safest_design(fixed, index, groupings)
            is_of_groups = len(term.codings) == len(term.variables)
            designs.append(
                _flipped_if_uneven(design) if is_of_groups and not equal_spreads else design
            )
    return designs


def _plural(column: str) -> str:
    """What the results call a grouping's units."""
    return f"{column.casefold()}s" if column.casefold() in ("litter", "cage") else column


def _safest_design(fixed: FixedEffects, index: int, groupings: dict[str, Codes]) -> TermDesign:
    """The test across the fewest units, or else the one within the smallest."""
    n_animals = len(fixed.matrix)
    groupings = {name: codes for name, codes in groupings.items() if count(codes) < n_animals}
    groupings = groupings or {"animals": np.arange(n_animals)}
    designs = {name: _term_design(fixed, index, codes, name) for name, codes in groupings.items()}
    across = [name for name, design in designs.items() if design.scheme == name]
    if not across:
        return designs[max(groupings, key=lambda name: count(groupings[name]))]
    if len(across) == 1:
        others = {name: codes for name, codes in groupings.items() if name not in across}
        return _in_blocks(designs[across[0]], groupings[across[0]], others)
    coarsest = min(across, key=lambda name: count(groupings[name]))
    linked = linked_rows([groupings[name] for name in across])
    if count(linked) < count(groupings[coarsest]) and has_enough_clusters(linked):
        joint = _term_design(fixed, index, linked, name := " with ".join(across))
        if joint.scheme == name:
            return joint
    return designs[coarsest]


def _in_blocks(design: TermDesign, units: Codes, others: dict[str, Codes]) -> TermDesign:
    """Cages that were treated differently within each litter are swapped within their litters."""
    for name, codes in others.items():
        is_nested = constant_within(codes, units) and has_enough_clusters(codes)
        if is_nested and design.blocks is not None and design.rows_per_unit == 1:
            blocks = codes[np.abs(design.averaging).argmax(axis=1)]
            return replace(design, blocks=blocks, scheme=f"{design.scheme} within {name}")
    return design


def _flipped_if_uneven(design: TermDesign) -> TermDesign:
    """A flipped residual stays with its own unit, and so keeps its group's spread."""
    if design.blocks is None or count(design.blocks) > design.rows_per_unit:
        return design
    others = np.c_[design.nuisance, np.eye(design.rows_per_unit)[design.blocks]]
    rest = design.tested - others @ np.linalg.lstsq(others, design.tested, rcond=1e-10)[0]
    shares = (
        (np.linalg.qr(rest)[0] ** 2).reshape(-1, design.rows_per_unit * rest.shape[1]).sum(axis=1)
    )
    # Each unit's share of the test, averaged over the units that it counts in the same way.
    groups = np.unique(
        np.sign(design.tested.round(6))[:: design.rows_per_unit], axis=0, return_inverse=True
    )[1]
    weights = np.bincount(groups, shares) / np.bincount(groups)
    if weights.max() <= _MAX_IMBALANCE**2 * weights.min():
        return design
    return replace(design, nuisance=others, blocks=None, scheme=f"signs of {design.scheme}")


def _centred(name: str, value: Factor | CovariateValues) -> Factor | CovariateValues:
    if isinstance(value, CovariateValues):
        return replace(value, values=value.values - value.values.mean())
    if len(value.levels) < 2:
        raise InputError(f"{name} has only the level {value.levels[0]!r} in the scanned animals.")
    return value


def _term_design(fixed: FixedEffects, index: int, litters: Codes, units: str) -> TermDesign:
    term, own_rows = fixed.terms[index].variables, np.eye(len(litters))
    name, direction = term_name(term), _direction(fixed, term)
    members = np.eye(count(litters))[litters]
    summary = (members / members.sum(axis=0)).T
    within = own_rows - members @ summary
    is_own, is_inner = fixed.term_of_column == index, _varies_within(fixed, within)
    tested = fixed.matrix[:, is_own]
    if is_inner[is_own].all():
        weights = observed_weights(fixed.values)
        outer = tuple(v for v in term if constant_within(weights[v], litters))
        if not outer:
            others = fixed.matrix[:, ~is_own]
            return TermDesign(name, direction, f"within {units}", own_rows, tested, others, litters)
        inner = replace(fixed.terms[index], variables=tuple(v for v in term if v not in outer))
        slopes, first_animals = _litter_slopes(
            inner.columns(weights, len(litters)), litters, within
        )
        if (n_rows := slopes.shape[1]) > 1:
            of_animal = replace(fixed.terms[index], variables=outer).columns(weights, len(litters))
            tested = np.kron(of_animal[first_animals], np.eye(n_rows))
            averaging = slopes.reshape(len(tested), -1)
            nuisance, contrasts = (
                _nuisance(fixed, averaging, is_own),
                np.arange(len(tested)) % n_rows,
            )
            return TermDesign(
                name, direction, units, averaging, tested, nuisance, contrasts, n_rows
            )
        summary = slopes[:, 0]
    averaging = _without_small_terms(fixed, summary, within, is_own, is_inner)
    nuisance = _nuisance(fixed, averaging, is_own)
    blocks = np.zeros(len(summary), np.intp) if term else None
    return TermDesign(name, direction, units, averaging, averaging @ tested, nuisance, blocks)


def _nuisance(fixed: FixedEffects, averaging: Array, is_own: Mask) -> Array:
    """The other terms' columns in the units, with what rounding left of a zero removed."""
    others = fixed.matrix[:, ~is_own]
    nuisance = averaging @ others
    return np.where(np.abs(nuisance) < _ROUNDING * np.abs(others).max(axis=0), 0, nuisance)


def _litter_slopes(columns: Array, litters: Codes, within: Array) -> tuple[Array, Codes]:
    """For a term such as sex × treatment, what gives each litter's own effect of the `columns`.

    Litters may differ in that effect, and it was litters that were treated. Returns the (litters,
    columns, animals) weights for the litters that have such an effect, and an animal of each.
    """
    columns = within @ columns
    if columns.shape[1] > 1:  # So that F weighs all the contrasts alike.
        columns = np.linalg.qr(columns)[0]
    own = np.eye(count(litters))[litters].T[:, :, None] * columns
    sizes = (own**2).sum(axis=(1, 2))
    varies = sizes > _ROUNDING * sizes.max()
    # A litter that lacks a level takes that part of its effect from all the litters together.
    pooled = np.linalg.pinv(columns)
    slopes = pooled + np.linalg.pinv(own[varies], rcond=_ROUNDING) @ (within - columns @ pooled)
    return slopes, np.unique(litters, return_index=True)[1][varies]


def _without_small_terms(
    fixed: FixedEffects, summary: Array, within: Array, is_own: Mask, is_inner: Mask
) -> Array:
    """`summary`, less the columns that can be estimated within litters and barely touch the test.

    A slightly uneven sex ratio is one. As a nuisance among a dozen litters it would raise the false
    positives. But the error of a subtracted estimate goes into the test unseen, so a column that
    differs between the tested groups stays in, as a nuisance.
    """
    inner = fixed.matrix[:, is_inner]
    estimators = np.linalg.pinv(within @ inner)
    tested = summary @ fixed.matrix[:, is_own]
    centred = tested - tested.mean(axis=0)
    contrast = (centred if np.abs(centred).max() > _ROUNDING else tested).T @ summary
    added_variance = ((contrast @ inner) ** 2).sum(axis=0) * (estimators**2).sum(axis=1)
    is_small = (added_variance <= _MAX_ADDED_VARIANCE * (contrast**2).sum()) & ~is_own[is_inner]
    # A column that is the same in every litter's summary is only their mean, and costs nothing.
    is_small &= np.ptp(summary @ inner, axis=0) > _ROUNDING * np.abs(inner).max(axis=0)
    averaging: Array = summary - summary @ inner[:, is_small] @ estimators[is_small]
    return averaging


def _varies_within(fixed: FixedEffects, within: Array) -> Mask:
    """For each column, whether half or more of what its term can tell lies within litters."""
    inner = np.zeros(len(fixed.term_of_column), bool)
    for index in range(len(fixed.terms)):
        own = fixed.term_of_column == index
        tested, others = fixed.matrix[:, own], fixed.matrix[:, ~own]
        inner[own] = 2 * _information(within @ tested, within @ others) >= _information(
            tested, others
        )
    return inner


def _information(tested: Array, nuisance: Array) -> float:
    """The variation, beyond the nuisance's, in the least well determined of the tested columns."""
    rest = tested - nuisance @ np.linalg.lstsq(nuisance, tested, rcond=1e-10)[0]
    return float(np.linalg.eigvalsh(rest.T @ rest)[0])


def _direction(fixed: FixedEffects, term: Term) -> str:
    parts = []
    for variable in term:
        value = fixed.values[variable]
        if isinstance(value, CovariateValues):
            parts.append(f"the slope on {variable.name}")
        else:
            parts.append((" − " if len(value.levels) == 2 else " / ").join(value.levels))
    if len(parts) > 1:
        return " × ".join(f"({part})" for part in parts)
    return parts[0] if parts else "the mean"
