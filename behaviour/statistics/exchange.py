"""Designs for permutation tests: which columns are tested, and what may be swapped for what."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.statistics.fixed_effects import FixedEffects, build_fixed_effects
from behaviour.statistics.formula import INTERCEPT, Formula, Term, term_name
from behaviour.statistics.layout import with_known_litters
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import (
    Codes,
    Covariate,
    Factor,
    count,
    group_codes,
    read_variable,
)

Scheme = Literal["animals", "litters", "within litters"]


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
    within litters is tested within them, and any other term on the litters' means.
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


def _centred(name: str, value: Factor | Covariate) -> Factor | Covariate:
    if isinstance(value, Covariate):
        return replace(value, values=value.values - value.values.mean())
    if len(value.levels) < 2:
        raise InputError(f"{name} has only the level {value.levels[0]!r} in the scanned animals.")
    return value


def _term_design(fixed: FixedEffects, index: int, litters: Codes) -> TermDesign:
    term, own_rows = fixed.terms[index].variables, np.eye(len(litters))
    name, direction = term_name(term), _direction(fixed, term)
    members = np.eye(count(litters))[litters]
    means = (members / members.sum(axis=0)).T
    within = own_rows - members @ means
    is_own, is_inner = fixed.term_of_column == index, _varies_within(fixed, within)
    tested = fixed.matrix[:, is_own]
    if is_inner[is_own].all():
        nuisance = fixed.matrix[:, ~is_own]
        return TermDesign(name, direction, "within litters", own_rows, tested, nuisance, litters)
    # Terms such as sex are estimated within litters and taken out of the means. As nuisances of
    # a dozen litters they would cost degrees of freedom, and raise the false positives.
    inner = fixed.matrix[:, is_inner]
    averaging = means @ (own_rows - inner @ np.linalg.pinv(within @ inner))
    nuisance = averaging @ fixed.matrix[:, ~is_own & ~is_inner]
    scheme: Scheme = "animals" if len(means) == len(litters) else "litters"
    blocks = np.zeros(len(means), np.intp) if term else None
    return TermDesign(name, direction, scheme, averaging, averaging @ tested, nuisance, blocks)


def _varies_within(fixed: FixedEffects, within: Array) -> NDArray[np.bool_]:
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
        if isinstance(value, Covariate):
            parts.append(f"the slope on {variable.name}")
        else:
            parts.append((" − " if len(value.levels) == 2 else " / ").join(value.levels))
    if len(parts) > 1:
        return " × ".join(f"({part})" for part in parts)
    return parts[0] if parts else "the mean"
