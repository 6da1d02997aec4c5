"""A fitted mixed model, linear or generalised, and which ways of asking for one make sense."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from behaviour.errors import InputError
from behaviour.statistics.design import Design
from behaviour.statistics.formula import Formula
from behaviour.statistics.inference import DfMethod, Inference
from behaviour.statistics.robust import RobustInference
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import choices

Family = Literal["gaussian", "binomial", "poisson"]
_SINGULAR_SD = 1e-4  # Of the residual SD, as in lme4's isSingular.


@dataclass(frozen=True)
class MixedFit:
    """A fitted model. The fitted values, the residuals and the variances are on `scale`.

    `covariances` has a matrix for each of the design's components, over its whitened columns.
    `df` is the method that was asked for. A generalised model has Pearson residuals, and NaN for
    its residual variance.
    """

    design: Design
    inference: Inference | RobustInference
    df: DfMethod
    outcome: str
    scale: str
    fitted: Array
    residuals: Array
    covariances: list[Array]
    residual_variance: float
    log_likelihood: float
    family: Family = "gaussian"
    n_dropped: int = 0

    @property
    def unit_variance(self) -> float:
        """What a variance is judged to be negligible against."""
        return self.residual_variance if self.family == "gaussian" else 1.0

    @property
    def singular(self) -> bool:
        """Whether a variance is zero, or a correlation is ±1."""
        floor = _SINGULAR_SD**2 * self.unit_variance
        return any(np.linalg.eigvalsh(matrix)[0] < floor for matrix in self.covariances)

    @property
    def total_sd(self) -> float:
        """The SD of one observation about its fixed part, over all the random sources."""
        return float(np.sqrt(self.residual_variance + sum(map(np.trace, self.covariances))))


def check_model(formula: Formula, family: Family, df: DfMethod) -> None:
    """Refuse a family that does not go with the formula or with the df method."""
    for name, given, kind in (("family", family, Family), ("df", df, DfMethod)):
        if given not in get_args(kind):
            raise InputError(f"{name} cannot be {given!r}. {choices(given, get_args(kind))}")
    if formula.failures and family != "binomial":
        raise InputError("cbind(successes, failures) needs the family binomial.")
    if formula.offset and formula.offset.function not in ("", "log"):
        raise InputError("An offset is a column or its log, as in offset(log(minutes)).")
    if family == "gaussian":
        if formula.offset:
            raise InputError("offset() needs the family poisson or binomial.")
        if df == "asymptotic":
            raise InputError("Asymptotic tests are for the families binomial and poisson only.")
    elif df not in ("robust", "asymptotic"):
        raise InputError(
            f"A {family} model has no {df} df. Use robust, which is the default, or asymptotic "
            "for the z tests of glmer."
        )
    elif formula.response and formula.response.function:
        raise InputError(
            f"A {family} model transforms its means itself. Write {formula.response.column} in "
            f"place of {formula.response}."
        )
