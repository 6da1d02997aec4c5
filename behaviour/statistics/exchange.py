"""Designs for permutation tests: which columns are tested, and what may be swapped for what."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.statistics.fixed_effects import FixedEffects, build_fixed_effects, observed_weights
from behaviour.statistics.formula import INTERCEPT, Formula, Term, term_name
from behaviour.statistics.layout import with_known_litters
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

Scheme = Literal["animals", "litters", "within litters"]
Mask = NDArray[np.bool_]

_ROUNDING = 1e-9
_MAX_ADDED_VARIANCE = 0.005


@dataclass(frozen=True, eq=False)
class TermDesign:
    """One term's test. Its units' data are `averaging` @ the animals' data."""

    term: str
    direction: str
    """What a positive t means, such as `female − male`."""
    scheme: Scheme
    averaging: Array  # (units, animals)
    tested: Array
    nuisance: Array
    blocks: Codes | None
    """Units are permuted within these. None means that their signs are flipped."""


def term_designs(
    animals: pd.DataFrame, formula: Formula, *, test_mean: bool = False
) -> list[TermDesign]:
    """A design for each term, adjusted for all the others, from a complete row for each animal.

    Littermates are not independent. As in a split-plot analysis, a term that varies mainly
    within litters is tested within them. Any other is tested on the litters' means, and an
    interaction of the two kinds on each litter's own effect.
    Covariates are centred, so a factor is tested at their means.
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
    has_litters = "litter" in animals and animals["litter"].notna().any()
    litters = (
        group_codes(with_known_litters(animals), ["litter"])
        if has_litters
        else np.arange(len(animals))
    )
    return [
        _term_design(fixed, index, litters)
        for index, term in enumerate(fixed.terms)
        if term.variables or test_mean
    ]


def _centred(name: str, value: Factor | CovariateValues) -> Factor | CovariateValues:
    if isinstance(value, CovariateValues):
        return replace(value, values=value.values - value.values.mean())
    if len(value.levels) < 2:
        raise InputError(f"{name} has only the level {value.levels[0]!r} in the scanned animals.")
    return value


def _term_design(fixed: FixedEffects, index: int, litters: Codes) -> TermDesign:
    term, own_rows = fixed.terms[index].variables, np.eye(len(litters))
    name, direction = term_name(term), _direction(fixed, term)
    members = np.eye(count(litters))[litters]
    summary = (members / members.sum(axis=0)).T
    within = own_rows - members @ summary
    is_own, is_inner = fixed.term_of_column == index, _varies_within(fixed, within)
    tested = fixed.matrix[:, is_own]
    if is_inner[is_own].all():
        slopes = _litter_slopes(fixed, index, litters, within)
        if slopes is None:
            others = fixed.matrix[:, ~is_own]
            return TermDesign(name, direction, "within litters", own_rows, tested, others, litters)
        summary = slopes
    averaging = _without_small_terms(fixed, summary, within, is_own, is_inner)
    nuisance = averaging @ fixed.matrix[:, ~is_own]
    nuisance[np.abs(nuisance) < _ROUNDING * np.abs(fixed.matrix[:, ~is_own]).max(axis=0)] = 0
    scheme: Scheme = "animals" if count(litters) == len(litters) else "litters"
    blocks = np.zeros(len(summary), np.intp) if term else None
    return TermDesign(name, direction, scheme, averaging, averaging @ tested, nuisance, blocks)


def _litter_slopes(fixed: FixedEffects, index: int, litters: Codes, within: Array) -> Array | None:
    """For a term such as sex × treatment, the matrix that gives each litter's own sex effect.

    Litters may differ in that effect, and it was litters that were treated. None for a term with
    no factor of the litters, or whose other part has more than one degree of freedom.
    """
    term, weights = fixed.terms[index], observed_weights(fixed.values)
    inner = tuple(v for v in term.variables if not constant_within(weights[v], litters))
    column = within @ replace(term, variables=inner).columns(weights, len(litters))
    if inner == term.variables or column.shape[1] > 1:
        return None
    rows = np.eye(count(litters))[litters].T * column.T
    sizes = (rows**2).sum(axis=1, keepdims=True)
    varies = sizes[:, 0] > _ROUNDING * sizes.max()
    slopes: Array = rows[varies] / sizes[varies]
    return slopes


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
