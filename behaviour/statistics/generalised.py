"""Fit a binomial or Poisson mixed model, as lme4's glmer does."""

import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import gammaln

from behaviour.errors import InputError
from behaviour.statistics.design import Design
from behaviour.statistics.fit import Family, MixedFit
from behaviour.statistics.formula import quote
from behaviour.statistics.inference import DfMethod, Inference
from behaviour.statistics.laplace import (
    DISTRIBUTIONS,
    Counts,
    LaplaceLikelihood,
    maximise,
    wald_covariance,
)
from behaviour.statistics.robust import RobustInference, robust_inference
from behaviour.statistics.sandwich import indicators, rows_of_products
from behaviour.statistics.scales import Array, to_scale
from behaviour.statistics.variables import constant_within, count, numbers

_START_SD = 0.5
_MAX_START_STEPS = 30
# A finite estimate has stopped moving long before that many steps.
_RUNAWAY_STEP = 0.1


def fit_generalised(
    design: Design,
    values: Array,
    family: Family,
    *,
    df: DfMethod = "robust",
    outcome: str = "value",
) -> MixedFit:
    """Fit counts, or successes, with a value for each of the design's rows.

    With `df="asymptotic"` the tests are glmer's Wald tests. By default they are cluster-robust,
    and so allow for few animals, for overdispersion, and for slopes that the model leaves out.
    """
    counts = _read_counts(design, values, family, outcome)
    basis, beta = design.fixed.basis, _fit_fixed_part(design, counts, family, outcome)
    covariances: list[Array] = []
    if design.components:
        likelihood = LaplaceLikelihood(design, counts)
        parameters = maximise(likelihood, likelihood.start(beta, _START_SD))
        beta, information = parameters[: len(beta)], likelihood.information(parameters)
        value, eta, factor = (
            likelihood(parameters)[0],
            likelihood.eta,
            likelihood.factor(parameters),
        )
        edges = np.cumsum([0, *(component.size for component in design.components)])
        covariances = [(factor @ factor.T)[a:b, a:b] for a, b in pairwise(edges)]
    else:
        eta = counts.offset + basis @ beta
        value, information = counts.log_likelihood(eta), (basis.T * counts.at(eta)[1] @ basis)[None]
    residuals, weights, _ = counts.at(eta)
    pearson = residuals / np.sqrt(np.where(weights > 0, weights, np.inf))
    phi = np.linalg.inv(information.sum(axis=0))
    root = np.linalg.cholesky(phi)

    def whitened() -> tuple[Array, Array]:
        if not design.components:
            return (basis * np.sqrt(weights)[:, None])[:, None], pearson[:, None]
        scores = indicators(design.blocks.block_of_row) @ (basis * residuals[:, None])
        # Laplace's determinant moves β a little from where these sum to zero.
        scores -= information @ phi @ scores.sum(axis=0)
        x, to_residuals = rows_of_products(information)
        return x, np.einsum("jmp,jp->jm", to_residuals, scores)

    def model_based() -> Inference:
        dispersion = max(1.0, pearson @ pearson / (len(pearson) - len(beta)))
        return _wald(design, "between-within", beta, dispersion * phi, _between_within_df(design))

    inference: Inference | RobustInference
    if df == "asymptotic":
        covariance = wald_covariance(likelihood, parameters, root) if design.components else phi
        inference = _wald(design, df, beta, covariance, np.full(len(design.fixed.kept), np.inf))
    else:
        inference = robust_inference(design, beta, root, whitened, model_based, is_linear=False)
    return MixedFit(
        design=design,
        inference=inference,
        df=df,
        outcome=outcome,
        scale=counts.distribution.scale,
        fitted=eta,
        residuals=pearson,
        covariances=covariances,
        residual_variance=np.nan,
        log_likelihood=value + _constant(counts, family),
        family=family,
    )


def _read_counts(design: Design, values: Array, family: Family, outcome: str) -> Counts:
    formula = design.formula
    trials: Array = np.ones(len(values))
    offset: Array = np.zeros(len(values))
    if (
        family == "binomial"
        and not formula.failures
        and len(odd := values[values * (1 - values) != 0])
    ):
        raise InputError(
            f"{outcome} must be 0 or 1 in a binomial model, but {len(odd)} of its values are not, "
            f"such as {odd[0]:g}. For rows that sum several trials, write "
            f"cbind({quote(outcome)}, failures) with a column of each count."
        )
    _refuse_fractions(values, outcome)
    if formula.failures:
        failures = numbers(design.rows[formula.failures])
        _refuse_fractions(failures, formula.failures)
        trials = values + failures
    if formula.offset:
        column, scale = formula.offset.column, formula.offset.function or "identity"
        offset = to_scale(numbers(design.rows[column]), scale, column)
    return Counts(DISTRIBUTIONS[family], values, trials, offset)


def _refuse_fractions(values: Array, name: str) -> None:
    if len(odd := values[~np.isfinite(values) | (values < 0) | (values != np.round(values))]):
        raise InputError(
            f"{name} must hold counts, which are whole numbers from 0, but {len(odd)} of its "
            f"values are not, such as {odd[0]:g}. Give the counts themselves, or leave out the "
            "family to fit a linear model."
        )


def _fit_fixed_part(design: Design, counts: Counts, family: Family, outcome: str) -> Array:
    """β with no random effects. If that has no finite value, the mixed model has none either."""
    from statsmodels.genmod.families import Binomial, Poisson
    from statsmodels.genmod.generalized_linear_model import GLM

    basis, is_tried = design.fixed.basis, counts.trials > 0
    if not is_tried.any():
        raise InputError(f"{outcome} has no trials, so there is nothing to test.")
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        model = GLM(
            counts.events[is_tried] / counts.trials[is_tried],
            basis[is_tried],
            Binomial() if family == "binomial" else Poisson(),
            offset=counts.offset[is_tried],
            var_weights=counts.trials[is_tried],
        )
        beta = model.fit(maxiter=_MAX_START_STEPS, tol=1e-7, wls_method="qr").params
    residuals, weights, _ = counts.at(counts.offset + basis @ beta)
    information = basis.T * weights @ basis
    is_flat = np.linalg.cond(information) > 1e12
    step = np.zeros(len(beta)) if is_flat else np.linalg.solve(information, residuals @ basis)
    if is_flat or np.abs(basis @ step).max() > _RUNAWAY_STEP:
        if (offset := design.formula.offset) and not offset.function:
            raise InputError(
                f"No finite estimate was found with offset({offset}), which is taken as a log. If "
                f"it is a time or an exposure, write offset(log({offset}))."
            )
        same = "0 throughout, or 1 throughout" if family == "binomial" else "0 throughout"
        raise InputError(
            f"{outcome} is {same}, in some group or beyond some value of a predictor, so an effect "
            "has no finite estimate. Leave that group out, merge it with another, or take the "
            "interaction out of the formula."
        )
    return beta + step


def _constant(counts: Counts, family: Family) -> float:
    """The part of the log-likelihood that no parameter changes."""
    constant = -gammaln(counts.events + 1)
    if family == "binomial":
        constant += gammaln(counts.trials + 1) - gammaln(counts.trials - counts.events + 1)
    return float(constant.sum())


def _wald(design: Design, method: str, beta: Array, covariance: Array, df: Array) -> Inference:
    no_variances = np.empty((0, *covariance.shape)), np.empty((0, 0))
    plain = Inference(design, method, beta, covariance, covariance, *no_variances)
    return replace(plain, coefficient_df=df)


def _between_within_df(design: Design) -> Array:
    """Each coefficient's df: the groups that it is constant within, less their coefficients.

    One that varies within every grouping has the df of the grouping with the most.
    """
    fixed = design.fixed
    groupings = [c.groups for c in design.components] or [np.arange(len(design.rows))]
    is_constant = np.array([[constant_within(x, g) for x in fixed.matrix.T] for g in groupings])
    df = np.array([count(g) for g in groupings]) - (is_constant & fixed.kept).sum(axis=1)
    return np.maximum(np.where(is_constant, df[:, None], df.max()).min(axis=0), 1.0)
