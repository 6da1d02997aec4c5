"""All that a model needs apart from the outcome, so that many outcomes can share it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.fixed_effects import (
    FixedEffects,
    Values,
    build_fixed_effects,
    code_terms,
    independent_columns,
    observed_weights,
    type3_hypotheses,
)
from behaviour.statistics.formula import INTERCEPT, Formula, RandomTerm, quote, term_name
from behaviour.statistics.random_effects import Blocks, Component, build_blocks, build_component
from behaviour.statistics.reml import Likelihood, RemlProblem, lower_triangle
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Factor, count, group_codes, read_variable

MAX_RANDOM_EFFECTS = 12
NOT_ESTIMABLE = "not estimable: a cell of the design is empty, or its factors are confounded"


class InseparableVariancesError(InputError):
    """The random part has more variances than the rows can tell apart."""


@dataclass(frozen=True)
class Design:
    """A model's fixed and random parts on a set of rows.

    `formula` is what is fitted, and `notes` say how that differs from what was asked. `absorbed`
    maps each grouping that the fixed effects use up entirely (one litter for each treatment) to
    the changes of the coefficients that its groups' own effects would make.
    """

    formula: Formula
    rows: pd.DataFrame
    fixed: FixedEffects
    components: tuple[Component, ...]
    blocks: Blocks
    absorbed: dict[str, Array]
    notes: tuple[str, ...]
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def hypotheses(self) -> dict[str, Array]:
        return type3_hypotheses(self.fixed)

    @cached_property
    def to_basis(self) -> Array:
        """Turns functions of all the coefficients into functions of the orthonormal basis's."""
        return np.eye(len(self.fixed.kept))[:, self.fixed.kept] @ np.linalg.inv(self.fixed.triangle)

    def reasons(self, rows: Array, *, coefficients: bool = False) -> np.ndarray:
        """Why each linear function cannot be estimated; None where it can.

        A kept coefficient has a value by convention, even where cells are empty.
        """
        reasons = np.full(len(rows), None, object)
        for group, changes in self.absorbed.items():
            reasons[~self.fixed.unaffected(rows, changes)] = (
                f"not estimable: it cannot be told from chance differences by {group}, "
                f"as there is only one {group} in each group"
            )
        if coefficients:
            reasons[~self.fixed.kept] = NOT_ESTIMABLE
        elif not self.fixed.kept.all():
            reasons[~self.fixed.unaffected(rows, self.fixed.aliases)] = NOT_ESTIMABLE
        return reasons

    def problem(self, y: Array) -> RemlProblem:
        """The outcome in the rotated blocks, then in further blocks of pure residual noise."""
        x, patterns, noise_basis = self._rotated
        between = self.blocks.rotation @ y
        within = y - self._unrotation @ between
        explained = within @ noise_basis
        rest = np.linalg.norm(within - noise_basis @ explained)
        stacked = _pad(np.concatenate([between, explained, [rest]]), x.shape[0] * x.shape[1])
        sizes = tuple(component.size for component in self.components)
        n_free = len(y) - self.blocks.rank - len(explained)
        pure_error = float(rest / np.sqrt(n_free)) if n_free else np.nan
        return RemlProblem(x, stacked.reshape(*x.shape[:2], 1), patterns, len(y), sizes, pure_error)

    def conditional_residuals(self, y: Array, at: Likelihood) -> Array:
        """`y` less its fixed and predicted random parts, which is σ² W (y − Xβ)."""
        predicted = (at.marginal_residuals - at.theta[-1] * at.weighted_residuals).ravel()
        random_part = self._unrotation @ predicted[: self._unrotation.shape[1]]
        return y - self.fixed.basis @ at.beta - random_part

    @cached_property
    def within(self) -> Array:
        """What is left of the basis outside the span of the random effects."""
        return self.fixed.basis - self._unrotation @ (self.blocks.rotation @ self.fixed.basis)

    @cached_property
    def _unrotation(self) -> Any:
        return self.blocks.rotation.T.tocsr()

    @cached_property
    def _rotated(self) -> tuple[Array, Array, Array]:
        between = self.blocks.rotation @ self.fixed.basis
        noise_basis, lengths, axes = np.linalg.svd(self.within, full_matrices=False)
        used = lengths > 1e-9
        n_parameters, n_blocks, size, _ = self.blocks.patterns.shape
        noise = np.zeros((n_parameters, used.sum() // size + 1, size, size))
        noise[-1] = np.eye(size)
        x = np.vstack([between, lengths[used, None] * axes[used]])
        x = _pad(x, (n_blocks + noise.shape[1]) * size).reshape(-1, size, x.shape[1])
        return x, np.concatenate([self.blocks.patterns, noise], axis=1), noise_basis[:, used]


def build_design(rows: pd.DataFrame, formula: Formula, *, has_residual: bool = True) -> Design:
    """The design of `formula` on `rows`, which have no missing value in its columns.

    Counts have no residual variance of their own, so a term may then have a group for each row.
    """
    if len(rows) < 2:
        raise InputError(f"A model needs at least 2 complete rows, and there are {len(rows)}.")
    values = {variable: read_variable(variable, rows) for variable in formula.variables}
    for variable, value in values.items():
        if isinstance(value, Factor) and len(value.levels) < 2:
            raise InputError(
                f"{variable.name} has only the level {value.levels[0]!r} in the rows used, so "
                "there is nothing to compare. Take it out of the formula."
            )
    predictors = {variable: values[variable] for variable in formula.predictors}
    fixed = build_fixed_effects(formula.fixed, predictors, len(rows))
    if not 0 < fixed.kept.sum() < len(rows):
        raise InputError(
            f"{len(rows)} rows are too few for a model with {len(fixed.kept)} coefficients. "
            "Use fewer factors, or more animals."
        )
    components, absorbed, notes = _random_part(rows, formula, values, fixed, has_residual)
    if not fixed.kept.all():
        notes.append(
            f"Only {fixed.kept.sum()} of the {len(fixed.kept)} coefficients can be estimated, as "
            "cells are empty or predictors confounded. Each test is of the part of its term "
            "that the filled cells can tell."
        )
    notes += _predictor_notes(fixed)
    fitted = replace(formula, random=tuple(component.term for component in components))
    blocks = build_blocks(components, len(rows))
    design = Design(fitted, rows, fixed, tuple(components), blocks, absorbed, tuple(notes))
    if has_residual:
        _refuse_inseparable_variances(design)
    return design


def _random_part(
    rows: pd.DataFrame, formula: Formula, values: Values, fixed: FixedEffects, has_residual: bool
) -> tuple[list[Component], dict[str, Array], list[str]]:
    """The random terms that the data can estimate, those absorbed, and a note for the others."""
    components: list[Component] = []
    absorbed, notes = {}, []
    _refuse_repeated_intercepts(formula, values)
    for term in formula.random:
        component = _component(rows, term, values)
        z, n_groups = component.matrix(), count(component.groups)
        twins = [
            other.term
            for other in components
            if other.names == component.names and np.array_equal(other.groups, component.groups)
        ]
        if n_groups == 1:
            reason = f"all rows have the same {term.name}"
        elif has_residual and n_groups == len(rows) and len(component.names) == 1:
            reason = f"each {term.name} has one row, so it is the residual"
        elif twins:
            reason = f"it groups the rows just as {twins[0]} does"
        elif np.sum((z.T @ fixed.basis) ** 2) > (1 - 1e-9) * np.sum(component.columns**2):
            reason = f"the fixed effects already tell every {term.name} apart"
            changes = np.zeros((len(fixed.kept), z.shape[1]))
            changes[fixed.kept] = np.linalg.solve(fixed.triangle, (z.T @ fixed.basis).T)
            absorbed[term.name] = changes
        else:
            components.append(component)
            continue
        notes.append(f"{term} was left out: {reason}.")
    return components, absorbed, notes


def _component(rows: pd.DataFrame, term: RandomTerm, values: Values) -> Component:
    coded = code_terms(term.effects, values)
    names = [name for effect in coded for name in effect.names(values)]
    if len(names) > MAX_RANDOM_EFFECTS:
        raise InputError(
            f"{term} has {len(names)} correlated effects, and the limit is {MAX_RANDOM_EFFECTS}. "
            "For a factor with many levels, write (1 | animal) + (1 | animal:factor)."
        )
    weights = observed_weights({v: values[v] for effect in term.effects for v in effect})
    raw = np.hstack([effect.columns(weights, len(rows)) for effect in coded])
    if not independent_columns(raw).all():
        raise InputError(f"The effects in {term} are constant or repeat each other. Remove one.")
    return build_component(term, group_codes(rows, term.group), names, raw)


def _refuse_repeated_intercepts(formula: Formula, values: Values) -> None:
    """`(phase || animal)` gives each level of a factor an effect, which holds the intercept too."""
    for term in formula.random:
        factors = [e[0] for e in term.effects if len(e) == 1 and isinstance(values[e[0]], Factor)]
        if factors and INTERCEPT not in term.effects and RandomTerm(term.group) in formula.random:
            factor, group = factors[0], ":".join(map(quote, term.group))
            raise InputError(
                f"{factor.name} is a factor, and || on a factor is redundant. It means "
                f"(1 | {group}) + {term}, whose second term already holds the first, so their "
                f"variances cannot be told apart. Write ({factor} | {group}), or for fewer "
                f"variances (1 | {group}) + (1 | {group}:{quote(factor.column)})."
            )


def _refuse_inseparable_variances(design: Design) -> None:
    """Refuse variances that the data cannot tell apart: their information is not of full rank."""
    if not design.components:
        return
    problem = design.problem(np.zeros(len(design.rows)))
    theta = np.concatenate([lower_triangle(np.eye(size)) for size in (*problem.sizes, 1)])
    information = Likelihood(problem, theta).expected_information
    units = np.sqrt(np.maximum(information.diagonal(), 1e-9))
    if np.linalg.eigvalsh(information / units / units[:, None])[0] < 1e-6:
        raise InseparableVariancesError(
            f"The variances of {' + '.join(map(str, design.formula.random))} and the residual "
            f"cannot be told apart in these {len(design.rows)} rows. A random slope needs more "
            "rows in each group than it has effects; simplify the random part."
        )


def _predictor_notes(fixed: FixedEffects) -> list[str]:
    notes = []
    for variable, value in fixed.values.items():
        if isinstance(value, Factor):
            sizes = np.bincount(value.codes)
            if sizes.min() == 1 and np.median(sizes) > 3:
                lone = value.levels[sizes.argmin()]
                notes.append(f"Only one row has {variable.name} = {lone!r}. Is it misspelt?")
            continue
        distinct = np.unique(value.values)
        if 2 < len(distinct) < 6 and not variable.function and (distinct % 1 == 0).all():
            notes.append(
                f"{variable.name} is fitted as a straight line. If its {len(distinct)} values "
                f"are labels of groups, write factor({variable})."
            )
        crossed = [t.variables for t in fixed.terms if variable in t.variables and t.variables[1:]]
        if crossed and variable.function != "scale":
            others = term_name(tuple(v for v in crossed[0] if v != variable))
            notes.append(
                f"As in R, the test of {others} is where {variable.name} is 0. To test it at "
                "the mean, centre that variable, as scale() does."
            )
    return notes


def _pad(array: Array, length: int) -> Array:
    padded = np.zeros((length, *array.shape[1:]))
    padded[: len(array)] = array
    return padded
