"""Empirical Bayes: one Gaussian prior for all units, learned from them (Huys et al. 2011)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, count_choices, model_for
from behaviour.fitting.kernels.learner import Floats, bind
from behaviour.fitting.kernels.posterior import OBSERVED, Prior, find_mode, log_likelihoods
from behaviour.fitting.map import (
    TOLERANCE,
    Mode,
    continuous_variants,
    fit_from_modes,
    highest_mode,
    to_natural,
    weak_prior,
)
from behaviour.fitting.result import Fit
from behaviour.models.model import Model

MIN_UNITS = 5
MAX_ITERATIONS = 1000
# The prior has settled when no mean or SD moves by more than this, on the unbounded scales.
SETTLED = 1e-3
PRIOR_DRAWS = 2048
# EM creeps where the data say little, so short steps are lengthened. Under twice, it still settles.
_CREEPING, _STRETCH = 0.1, 1.9


@dataclass(frozen=True)
class Population:
    """`mean` and `covariance` are those of the continuous parameters, on their unbounded scales."""

    fits: list[Fit]
    mean: Floats
    covariance: Floats
    iterations: int
    converged: bool


def fit_em(
    model: Model, units: Sequence[Choices], progress: Callable[[], None] | None = None
) -> Population:
    """Give it every group's units together: a prior for each group makes false positives.

    Estimates are drawn toward the mean, which shrinks differences between groups as well.
    `progress` is called after each iteration.
    """
    if len(units) < MIN_UNITS:
        raise InputError(
            f"em learns its prior from the data, and needs at least {MIN_UNITS} animals or "
            f"sessions; there are {len(units)}. Use the map method."
        )
    model = common_model(model, units)
    variants = continuous_variants(model)
    prior = weak_prior(variants[0])
    mean, covariance = prior.mean, np.linalg.inv(prior.precision).astype(float)
    modes, searched, iterations = _search(variants, units, prior), True, 0
    while True:
        iterations += 1
        earlier = mean, covariance
        before = np.concatenate([mean, np.sqrt(covariance.diagonal())])
        mean, covariance = _moments([max(each, key=lambda m: m.log_posterior) for each in modes])
        moved = np.abs(np.concatenate([mean, np.sqrt(covariance.diagonal())]) - before).max()
        settled = bool(moved < SETTLED)
        if not settled and moved < _CREEPING:
            mean, covariance = _lengthened(earlier, (mean, covariance))
        prior = Prior(mean, np.linalg.inv(covariance).astype(float))
        done = (settled and searched) or iterations == MAX_ITERATIONS
        # Modes are followed as the prior moves, and sought afresh whenever it seems to rest.
        searched = settled
        modes = (
            _search(variants, units, prior) if settled else _follow(variants, units, prior, modes)
        )
        if progress:
            progress()
        if done:
            break
    spread = dict(zip(variants[0].names, np.sqrt(covariance.diagonal()).tolist(), strict=True))
    fits = [
        replace(fit_from_modes(model, "em", count_choices(choices), each), prior_sd=spread)
        for choices, each in zip(units, modes, strict=True)
    ]
    return Population(fits, mean, covariance, iterations, settled)


def common_model(model: Model, units: Sequence[Choices]) -> Model:
    """With carry-over if any unit has sessions to carry between."""
    return max((model_for(model, choices) for choices in units), key=lambda each: len(each.names))


def _search(variants: Sequence[Model], units: Sequence[Choices], prior: Prior) -> list[list[Mode]]:
    return [[highest_mode(variant, choices, prior) for variant in variants] for choices in units]


def _follow(
    variants: Sequence[Model], units: Sequence[Choices], prior: Prior, modes: list[list[Mode]]
) -> list[list[Mode]]:
    return [
        [
            Mode(*find_mode(bind(variant, choices), prior, mode.x[None], TOLERANCE, OBSERVED))
            for variant, mode in zip(variants, of_unit, strict=True)
        ]
        for choices, of_unit in zip(units, modes, strict=True)
    ]


def _lengthened(
    before: tuple[Floats, Floats], after: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """A step of the mean and covariance. Through the Cholesky factor, the latter stays valid."""
    old, new = np.linalg.cholesky(before[1]), np.linalg.cholesky(after[1])
    factor = old + _STRETCH * (new - old)
    return before[0] + _STRETCH * (after[0] - before[0]), factor @ factor.T


def _moments(modes: Sequence[Mode]) -> tuple[Floats, Floats]:
    x = np.array([mode.x for mode in modes])
    offsets = x - x.mean(axis=0)
    within = np.mean([mode.covariance for mode in modes], axis=0)
    return x.mean(axis=0), offsets.T @ offsets / len(x) + within


def integrated_bic(population: Population, units: Sequence[Choices], seed: int = 0) -> float:
    """iBIC, lower being better. Each unit's likelihood is averaged over draws from the prior."""
    variants = continuous_variants(population.fits[0].model)
    random = np.random.default_rng(seed)
    x = random.multivariate_normal(population.mean, population.covariance, PRIOR_DRAWS)
    draws = np.array_split(to_natural(variants[0], x), len(variants))
    evidence = 0.0
    for choices in units:
        each = [log_likelihoods(bind(v, choices), d) for v, d in zip(variants, draws, strict=True)]
        evidence += np.logaddexp.reduce(np.concatenate(each)) - math.log(PRIOR_DRAWS)
    n = len(population.mean)
    return float(-2 * evidence + (n + n * (n + 1) / 2) * math.log(sum(map(count_choices, units))))
