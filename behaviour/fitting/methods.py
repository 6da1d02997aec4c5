"""A fit by any method, and its summary: the rows that it adds to the tables."""

import math
from collections.abc import Sequence
from typing import Any

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices
from behaviour.fitting.em import fit_em, integrated_bic
from behaviour.fitting.grid import fit_grid
from behaviour.fitting.map import fit_map, informed, maximum_log_likelihood
from behaviour.fitting.prediction import held_out_log_likelihood
from behaviour.fitting.result import Fit
from behaviour.models.model import Model
from behaviour.models.q_learning import NO_LEARNING

Summary = dict[str, Any]

_ONE_AT_A_TIME = {"grid": fit_grid, "map": fit_map}


def fit_one(model: Model, method: str, choices: Choices) -> Fit:
    if method not in _ONE_AT_A_TIME:
        raise InputError(f"One unit can be fitted by grid or map, not by {method!r}.")
    return _ONE_AT_A_TIME[method](model, choices)


def fit_all(model: Model, method: str, units: Sequence[Choices]) -> list[Fit]:
    if method == "em":
        return fit_em(model, units).fits
    return [fit_one(model, method, choices) for choices in units]


def bic(fit: Fit, maximum: float) -> float:
    """k ln n − 2 log L at the maximum likelihood. Lower is better."""
    return len(fit.values) * math.log(fit.n_trials) - 2 * maximum


def summarise(fit: Fit, choices: Choices, baseline: Model = NO_LEARNING) -> Summary:
    """A row of the `fits` table, with the rows of `parameters` under that key."""
    maximum = maximum_log_likelihood(fit, choices)
    return summary_of(fit, choices, baseline, maximum, informed(fit, choices))


def summary_of(
    fit: Fit, choices: Choices, baseline: Model, maximum: float, is_informed: Sequence[bool]
) -> Summary:
    """`maximum` is that of the log-likelihood, and `is_informed` is for each parameter."""
    is_timed = bool(fit.model.response)
    rows = zip(fit.parameter_rows(), is_informed, strict=True)
    return {
        "explains": fit.model.explains,
        "n_trials": fit.n_trials,
        "n_parameters": len(fit.values),
        "log_likelihood": fit.log_likelihood,
        "max_log_likelihood": maximum,
        "aic": 2 * len(fit.values) - 2 * maximum,
        "bic": bic(fit, maximum),
        "pseudo_r2": None if is_timed else 1 - maximum / (fit.n_trials * math.log(0.5)),
        "beats_baseline": _beats(baseline, fit, maximum, choices),
        "parameters": [row | {"informed": known} for row, known in rows],
    }


def _beats(baseline: Model, fit: Fit, maximum: float, choices: Choices) -> bool | None:
    if fit.model.name == baseline.name or fit.model.explains != baseline.explains:
        return None
    # A grid fit meets the baseline on the grid, so that the same limits hold kappa in both.
    plain = fit_one(baseline, "grid" if fit.method == "grid" else "map", choices)
    return bic(fit, maximum) < bic(plain, maximum_log_likelihood(plain, choices))


def summarise_one(
    model: Model,
    method: str,
    choices: Choices,
    baseline: Model = NO_LEARNING,
    held_out: bool = True,
) -> Summary:
    """A pooled `map` fit is also tried on held-out sessions."""
    summary = summarise(fit_one(model, method, choices), choices, baseline)
    if held_out and method == "map":
        summary["held_out_log_likelihood"] = held_out_log_likelihood(model, choices)
    return summary


def summarise_em(
    model: Model, units: Sequence[Choices], baseline: Model = NO_LEARNING
) -> list[Summary]:
    """Each unit's summary repeats the iBIC of them all, and whether the prior settled."""
    population = fit_em(model, units)
    common = {"ibic": integrated_bic(population, units), "converged": population.converged}
    fitted = zip(population.fits, units, strict=True)
    return [summarise(fit, choices, baseline) | common for fit, choices in fitted]
