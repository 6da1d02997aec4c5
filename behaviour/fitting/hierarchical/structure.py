"""How the units' parameters hang together. On each parameter's unbounded scale,

x[unit] = columns[unit] · coefficients + Σ over levels of weight[unit] · spread · effect[group]

where every effect is standard normal, and the last level has a group for each unit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.request import PriorSet
from behaviour.models.model import Model
from behaviour.models.parameters import KAPPA, STIMULUS_STICKINESS, Parameter
from behaviour.statistics.design import Design, build_design
from behaviour.statistics.formula import INTERCEPT, Formula, RandomTerm, parse_formula
from behaviour.statistics.layout import (
    cluster_columns,
    confounding_notes,
    with_default_random_part,
    with_known_litters,
)
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Codes, count, require_columns

MIN_ANIMALS = 3
MAX_UNITS = 5000
# The parameters that Table 2.1 of Zühlsdorff (2022) gives a prior.
_TABLE_RATES = ("alpha", "alpha_reward", "alpha_nonreward", "experience_decay", "payoff_decay")
_TABLE_STICKINESS = (KAPPA.name, STIMULUS_STICKINESS.name)


@dataclass(frozen=True)
class Level:
    """One source of spread, such as litters. `groups` and `weights` have an entry per unit."""

    name: str
    groups: Codes
    weights: Array

    @property
    def size(self) -> int:
        return count(self.groups)


@dataclass(frozen=True)
class Hierarchy:
    """`design.rows` describes the units that are fitted; its index is their place in the input."""

    design: Design
    levels: tuple[Level, ...]  # from the fewest groups to the most
    columns: Array  # (units, coefficients), in the coordinates that have independent priors
    free: NDArray[np.bool_]  # (coefficients, parameters); the others are 0
    priors: Array  # a `LogPrior` for each free coefficient
    spread_scales: Array  # (parameters,): of the half-normal prior of each spread
    notes: tuple[str, ...]
    n_means: int = 1  # how many of the first `columns` are means rather than effects

    @property
    def to_design(self) -> Array:
        """Turns coefficients of `columns` into those of the formula's own terms."""
        return self.design.to_basis @ self.design.fixed.basis.T @ self.columns


def build_hierarchy(
    model: Model,
    rows: pd.DataFrame,
    formula: str = "1",
    *,
    priors: PriorSet = "weak",
    varying: Sequence[str] | None = None,
    clusters: Sequence[str] = (),
) -> Hierarchy:
    """`rows` has a row per unit: `animal`, the formula's columns, any clusters and `timepoint`.

    A formula with no random term gets those of the mixed models. Its fixed terms apply to the
    `varying` parameters, by default all. Units that lack a value in the formula are left out.
    """
    _refuse_discrete(model)
    parsed, clusters = _read_formula(formula, rows), cluster_columns(rows, clusters)
    rows = with_known_litters(rows.reset_index(drop=True), clusters)
    complete = rows.dropna(subset=parsed.columns)
    _check_size(complete)
    design = build_design(complete, _with_animals(parsed, complete, clusters))
    notes = [*design.notes, *confounding_notes(complete, parsed)]
    if len(complete) < len(rows):
        lacking = ", ".join(name for name in parsed.columns if rows[name].isna().any())
        notes.append(f"{len(rows) - len(complete)} of {len(rows)} units have no {lacking}, and "
                     "were left out.")  # fmt: skip
    varies = np.array([varying is None or name in varying for name in model.names])
    columns, n_means = _coordinates(design, by_cell=priors == "thesis" and bool(varies.all()))
    free = varies | (np.arange(columns.shape[1]) < n_means)[:, None]
    densities = [
        mean_prior(model.parameters[k], priors)
        if j < n_means
        else effect_prior(model.parameters[k])
        for j, k in np.argwhere(free)
    ]
    scales = np.array([each.prior[1] for each in model.parameters], dtype=float)
    return Hierarchy(
        design, _levels(design), columns, free, np.array(densities), scales, tuple(notes), n_means
    )


def _refuse_discrete(model: Model) -> None:
    for each in model.parameters:
        if each.discrete:
            raise InputError(
                f"mcmc needs continuous parameters, and {each.name} takes whole values. Fix it, "
                f"as in {model.name}({each.name}={each.grid[0]:g}), and compare the values."
            )


def _read_formula(text: str, rows: pd.DataFrame) -> Formula:
    formula = parse_formula(text, rows.columns)
    if formula.response:
        raise InputError(
            f"Leave {formula.response} ~ out of the formula, which applies to every parameter. "
            "To confine it to some, name them as `varying`."
        )
    if INTERCEPT not in formula.fixed:
        raise InputError("A hierarchical formula needs its intercept. Remove the 0 or the - 1.")
    require_columns(rows, formula.columns)
    return formula


def _check_size(rows: pd.DataFrame) -> None:
    if (n_animals := rows["animal"].nunique()) < MIN_ANIMALS:
        raise InputError(
            f"mcmc learns how animals differ, and needs at least {MIN_ANIMALS} with a value in "
            f"every column of the formula; there are {n_animals}. Use the map method."
        )
    if len(rows) > MAX_UNITS:
        raise InputError(
            f"mcmc takes up to {MAX_UNITS:,} units, and there are {len(rows):,}. Pool the sessions."
        )


def _with_animals(formula: Formula, rows: pd.DataFrame, clusters: Sequence[str]) -> Formula:
    """An animal's units are nested in it, whatever other random terms are asked for."""
    formula = with_default_random_part(formula, rows, "design", clusters)
    if rows["animal"].is_unique or any(term.group == ("animal",) for term in formula.random):
        return formula
    return replace(formula, random=(*formula.random, RandomTerm(("animal",))))


def _coordinates(design: Design, by_cell: bool) -> tuple[Array, int]:
    """The columns, and how many of the first are means rather than effects.

    The thesis gives each group's mean its own prior, which needs a coefficient for each cell.
    Otherwise there is the mean of all units, and effects that are orthonormal, so that the prior
    depends neither on the order of a factor's levels nor on a score's units.
    """
    basis = design.fixed.basis
    cells, cell_of = np.unique(design.fixed.matrix, axis=0, return_inverse=True)
    if by_cell and len(cells) == basis.shape[1]:
        return np.eye(len(cells))[cell_of], len(cells)
    return np.ascontiguousarray(basis / basis[0, 0]), 1


def _levels(design: Design) -> tuple[Level, ...]:
    levels = [
        Level(
            each.term.name if effect == "(Intercept)" else f"{effect} (per SD) | {each.term.name}",
            each.groups,
            weights,
        )
        for each in design.components
        for effect, weights in zip(each.names, each.columns.T, strict=True)
    ]
    n_units = len(design.rows)
    name = "animal" if design.rows["animal"].is_unique else "unit"
    own = Level(name, np.arange(n_units), np.ones(n_units))
    return (*sorted(levels, key=lambda level: level.size), own)


class LogPrior(NamedTuple):
    """One form for a normal, the logit of a beta, and the log of a gamma or of its reciprocal:

    constant − precision (x − mean)² / 2 + slope x − bend log(1 + exp(x)) − rate exp(sign x)
    """

    constant: float
    mean: float = 0.0
    precision: float = 0.0
    slope: float = 0.0
    bend: float = 0.0
    rate: float = 0.0
    sign: float = 0.0


def normal(mean: float, sd: float) -> LogPrior:
    return LogPrior(-math.log(sd * math.sqrt(2 * math.pi)), mean, sd**-2.0)


def logit_of_beta(a: float, b: float) -> LogPrior:
    return LogPrior(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b), slope=a, bend=a + b)


def log_of_gamma(shape: float, rate: float, sign: float = 1.0) -> LogPrior:
    """With a `sign` of −1, the reciprocal has the gamma distribution."""
    constant = shape * math.log(rate) - math.lgamma(shape)
    return LogPrior(constant, slope=sign * shape, rate=rate, sign=sign)


def mean_prior(parameter: Parameter, priors: PriorSet) -> LogPrior:
    """Table 2.1 of Zühlsdorff (2022) if asked for, and otherwise the parameter's own prior.

    The table's gamma is for a weight that multiplies, so a temperature gets its reciprocal.
    """
    if priors == "thesis":
        if parameter.scale == "logit" and parameter.name in _TABLE_RATES:
            return logit_of_beta(1.2, 1.2)
        if parameter.scale == "log" and parameter.name in ("beta", "inverse_temperature"):
            return log_of_gamma(4.82, 0.88, -1.0 if parameter.divides else 1.0)
        if parameter.scale == "identity" and parameter.name in _TABLE_STICKINESS:
            return normal(0.0, 1.0)
    return normal(*parameter.prior)


def effect_prior(parameter: Parameter) -> LogPrior:
    """For a standardised predictor. Two equal groups then differ by the parameter's prior SD."""
    return normal(0.0, parameter.prior[1] / 2)
