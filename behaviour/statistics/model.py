"""Fit a linear mixed model by REML."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.design import Design, build_design
from behaviour.statistics.formula import Formula, parse_formula
from behaviour.statistics.inference import METHOD_NAMES, DfMethod, Inference, build_inference
from behaviour.statistics.layout import (
    RandomPart,
    rule_for,
    with_default_random_part,
    with_known_litters,
)
from behaviour.statistics.reml import Likelihood, Optimum, Problem, covariance_matrices, maximise
from behaviour.statistics.scales import SCALES, Array, to_scale
from behaviour.statistics.start import statsmodels_start
from behaviour.statistics.variables import choices, numbers, require_columns

_SINGULAR_SD = 1e-4  # Of the residual SD, as in lme4's isSingular.


@dataclass(frozen=True)
class Fit:
    """A fitted model. `y`, the residuals and the variances are on `scale`.

    `covariances` has a matrix for each of the design's components, over its whitened columns.
    """

    design: Design
    inference: Inference
    outcome: str
    scale: str
    y: Array
    residuals: Array
    covariances: list[Array]
    residual_variance: float
    log_likelihood: float
    n_dropped: int = 0

    @property
    def singular(self) -> bool:
        """Whether a variance is zero, or a correlation is ±1."""
        floor = _SINGULAR_SD**2 * self.residual_variance
        return any(np.linalg.eigvalsh(matrix)[0] < floor for matrix in self.covariances)

    @property
    def total_sd(self) -> float:
        """The SD of one observation about its fixed part, over all the random sources."""
        return float(np.sqrt(self.residual_variance + sum(map(np.trace, self.covariances))))


def fit_model(
    table: pd.DataFrame,
    formula: str | Formula,
    *,
    df: DfMethod = "kenward-roger",
    random: RandomPart = "design",
) -> Fit:
    """Fit `formula`, in lme4's syntax, to the rows of `table` that have all of its columns.

    A formula with no random term gets one by the rule `random`, from the table's `litter`,
    `animal` and `timepoint` columns. Where each animal has one row, the fit is least squares.
    """
    if isinstance(formula, str):
        formula = parse_formula(formula, map(str, table.columns))
    outcome, scale = response_of(formula)
    require_columns(table, [outcome])
    values = numbers(table[outcome])
    design, used = design_for(table, formula, ~np.isnan(values), rule_for(random, df))
    fit = fit_outcome(design, values[used], df=df, outcome=outcome, scale=scale)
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
    table: pd.DataFrame, formula: Formula, measured: np.ndarray, random: RandomPart
) -> tuple[Design, np.ndarray]:
    """The design on the `measured` rows that have every column, and which rows those are."""
    require_columns(table, formula.columns)
    if not formula.random:
        table = with_known_litters(table)
    used = measured & table[formula.columns].notna().all(axis=1).to_numpy()
    formula = with_default_random_part(formula, table[used], random)
    used &= table[formula.columns].notna().all(axis=1).to_numpy()
    return build_design(table[used], formula), used


def fit_outcome(
    design: Design,
    values: Array,
    *,
    df: DfMethod = "kenward-roger",
    outcome: str = "value",
    scale: str = "identity",
) -> Fit:
    """Fit one outcome, given in its own units with a value for each of the design's rows.

    The first outcome on a design gives the starting values for the others too.
    """
    if df not in METHOD_NAMES:
        raise InputError(f"There is no df method {df!r}. {choices(df, list(METHOD_NAMES))}")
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
            design.memo["start"] = statsmodels_start(design.components, blocks, standard)
        optimum = maximise(problem, design.memo["start"])
    else:
        optimum = Optimum(Likelihood(problem, np.ones(1)), np.full((1, 1), 2 / n_free), 0)
    at = optimum.likelihood
    log_det = np.log(np.abs(design.fixed.triangle.diagonal())).sum()
    return Fit(
        design=design,
        inference=build_inference(
            design, optimum, df, beta=least_squares + unit * at.beta, unit=unit
        ),
        outcome=outcome,
        scale=scale,
        y=y,
        residuals=unit * design.conditional_residuals(standard, at),
        covariances=covariance_matrices(unit**2 * at.theta, problem.sizes),
        residual_variance=unit**2 * float(at.theta[-1]),
        log_likelihood=float(at.value - log_det - n_free * np.log(unit)),
    )


def _refuse_repeats(design: Design, problem: Problem, outcome: str) -> None:
    """With no residual variance the likelihood has no maximum."""
    if problem.pure_error < 1e-8:
        raise InputError(
            f"{outcome} is the same in all the rows of each {design.components[-1].term.name}, so "
            "there is no residual variance. If rows are repeated, keep one of each."
        )
