"""The default tests: a fit's estimates, with the variances and df of `sandwich`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betaincinv, fdtrc

from behaviour.statistics.design import Design
from behaviour.statistics.formula import term_name
from behaviour.statistics.inference import DfMethod, Inference
from behaviour.statistics.layout import spread_columns, trait_terms
from behaviour.statistics.reml import Likelihood
from behaviour.statistics.sandwich import (
    MIN_CLUSTERS,
    Sandwich,
    has_enough_clusters,
    indicators,
    products_by_cluster,
    rows_of_products,
)
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Codes, combine, constant_within, group_codes

FEW_CLUSTERS = (
    f"The rows do not fall into {MIN_CLUSTERS} or more independent sets (litters, cages or "
    "animals) of like size, so the tests rest on the model's variances and assume equal spreads."
)
SMALL_GROUP = (
    "An effect rests on a group of one or two litters, cages or animals, which is too small to "
    "show a spread of its own. The tests that rest on it assume equal spreads."
)


@dataclass(frozen=True)
class RobustInference:
    """The estimates `beta`, on the design's orthonormal basis, with cluster-robust tests.

    `root` times its transpose is their model-based covariance. `build_fallback` gives the tests
    of what the clusters cannot tell, and of the coefficients marked in `modelled`.
    """

    design: Design
    beta: Array
    root: Array
    sandwich: Sandwich
    build_fallback: Callable[[], Inference]
    modelled: np.ndarray
    method: DfMethod = "robust"

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.sandwich.has_small_groups:
            return ()
        tested = (
            self._standardised(rows)[0] for rows in self.design.hypotheses.values() if len(rows)
        )
        is_unknown = any(np.isnan(self.sandwich.spread(each).ratio[0]) for each in tested)
        return (SMALL_GROUP,) if is_unknown else ()

    def estimate(self, rows: Array) -> tuple[Array, Array, Array]:
        """Estimate, standard error and df of each row of (functions, all coefficients)."""
        on_basis = rows @ self.design.to_basis
        error, df = np.full((2, len(rows)), np.nan)
        if (is_robust := (rows[:, ~self.modelled] != 0).any(axis=1) & on_basis.any(axis=1)).any():
            functions = on_basis[is_robust] @ self.root
            lengths = np.linalg.norm(functions, axis=1)
            spread = self.sandwich.spread((functions / lengths[:, None])[:, None])
            error[is_robust], df[is_robust] = lengths * np.sqrt(spread.ratio), spread.denominator_df
        if (is_left := np.isnan(error)).any():
            _, error[is_left], df[is_left] = self._fallback.estimate(rows[is_left])
        return on_basis @ self.beta, error, df

    def f_test(self, rows: Array) -> tuple[float, float]:
        """F and its denominator df, for the hypothesis that these independent rows are 0.

        Box's correction lowers the numerator df. F is rescaled to give the same p on the
        hypothesis's own df, so that it can be reported like any other.
        """
        size = np.abs(rows)
        if size[:, ~self.modelled].max(initial=0) <= 1e-9 * size.max():
            return self._fallback.f_test(rows)
        (functions, z), q = self._standardised(rows), len(rows)
        spread = self.sandwich.spread(functions)
        if np.isnan(spread.ratio[0]):
            return self._fallback.f_test(rows)
        statistic, df = float(z @ z / q / spread.ratio[0]), float(spread.denominator_df[0])
        if spread.numerator_df[0] < q:
            share = betaincinv(df / 2, q / 2, fdtrc(spread.numerator_df[0], df, statistic))
            statistic = float(df * (1 - share) / (q * share)) if share > 0 else statistic
        return statistic, df

    def _standardised(self, rows: Array) -> tuple[Array, Array]:
        """The hypothesis as (1, q, p) functions that the model makes independent z values."""
        on_basis = rows @ self.design.to_basis
        functions, triangle = np.linalg.qr((on_basis @ self.root).T)
        return functions.T[None], np.linalg.solve(triangle.T, on_basis @ self.beta)

    @cached_property
    def _fallback(self) -> Inference:
        return self.build_fallback()


def robust_inference(
    design: Design,
    beta: Array,
    root: Array,
    whitened: Callable[[], tuple[Array, Array]],
    build_fallback: Callable[[], Inference],
    *,
    is_linear: bool,
) -> RobustInference | Inference:
    """Cluster-robust tests, or the model's own where the clusters are too few.

    `whitened` gives the (clusters, rows, p) model matrix on the basis, and the (clusters, rows)
    residuals, both whitened by the fitted covariance. The spread of counts grows with their size
    in no known way, so only a linear model pools its rows or leaves any slope to the model.
    """
    if "strata" not in design.memo:
        design.memo["strata"] = _strata(design)
    if design.memo["strata"] is None:
        return replace(build_fallback(), notes=(FEW_CLUSTERS,) if design.components else ())
    x, residuals = whitened()
    pooled = is_linear and not design.components
    sandwich = Sandwich(x @ root, residuals, design.memo["strata"], pooled=pooled)
    modelled = np.zeros(len(design.fixed.kept), bool)
    if is_linear and design.components:
        modelled = _trait_columns(design)
    return RobustInference(design, beta, root, sandwich, build_fallback, modelled)


def _trait_columns(design: Design) -> np.ndarray:
    """Which coefficients are slopes on animals' traits, such as weight.

    Unequal spreads do not inflate those tests, and the clusters would cost most of their df.
    """
    if "traits" not in design.memo:
        traits = trait_terms(design.formula, design.rows)
        is_trait = np.array([term_name(term.variables) in traits for term in design.fixed.terms])
        design.memo["traits"] = is_trait[design.fixed.term_of_column]
    return design.memo["traits"]


def whitened_rows(design: Design, y: Array, at: Likelihood, unit: float) -> tuple[Array, Array]:
    """What `robust_inference` needs of a linear fit to `y`, which is the outcome over `unit`."""
    residuals, noise_sd = y - design.fixed.basis @ at.beta, np.sqrt(at.theta[-1])
    if not design.components:
        return design.fixed.basis[:, None] / (unit * noise_sd), residuals[:, None] / noise_sd
    if "within" not in design.memo:
        clusters = design.blocks.block_of_row
        products = products_by_cluster(design.within, clusters)
        design.memo["within"] = indicators(clusters), *rows_of_products(products)
    members, within, to_residuals = design.memo["within"]
    scores = members @ (design.within * residuals[:, None])
    inner = np.concatenate([within, to_residuals @ scores[:, :, None]], axis=2) / noise_sd
    factors = np.linalg.cholesky(np.tensordot(at.theta, design.blocks.patterns, 1))
    rotated = np.concatenate([at.problem.x, at.marginal_residuals], axis=2)[: len(factors)]
    both = np.concatenate([np.linalg.solve(factors, rotated), inner], axis=1)
    return both[:, :, :-1] / unit, both[:, :, -1]


def _strata(design: Design) -> Codes | None:
    """Each cluster's combination of the groups that whole clusters belong to."""
    clusters = design.blocks.block_of_row
    if not has_enough_clusters(clusters):
        return None
    columns = (group_codes(design.rows, [c]) for c in spread_columns(design.formula, design.rows))
    of_row = combine(len(clusters), (c for c in columns if constant_within(c, clusters)))
    return of_row[np.unique(clusters, return_index=True)[1]]
