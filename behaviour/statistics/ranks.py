"""Wilcoxon's tests of a model's comparisons, on one value for each independent unit."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from behaviour.statistics.fit import MixedFit
from behaviour.statistics.means import Comparison, factor_terms, level_labels, simple_comparisons
from behaviour.statistics.multiplicity import holm
from behaviour.statistics.scales import Array
from behaviour.statistics.scan_protocols import PROTOCOL, protocol_offsets
from behaviour.statistics.variables import Factor

MAX_EXACT_UNITS = 49  # As in R's wilcox.test.
DECIMALS = 10  # Of the outcome's largest value, so that rounding in a mean breaks no tie.
COLUMNS = (
    *("term", "by", "by.level", "level1", "level2", "method", "n1", "n2", "estimate"),
    *("statistic", "p.value", "adj.p.value", "reason"),
)


def rank_tests(fit: MixedFit, comparisons: Sequence[Comparison] | None = None) -> pd.DataFrame:
    """A test for each row of the contrasts, which needs no normal distribution.

    Each independent unit (a litter, a cage, or else an animal) gives its mean at each level. Units
    at different levels get the rank-sum test, and units at both get the signed-rank test. Of other
    predictors, only the scans' protocol is adjusted for. `estimate` is Hodges and Lehmann's
    difference, on the test scale, and `adj.p.value` is Holm's within each level of `by`.
    """
    design = fit.design
    if comparisons is None:
        comparisons = simple_comparisons(factor_terms(design))
    factors = {v.name: f for v, f in design.fixed.values.items() if isinstance(f, Factor)}
    observed, rows = fit.fitted + fit.residuals, []
    size, offsets = np.abs(observed).max(), protocol_offsets(design.fixed, observed)
    for asked in comparisons:
        values = pd.Series(observed if PROTOCOL in asked.of else observed - offsets)
        sides = [[factors[name] for name in side] for side in (asked.by, asked.of)]
        cells = [_cells(side, len(values)) for side in sides]
        means = values.groupby([*cells, design.blocks.block_of_row]).mean()
        of_cell = {key: part.droplevel([0, 1]) for key, part in means.groupby(level=[0, 1])}
        by_levels, levels = map(level_labels, sides)
        for within, label in enumerate(by_levels):
            names = {"term": ":".join(asked.of), "by": ":".join(asked.by) or None}
            at_level = [of_cell.get((within, i), means[:0]) for i in range(len(levels))]
            family = [
                names
                | {"by.level": label or None, "level1": levels[a], "level2": levels[b]}
                | _compare(at_level[a], at_level[b], size)
                for a, b in combinations(range(len(levels)), 2)
            ]
            adjusted = holm(np.array([row.get("p.value", np.nan) for row in family]))
            rows += [row | {"adj.p.value": p} for row, p in zip(family, adjusted, strict=True)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _cells(factors: Sequence[Factor], n_rows: int) -> np.ndarray:
    """Each row's place among the `level_labels`."""
    if not factors:
        return np.zeros(n_rows, int)
    shape = [len(factor.levels) for factor in factors]
    return np.ravel_multi_index([factor.codes for factor in factors], shape, order="F")


def _compare(first: pd.Series, second: pd.Series, size: float) -> dict[str, Any]:
    """The paired test if most units are at both levels, and otherwise the test of the others."""
    both = first.index.intersection(second.index)
    if 2 * len(both) > len(first) + len(second) - len(both):
        test = _signed_rank(np.round((first[both] - second[both]).to_numpy() / size, DECIMALS))
    else:
        test = _rank_sum(
            *(np.round(x.drop(both).to_numpy() / size, DECIMALS) for x in (first, second))
        )
    if "p.value" not in test:
        return test | {"reason": "too few independent animals, litters or cages differ"}
    return test | {"estimate": size * test["estimate"]}


def _rank_sum(x: Array, y: Array) -> dict[str, Any]:
    from scipy.stats import mannwhitneyu

    test = {"method": "rank-sum", "n1": len(x), "n2": len(y)}
    n_distinct = len(np.unique(np.append(x, y)))
    if min(len(x), len(y), n_distinct) < 2:
        return test
    is_exact = n_distinct == len(x) + len(y) and max(len(x), len(y)) <= MAX_EXACT_UNITS
    found = mannwhitneyu(x, y, method="exact" if is_exact else "asymptotic")
    estimate = np.median(x[:, None] - y)
    return test | {"estimate": estimate, "statistic": found.statistic, "p.value": found.pvalue}


def _signed_rank(differences: Array) -> dict[str, Any]:
    from scipy.stats import rankdata, wilcoxon

    n, moved = len(differences), differences[differences != 0]
    test = {"method": "signed-rank", "n1": n, "n2": n}
    if len(moved) < 2:
        return test
    is_exact = len(np.unique(np.abs(moved))) == n <= MAX_EXACT_UNITS
    found = wilcoxon(moved, correction=True, method="exact" if is_exact else "approx")
    estimate = np.median((differences[:, None] + differences)[np.triu_indices(n)]) / 2
    statistic = rankdata(np.abs(moved))[moved > 0].sum()
    return test | {"estimate": estimate, "statistic": statistic, "p.value": found.pvalue}
