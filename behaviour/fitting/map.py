"""The mode of the posterior under weak priors, and the continuous maximum likelihood."""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from behaviour.fitting.choices import Choices, count_choices, model_for
from behaviour.fitting.kernels.derivatives import LIMIT
from behaviour.fitting.kernels.learner import Floats, bind
from behaviour.fitting.kernels.posterior import (
    EXPECTED,
    NO_COVARIANCE,
    OBSERVED,
    Prior,
    find_mode,
    log_likelihoods,
)
from behaviour.fitting.result import Fit
from behaviour.fitting.starts import find_starts
from behaviour.models.model import Model
from behaviour.models.parameters import from_scale, to_scale

TOLERANCE = 1e-9
# For the maximum likelihood the priors are this many times wider. That costs under 0.01 of
# log-likelihood, and stops a climb toward a rate of exactly 0 or 1.
FLAT = 300.0
_ROUNDING = 1e-10
_NEARLY_0 = math.exp(-LIMIT)


class Mode(NamedTuple):
    """A peak of the posterior, on the unbounded scales."""

    x: Floats
    log_posterior: float
    log_likelihood: float
    covariance: Floats
    natural: Floats


@lru_cache(maxsize=256)
def weak_prior(model: Model, widened: float = 1.0) -> Prior:
    mean, sd = np.array([each.prior for each in model.parameters], dtype=float).reshape(-1, 2).T
    return Prior(mean.copy(), np.diag((widened * sd) ** -2.0))


@lru_cache(maxsize=256)
def continuous_variants(model: Model) -> tuple[Model, ...]:
    """The model with its discrete parameters held at each combination of their values."""
    grids = {each.name: each.grid for each in model.parameters if each.discrete}
    if not grids:
        return (model,)
    combinations = itertools.product(*grids.values())
    return tuple(model.fix(**dict(zip(grids, each, strict=True))) for each in combinations)


def to_natural(model: Model, x: Floats) -> Floats:
    """The last axis of `x` runs over the parameters."""
    natural = np.array(x)
    for j, each in enumerate(model.parameters):
        if each.scale != "identity":
            natural[..., j] = from_scale(
                np.minimum(np.maximum(x[..., j], -LIMIT), LIMIT), each.scale
            )
    return natural


def to_unbounded(model: Model, estimates: dict[str, float]) -> Floats:
    """In plain Python, since NumPy's overhead would show beside a fit this quick."""
    x = []
    for each in model.parameters:
        value = estimates[each.name]
        if each.scale == "logit":
            value = min(max(value, _NEARLY_0), 1 - _NEARLY_0)
            value /= 1 - value
        x.append(value if each.scale == "identity" else math.log(value))
    return np.array(x, dtype=float)


def highest_mode(model: Model, choices: Choices, prior: Prior, spread: int = OBSERVED) -> Mode:
    """For a model with no discrete parameter."""
    learner = bind(model, choices)
    return Mode(*find_mode(learner, prior, find_starts(model, learner, prior), TOLERANCE, spread))


def fit_map(model: Model, choices: Choices) -> Fit:
    """Fit one set of choices by maximum a posteriori, with Laplace's standard errors.

    It uses no other animal's data. `behaviour.fit` does this for each animal of a table.

    Parameters
    ----------
    model
        As `get_model` returns it. Its parameters carry their priors.
    choices
        One animal's session or sessions, from `from_trials`.

    Returns
    -------
    Fit
        With `estimates` in natural units, and the `log_likelihood` there.

    Examples
    --------
    >>> fit_map(get_model("ql4"), from_trials(trials)).estimates  # doctest: +SKIP
    """
    model = model_for(model, choices)
    modes = [highest_mode(each, choices, weak_prior(each)) for each in continuous_variants(model)]
    return fit_from_modes(model, "map", count_choices(choices), modes)


def fit_from_modes(model: Model, method: str, n_trials: int, modes: list[Mode]) -> Fit:
    """The fit at the highest of the modes, which are those of `continuous_variants(model)`."""
    variants = continuous_variants(model)
    best = max(range(len(modes)), key=lambda index: modes[index].log_posterior)
    variant, mode = variants[best], modes[best]
    values, sd = mode.natural, np.sqrt(mode.covariance.diagonal())
    if variant is not model:
        support = np.array([each.log_posterior for each in modes])
        values, sd = _with_discrete(model, variant, values, sd, support)
    return Fit(model, method, n_trials, values, sd, mode.log_likelihood)


def _with_discrete(
    model: Model, variant: Model, values: Floats, sd: Floats, support: Floats
) -> tuple[Floats, Floats]:
    """Put the discrete parameters back. Their SD weighs each variant by its log `support`."""
    share = np.exp(support - support.max())
    share /= share.sum()
    for j, each in enumerate(model.parameters):
        if each.discrete:
            tried = to_scale([v.fixed[each.name] for v in continuous_variants(model)], each.scale)
            values = np.insert(values, j, variant.fixed[each.name])
            sd = np.insert(sd, j, math.sqrt(share @ (tried - share @ tried) ** 2))
    return values, sd


def _variant_of(model: Model, estimates: dict[str, float]) -> Model:
    discrete = [each.name for each in model.parameters if each.discrete]
    return next(
        variant
        for variant in continuous_variants(model)
        if all(variant.fixed[name] == estimates[name] for name in discrete)
    )


def spread_at(model: Model, choices: Choices, values: Floats) -> Floats:
    """The posterior SD that the expected information at some natural `values` implies."""
    estimates = dict(zip(model.names, values.tolist(), strict=True))
    variant = _variant_of(model, estimates)
    start = to_unbounded(variant, estimates)[None]
    mode = Mode(*find_mode(bind(variant, choices), weak_prior(variant), start, math.inf, EXPECTED))
    sd = np.sqrt(mode.covariance.diagonal())
    if variant is model:
        return sd
    # Each value of a discrete parameter gets its own best fit of the others.
    variants = continuous_variants(model)
    support = [
        highest_mode(v, choices, weak_prior(v), NO_COVARIANCE).log_posterior for v in variants
    ]
    return _with_discrete(model, variant, start[0], sd, np.array(support))[1]


def maximum_log_likelihood(fit: Fit, choices: Choices) -> float:
    """What models are compared on: the best point for `grid`, else the continuous maximum."""
    if fit.method == "grid":
        return fit.log_likelihood
    best = fit.log_likelihood
    for variant in continuous_variants(fit.model):
        learner, flat = bind(variant, choices), weak_prior(variant, FLAT)
        starts = np.vstack(
            [to_unbounded(variant, fit.estimates), find_starts(variant, learner, flat, wide=True)]
        )
        best = max(best, find_mode(learner, flat, starts, 1e-4, NO_COVARIANCE)[2])
    return best


def informed(fit: Fit, choices: Choices) -> list[bool]:
    """For each parameter, whether the likelihood at the estimates depends on it at all.

    In a deterministic task, for one, a side that never pays stays at a value of 0 whatever the
    rate of learning from no reward.
    """
    points = np.tile(fit.values, (len(fit.values) + 1, 1))
    for j, each in enumerate(fit.model.parameters):
        if each.discrete:
            points[j, j] = each.grid[0] if fit.values[j] != each.grid[0] else each.grid[-1]
        else:
            x, mean = to_scale(fit.values[j], each.scale), each.prior[0]
            points[j, j] = from_scale(mean + (1 if x <= mean else -1), each.scale)
    *moved, here = log_likelihoods(bind(fit.model, choices), points)
    return [bool(abs(each - here) > _ROUNDING) for each in moved]


def log_likelihood(model: Model, choices: Choices, parameters: dict[str, float]) -> float:
    """At the given natural parameters."""
    return float(log_likelihoods(bind(model, choices), model.vector(parameters)[None])[0])
