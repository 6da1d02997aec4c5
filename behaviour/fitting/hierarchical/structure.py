"""How the units' parameters hang together. On each parameter's unbounded scale,

x[unit] = columns[unit] · coefficients + Σ over levels of weight[unit] · spread · effect[group]

where every effect is standard normal, and the last level has a group for each unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.priors import effect_prior, mean_prior
from behaviour.fitting.hierarchical.request import PriorSet
from behaviour.models.model import Model
from behaviour.statistics.design import Design, build_design
from behaviour.statistics.formula import INTERCEPT, Formula, RandomTerm, parse_formula
from behaviour.statistics.layout import (
    confounding_notes,
    with_default_random_part,
    with_known_litters,
)
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Codes, count, require_columns

MIN_ANIMALS = 3
MAX_UNITS = 5000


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
) -> Hierarchy:
    """`rows` has a row per unit: `animal`, the formula's columns, and any `litter` or `timepoint`.

    A formula with no random term gets those of the mixed models. Its fixed terms apply to the
    `varying` parameters, by default all. Units that lack a value in the formula are left out.
    """
    _refuse_discrete(model)
    parsed, rows = _read_formula(formula, rows), with_known_litters(rows.reset_index(drop=True))
    complete = rows.dropna(subset=parsed.columns)
    _check_size(complete)
    design = build_design(complete, _with_animals(parsed, complete))
    notes = [*map(_without_tests, design.notes), *confounding_notes(complete, parsed)]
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
        design, _levels(design), columns, free, np.array(densities), scales, tuple(notes)
    )


def _without_tests(note: str) -> str:
    """What the mixed models say of their F tests holds here for the coefficients."""
    return note.partition(" Each F test")[0].replace("F test", "coefficient")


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


def _with_animals(formula: Formula, rows: pd.DataFrame) -> Formula:
    """An animal's units are nested in it, whatever other random terms are asked for."""
    formula = with_default_random_part(formula, rows, "design")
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
