"""Fit a mixed model: a linear one by REML here, and others through `generalised`."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.design import Design, InseparableVariancesError, build_design
from behaviour.statistics.fit import Family, MixedFit, check_model
from behaviour.statistics.formula import Formula, parse_formula
from behaviour.statistics.generalised import fit_generalised
from behaviour.statistics.inference import DfMethod, Inference, build_inference
from behaviour.statistics.layout import (
    RandomPart,
    cluster_columns,
    random_clusters,
    rule_for,
    with_default_random_part,
    with_known_litters,
)
from behaviour.statistics.random_effects import Component
from behaviour.statistics.reml import (
    Likelihood,
    Optimum,
    RemlProblem,
    covariance_matrices,
    maximise,
)
from behaviour.statistics.robust import (
    RobustInference,
    robust_inference,
    whitened_rows,
)
from behaviour.statistics.scales import SCALES, Array, to_scale
from behaviour.statistics.variables import Codes, numbers, require_columns

# statsmodels gives only starting values. Newton's steps cost far less, so it gets a small sample.
_START_ITERATIONS = 2
_START_BLOCKS = 6
_START_ROWS = 200
_SMALLEST_SHARE = 0.05


def fit_model(
    table: pd.DataFrame,
    formula: str | Formula,
    *,
    df: DfMethod = "robust",
    random: RandomPart = "design",
    family: Family = "gaussian",
    clusters: Sequence[str] = (),
) -> MixedFit:
    """Fit `formula`, in lme4's syntax, to the rows of `table` that have all of its columns.

    A formula with no random term gets one by the rule `random`, from the table's `animal` and
    `timepoint`, its litters and cages, and the further groupings in `clusters`. Where each animal
    has one row and is in no grouping, the fit is least squares.
    """
    if isinstance(formula, str):
        formula = parse_formula(formula, map(str, table.columns))
    check_model(formula, family, df)
    outcome, scale = response_of(formula)
    require_columns(table, [outcome])
    values = numbers(table[outcome])
    clusters = cluster_columns(table, clusters, df)
    design, used = design_for(
        table, formula, ~np.isnan(values), rule_for(random, df), clusters, family
    )
    fit = fit_outcome(design, values[used], df=df, outcome=outcome, scale=scale, family=family)
    return replace(fit, n_dropped=int((~used).sum()))


def response_of(formula: Formula) -> tuple[str, str]:
    """The outcome's column and its scale."""
    if formula.response is None:
        raise InputError(f"The formula needs an outcome on the left, as in kappa ~ {formula}.")
    outcome, scale = formula.response.column, formula.response.function or "identity"
    if scale not in SCALES:
        raise InputError(f"The outcome can be wrapped in {', '.join(list(SCALES)[1:])} only.")
    if outcome in formula.columns:
        raise InputError(f"{outcome} is on both sides of the formula. Take it off the right.")
    return outcome, scale


def design_for(
    table: pd.DataFrame,
    formula: Formula,
    measured: np.ndarray,
    random: RandomPart,
    clusters: Sequence[str] | None = None,
    family: Family = "gaussian",
) -> tuple[Design, np.ndarray]:
    """The design on the `measured` rows that have every column, and which rows those are."""
    require_columns(table, formula.columns)
    clusters = random_clusters(formula, cluster_columns(table) if clusters is None else clusters)
    if not formula.random:
        table = with_known_litters(table, clusters)
    _refuse_empty_columns(table[measured], formula)
    used = measured & table[formula.columns].notna().all(axis=1).to_numpy()
    is_ours = not formula.random
    formula = with_default_random_part(formula, table[used], random, clusters)
    used &= table[formula.columns].notna().all(axis=1).to_numpy()
    is_counted = family == "poisson" or formula.failures is not None
    try:
        return build_design(table[used], formula, has_residual=not is_counted), used
    except InseparableVariancesError:
        if is_ours and (design := _simplified(table[used], formula, clusters)):
            return design, used
        raise


def _simplified(rows: pd.DataFrame, formula: Formula, clusters: Sequence[str]) -> Design | None:
    """The design without those interactions of a litter or cage that its other terms repeat."""
    spare = [term for term in formula.random if term.group[0] in clusters and term.group[1:]]
    spare.sort(key=lambda term: -len(term.group))
    for n_certain in range(len(spare)):
        for last in spare[n_certain:]:
            kept = tuple(t for t in formula.random if t not in (*spare[:n_certain], last))
            with suppress(InseparableVariancesError):
                return build_design(rows, replace(formula, random=kept))
    return None


def _refuse_empty_columns(rows: pd.DataFrame, formula: Formula) -> None:
    """Name the column that would leave the model with no rows."""
    if rows.empty:
        outcome = formula.response.column if formula.response else "The outcome"
        raise InputError(f"{outcome} is missing in every row, so there is nothing to test.")
    for name in formula.columns:
        if rows[name].isna().all():
            raise InputError(
                f"{name} is missing in every row that has an outcome, so no row is complete. Fill "
                "it in, or take it out of the formula."
            )


def fit_outcome(
    design: Design,
    values: Array,
    *,
    df: DfMethod = "robust",
    outcome: str = "value",
    scale: str = "identity",
    family: Family = "gaussian",
) -> MixedFit:
    """Fit one outcome, given in its own units with a value for each of the design's rows.

    The first outcome on a design gives the starting values for the others too.
    """
    if family != "gaussian":
        return fit_generalised(design, values, family, df=df, outcome=outcome)
    y = to_scale(values, scale, outcome)
    basis = design.fixed.basis
    n_free = len(y) - basis.shape[1]
    # Standardised least-squares residuals have the same REML fit, in numbers of order one.
    least_squares = y @ basis
    standard = y - basis @ least_squares
    unit = float(np.linalg.norm(standard) / np.sqrt(n_free))
    if not unit > 1e-12 * np.abs(y).max():
        raise InputError(f"{outcome} does not vary within groups, so there is nothing to test.")
    standard /= unit

    problem = design.problem(standard)
    if design.components:
        _refuse_repeats(design, problem, outcome)
        if "start" not in design.memo:
            blocks = design.blocks.block_of_row
            design.memo["start"] = _statsmodels_start(design.components, blocks, standard)
        optimum = maximise(problem, design.memo["start"])
    else:
        optimum = Optimum(Likelihood(problem, np.ones(1)), np.full((1, 1), 2 / n_free), 0)
    at = optimum.likelihood
    log_det = np.log(np.abs(design.fixed.triangle.diagonal())).sum()
    beta, residuals = least_squares + unit * at.beta, design.conditional_residuals(standard, at)
    inference: Inference | RobustInference
    if df == "robust":
        inference = robust_inference(
            design,
            beta,
            unit * np.linalg.cholesky(at.phi),
            partial(whitened_rows, design, standard, at, unit),
            partial(build_inference, design, optimum, "kenward-roger", beta=beta, unit=unit),
            is_linear=True,
        )
    else:
        inference = build_inference(design, optimum, df, beta=beta, unit=unit)
    return MixedFit(
        design=design,
        inference=inference,
        df=df,
        outcome=outcome,
        scale=scale,
        fitted=y - unit * residuals,
        residuals=unit * residuals,
        covariances=covariance_matrices(unit**2 * at.theta, problem.sizes),
        residual_variance=unit**2 * float(at.theta[-1]),
        log_likelihood=float(at.value - log_det - n_free * np.log(unit)),
    )


def _refuse_repeats(design: Design, problem: RemlProblem, outcome: str) -> None:
    """Refuse rows that are copies: with no residual variance, the likelihood has no maximum."""
    if problem.pure_error < 1e-8:
        raise InputError(
            f"{outcome} is the same in all the rows of each {design.components[-1].term.name}, so "
            "there is no residual variance. If rows are repeated, keep one of each."
        )


def _even_start(components: Sequence[Component]) -> list[Array]:
    """A unit variance, shared equally between the random effects and the residual."""
    share = 1 / (1 + sum(component.size for component in components))
    return [share * np.eye(size) for size in (*(c.size for c in components), 1)]


def _statsmodels_start(
    components: Sequence[Component], block_of_row: Codes, residuals: Array
) -> list[Array]:
    """A covariance for each component and the residual, from standardised OLS residuals.

    MixedLM can crash, stall, or report success at a wrong point. None of that matters to a
    starting value, so whatever goes wrong gives the even start.
    """
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            variances = _fit_variances(components, block_of_row, residuals)
    except Exception:
        return _even_start(components)
    if not (np.isfinite(variances).all() and variances.sum() > 0):
        return _even_start(components)
    shares = np.maximum(variances / variances.sum(), _SMALLEST_SHARE)
    return [np.diag(part) for part in np.split(shares, np.cumsum([c.size for c in components]))]


def _fit_variances(components: Sequence[Component], block_of_row: Codes, y: Array) -> Array:
    from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

    warnings.simplefilter("ignore")  # After the import, which turns its own warnings on.
    blocks = np.unique(np.linspace(0, block_of_row.max(), _START_BLOCKS).astype(int))
    members = [np.flatnonzero(block_of_row == b)[: _START_ROWS // len(blocks)] for b in blocks]
    matrices = [
        [
            (c.groups[rows, None] == np.unique(c.groups[rows])) * column[rows, None]
            for rows in members
        ]
        for c in components
        for column in c.columns.T
    ]
    labels = [[list(range(matrix.shape[1])) for matrix in effect] for effect in matrices]
    effects = VCSpec([str(index) for index in range(len(matrices))], labels, matrices)
    rows = np.concatenate(members)
    model = MixedLM(y[rows], np.ones((len(rows), 1)), block_of_row[rows], exog_vc=effects)
    fit = model.fit(method="lbfgs", maxiter=_START_ITERATIONS)
    return np.append(fit.vcomp, fit.scale)
