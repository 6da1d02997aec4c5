"""Estimated marginal means and their contrasts, as emmeans has them.

A mean weights the levels of the other factors equally, and holds covariates at their mean, or
halfway between their values if they have only two. An offset is held at 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Literal

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.design import Design
from behaviour.statistics.fit import MixedFit
from behaviour.statistics.formula import Variable, parse_formula, quote
from behaviour.statistics.multiplicity import (
    holm,
    t_critical,
    t_p_value,
    tukey_critical,
    tukey_p_value,
)
from behaviour.statistics.scales import SCALES, Array
from behaviour.statistics.tidy import estimates
from behaviour.statistics.variables import Factor, choices

Adjustment = Literal["tukey", "holm", "none"]
MAX_CONTRASTS = 20_000


@dataclass(frozen=True)
class Comparison:
    """The levels of the factors `of`, compared within each level of the factors `by`."""

    of: tuple[str, ...]
    by: tuple[str, ...] = ()

    def __str__(self) -> str:
        sides = [":".join(map(quote, side)) for side in (self.of, self.by) if side]
        return " | ".join(sides)


@dataclass(frozen=True)
class LinearFunctions:
    """Linear functions of the coefficients. `families` has (rows, means compared) for each run."""

    labels: dict[str, pd.api.extensions.ExtensionArray]
    rows: Array
    reasons: np.ndarray
    families: list[tuple[slice, int]]


def parse_comparison(text: str, columns: Sequence[str] = ()) -> Comparison:
    """Read `stress | sex:treatment`. Either side joins its factors with `:` or `*`."""
    of, _, by = text.partition("|")
    sides = [parse_formula(side, columns).columns if side.strip() else [] for side in (of, by)]
    return Comparison(tuple(sides[0]), tuple(sides[1]))


def factor_terms(design: Design) -> list[tuple[str, ...]]:
    """The sets of factors that the model's terms cross."""
    sets = (tuple(variable.name for variable in term.codings) for term in design.fixed.terms)
    return [factors for factors in dict.fromkeys(sets) if factors]


def simple_comparisons(terms: Sequence[tuple[str, ...]]) -> list[Comparison]:
    """Each factor overall, and within the levels of the factors that it interacts with."""
    return [
        Comparison((factor,), tuple(other for other in factors if other != factor))
        for factors in dict.fromkeys(terms)
        for factor in factors
    ]


def marginal_means(fit: MixedFit, comparisons: Sequence[Comparison] | None = None) -> pd.DataFrame:
    """Means with 95% limits, in the outcome's own units; by default, those of every term.

    On a log or logit scale, the mean and its limits are transformed back, the standard error is
    by the delta method, and the `link` columns keep the values on that scale.
    """
    if comparisons is None:
        comparisons = [Comparison(factors) for factors in factor_terms(fit.design)]
    functions = linear_functions(fit.design, tuple(comparisons), pairs=False)
    estimate, error, df, reasons = estimates(fit, functions.rows, functions.reasons)
    margin, scale = t_critical(df) * error, SCALES[fit.scale]
    return pd.DataFrame(
        functions.labels
        | {
            "estimate": scale.inverse(estimate),
            "std.error": scale.slope(estimate) * error,
            "df": df,
            "conf.low": scale.inverse(estimate - margin),
            "conf.high": scale.inverse(estimate + margin),
            "scale": fit.scale,
            "link.estimate": estimate,
            "link.std.error": error,
            "reason": reasons,
        }
    )


def contrasts(
    fit: MixedFit, comparisons: Sequence[Comparison] | None = None, *, adjust: Adjustment = "tukey"
) -> pd.DataFrame:
    """`level1` minus `level2` on the test scale, for every pair; by default, the simple effects.

    Each level of `by` is a family. Its 95% limits hold jointly: Tukey's, or Bonferroni's with
    Holm. `effect.size` is the difference over the SD of one observation (Cohen's d), and `ratio`
    is the ratio of means on a log scale, or of odds on the logit.
    """
    if comparisons is None:
        comparisons = simple_comparisons(factor_terms(fit.design))
    functions = linear_functions(fit.design, tuple(comparisons), pairs=True)
    estimate, error, df, reasons = estimates(fit, functions.rows, functions.reasons)
    t = estimate / error
    p = t_p_value(t, df)
    adjusted, critical = p.copy(), t_critical(df)
    for rows, n_means in functions.families:
        n_pairs = n_means * (n_means - 1) // 2
        if n_pairs > 1 and adjust == "tukey":
            adjusted[rows] = tukey_p_value(t[rows], n_means, df[rows])
            critical[rows] = tukey_critical(n_means, df[rows])
        elif n_pairs > 1 and adjust == "holm":
            adjusted[rows] = holm(p[rows].reshape(-1, n_pairs)).ravel()
            critical[rows] = t_critical(df[rows], 0.05 / n_pairs)
    base = SCALES[fit.scale].ratio_base
    return pd.DataFrame(
        functions.labels
        | {
            "estimate": estimate,
            "std.error": error,
            "df": df,
            "statistic": t,
            "p.value": p,
            "adj.p.value": adjusted,
            "conf.low": estimate - critical * error,
            "conf.high": estimate + critical * error,
            "effect.size": estimate / fit.total_sd,
            "scale": fit.scale,
            "ratio": np.exp(np.log(base) * estimate),
            "reason": reasons,
        }
    )


def linear_functions(
    design: Design, comparisons: tuple[Comparison, ...], *, pairs: bool
) -> LinearFunctions:
    """The means or their differences, worked out once for a design."""
    if (comparisons, pairs) in design.memo:
        return design.memo[comparisons, pairs]
    names = ["term", "by", "by.level", *(["level1", "level2", "contrast"] if pairs else ["level"])]
    labels: list[tuple[str | None, ...]] = []
    blocks: list[Array] = [np.empty((0, len(design.fixed.names)))]
    families = []
    for comparison in comparisons:
        grid, levels, by_levels = _grid(design, comparison, pairs)
        cells: list[tuple[str, ...]] = [(level,) for level in levels]
        if pairs:
            first, second = np.triu_indices(len(levels), 1)
            grid = grid[:, first] - grid[:, second]
            both = zip(
                np.array(levels, object)[first], np.array(levels, object)[second], strict=True
            )
            cells = [(a, b, f"{a} - {b}") for a, b in both]
        blocks.append(grid.reshape(-1, grid.shape[2]))
        families.append((slice(len(labels), len(labels) + len(blocks[-1])), len(levels)))
        term, by = ":".join(comparison.of), ":".join(comparison.by) or None
        labels += [(term, by, within or None, *cell) for within in by_levels for cell in cells]
    rows = np.vstack(blocks)
    rows[np.abs(rows) < 1e-14 * np.abs(design.fixed.matrix).max(axis=0)] = 0
    columns = {n: pd.array([row[i] for row in labels], "str") for i, n in enumerate(names)}
    design.memo[comparisons, pairs] = LinearFunctions(columns, rows, design.reasons(rows), families)
    return design.memo[comparisons, pairs]


def _grid(
    design: Design, comparison: Comparison, pairs: bool
) -> tuple[Array, list[str], list[str]]:
    """The (by levels, levels, coefficients) rows of the means, and both sets of labels."""
    factors: dict[str, tuple[Variable, Factor]] = {
        variable.name: (variable, value)
        for variable, value in design.fixed.values.items()
        if isinstance(value, Factor)
    }
    names = [*comparison.of, *comparison.by]
    for name in names:
        if name not in factors:
            raise InputError(f"{name!r} is not a factor of the model. {choices(name, [*factors])}")
    if not comparison.of or len(set(names)) < len(names):
        raise InputError(f"Name each factor once in {str(comparison)!r}, as in stress | sex.")
    shape = [len(factors[name][1].levels) for name in names]
    n_means = prod(shape[: len(comparison.of)])
    if prod(shape) * ((n_means - 1) / 2 if pairs else 1) > MAX_CONTRASTS:
        raise InputError(f"{comparison} makes over {MAX_CONTRASTS} rows. Compare fewer levels.")
    # The first factor changes fastest.
    codes = np.unravel_index(np.arange(prod(shape)), shape, order="F")
    levels = {factors[name][0]: code for name, code in zip(names, codes, strict=True)}
    grid = design.fixed.at(levels, prod(shape)).reshape(prod(shape) // n_means, n_means, -1)
    of, by = ([factors[name][1] for name in side] for side in (comparison.of, comparison.by))
    return grid, level_labels(of), level_labels(by)


def level_labels(factors: Sequence[Factor]) -> list[str]:
    """Every combination of the factors' levels, with the first factor changing fastest."""
    cells = product(*(factor.levels for factor in reversed(factors)))
    return [":".join(reversed(cell)) for cell in cells]
