"""Priors of the group level, as normalised densities on the parameters' unbounded scales."""

import math
from typing import NamedTuple

from behaviour.fitting.hierarchical.request import PriorSet
from behaviour.models.parameters import KAPPA, STIMULUS_STICKINESS, Parameter

_TABLE_RATES = ("alpha", "alpha_reward", "alpha_nonreward", "experience_decay", "payoff_decay")
_TABLE_STICKINESS = (KAPPA.name, STIMULUS_STICKINESS.name)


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
