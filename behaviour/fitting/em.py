"""Empirical Bayes: one Gaussian prior for all units, learned from them (Huys et al. 2011).

EM creeps where the data say little. So after each pass over the data, further EM steps are taken
on a quadratic stand-in for each unit's likelihood, which costs next to nothing. The prior at which
it comes to rest is the same.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, count_choices, model_for
from behaviour.fitting.kernels.learner import Floats, Learner, bind
from behaviour.fitting.kernels.posterior import OBSERVED, Prior, find_mode, log_likelihoods
from behaviour.fitting.map import (
    TOLERANCE,
    Mode,
    continuous_variants,
    fit_from_modes,
    to_natural,
    weak_prior,
)
from behaviour.fitting.result import Fit
from behaviour.fitting.starts import find_starts
from behaviour.fitting.units import MIN_EM_UNITS
from behaviour.models.model import Model

MAX_ITERATIONS = 300
# The prior has settled when an EM step moves no mean or SD by more than this, on their scales.
SETTLED = 1e-3
_FOLLOWING_TOLERANCE = 1e-6
# The stand-ins are trusted for so many steps, and while no mode moves further than this.
_FIRST_STEPS, _MOST_STEPS, _REACH = 4, 40, 0.3

# For each unit's evidence. Those from the prior cover tails and peaks that its own mode misses.
POSTERIOR_DRAWS, PRIOR_DRAWS = 256, 64
_WIDENED = 1.15


@dataclass(frozen=True)
class Population:
    """`mean` and `covariance` are those of the continuous parameters, on their unbounded scales."""

    fits: list[Fit]
    mean: Floats
    covariance: Floats
    iterations: int  # passes over the data
    converged: bool
    modes: list[list[Mode]]  # for each unit, one for each of the model's `continuous_variants`

    @property
    def mean_error(self) -> Floats:
        """The standard error of `mean`; NaN if the data do not pin it down.

        The spread of the estimates would understate it, since they are drawn toward the mean.
        """
        precision = np.linalg.inv(self.covariance)
        information = (precision - precision @ _highest(self.modes)[1] @ precision).sum(axis=0)
        if np.linalg.eigvalsh(information)[0] <= 0:
            return np.full(len(self.mean), np.nan)
        return np.sqrt(np.linalg.inv(information).diagonal())


def fit_em(
    model: Model, units: Sequence[Choices], progress: Callable[[], None] | None = None
) -> Population:
    """Give it every group's units together: a prior for each group makes false positives.

    Estimates are drawn toward the mean, which shrinks differences between groups as well.
    `progress` is called after each iteration.
    """
    if len(units) < MIN_EM_UNITS:
        raise InputError(
            f"em learns its prior from the data, and needs at least {MIN_EM_UNITS} animals or "
            f"sessions; there are {len(units)}. Use the map method."
        )
    model = common_model(model, units)
    variants = continuous_variants(model)
    learners = [[(variant, bind(variant, choices)) for variant in variants] for choices in units]
    prior = weak_prior(variants[0])
    modes = [[_climb(*each, prior, search=True) for each in of_unit] for of_unit in learners]
    searched, steps, last_move = True, _FIRST_STEPS, np.zeros(2 * len(prior.mean))
    iterations, done = 0, False
    while not done:
        iterations += 1
        earlier, highest = prior, _highest(modes)
        prior = _fitted_prior(*highest, model.correlated)
        move = _means_and_sds(prior) - _means_and_sds(earlier)
        settled = bool(np.abs(move).max() < SETTLED)
        if not settled:
            # A move back means that the stand-ins led too far last time.
            steps = steps // 3 if move @ last_move < 0 else min(steps * 3 // 2 + 1, _MOST_STEPS)
            prior, last_move = _ahead(*highest, earlier, prior, steps, model.correlated), move
        done = (settled and searched) or iterations == MAX_ITERATIONS
        # Modes are followed as the prior moves, and sought afresh whenever it seems to rest.
        search = searched = settled and not done
        modes = [
            [_climb(*each, prior, mode, search, done) for each, mode in zip(*of_unit, strict=True)]
            for of_unit in zip(learners, modes, strict=True)
        ]
        if progress:
            progress()
    covariance = np.linalg.inv(prior.precision).astype(float)
    spread = dict(zip(variants[0].names, np.sqrt(covariance.diagonal()).tolist(), strict=True))
    fits = [
        replace(fit_from_modes(model, "em", count_choices(choices), each), prior_sd=spread)
        for choices, each in zip(units, modes, strict=True)
    ]
    return Population(fits, prior.mean, covariance, iterations, settled, modes)


def common_model(model: Model, units: Sequence[Choices]) -> Model:
    """With carry-over if any unit has sessions to carry between."""
    return max((model_for(model, choices) for choices in units), key=lambda each: len(each.names))


def _climb(
    model: Model,
    learner: Learner,
    prior: Prior,
    last: Mode | None = None,
    search: bool = False,
    final: bool = False,
) -> Mode:
    starts = [last.x[None]] if last else []
    if search:
        starts.append(find_starts(model, learner, prior))
    tolerance = TOLERANCE if final else _FOLLOWING_TOLERANCE
    return Mode(*find_mode(learner, prior, np.concatenate(starts), tolerance, OBSERVED))


def _highest(modes: list[list[Mode]]) -> tuple[Floats, Floats]:
    """Each unit's mode, (units, n), and the posterior's covariance there, (units, n, n)."""
    best = [max(each, key=lambda mode: mode.log_posterior) for each in modes]
    return np.array([mode.x for mode in best]), np.array([mode.covariance for mode in best])


def _fitted_prior(x: Floats, within: Floats, correlated: bool) -> Prior:
    """The M step."""
    mean = x.sum(axis=0) / len(x)
    covariance = ((x - mean).T @ (x - mean) + within.sum(axis=0)) / len(x)
    precision = np.linalg.inv(covariance) if correlated else np.diag(1 / covariance.diagonal())
    return Prior(mean, precision.astype(float))


def _means_and_sds(prior: Prior) -> Floats:
    return np.concatenate([prior.mean, np.sqrt(np.linalg.inv(prior.precision).diagonal())])


def _ahead(
    x: Floats, within: Floats, found_under: Prior, prior: Prior, steps: int, correlated: bool
) -> Prior:
    """`prior` after more EM steps, taking each log-likelihood to be quadratic about x."""
    curvature = np.linalg.inv(within) - found_under.precision
    slope = (x - found_under.mean) @ found_under.precision
    for _ in range(steps):
        try:
            np.linalg.cholesky(curvature + prior.precision)
        except np.linalg.LinAlgError:  # a stand-in has no peak under this prior
            break
        within = np.linalg.inv(curvature + prior.precision).astype(float)
        shift = (within @ (slope - (x - prior.mean) @ prior.precision)[..., None])[..., 0]
        if np.abs(shift).max() > _REACH:
            break
        prior = _fitted_prior(x + shift, within, correlated)
    return prior


def integrated_bic(population: Population, units: Sequence[Choices], seed: int = 0) -> float:
    """iBIC, lower being better, of the units that the population was fitted to."""
    model, random = population.fits[0].model, np.random.default_rng(seed)
    variants, evidence = continuous_variants(model), 0.0
    for choices, modes in zip(units, population.modes, strict=True):
        each = [
            _log_evidence(variant, choices, mode, population, random)
            for variant, mode in zip(variants, modes, strict=True)
        ]
        evidence += np.logaddexp.reduce(each) - math.log(len(variants))
    learned = count_prior_numbers(variants[0])
    return float(-2 * evidence + learned * math.log(sum(map(count_choices, units))))


def count_prior_numbers(model: Model) -> int:
    """The means, variances and correlations that are learned for a model's prior."""
    n = len(model.names)
    return 2 * n + (n * (n - 1) // 2 if model.correlated else 0)


def _log_evidence(
    model: Model, choices: Choices, mode: Mode, population: Population, random: np.random.Generator
) -> float:
    """The likelihood averaged over the prior, by importance sampling around the unit's mode."""
    counts = np.array([POSTERIOR_DRAWS, PRIOR_DRAWS])
    centres = np.array([mode.x, population.mean])
    factors = np.linalg.cholesky(np.array([_WIDENED**2 * mode.covariance, population.covariance]))
    x = []
    for count, centre, factor in zip(counts, centres, factors, strict=True):
        offsets = random.standard_normal((count // 2, len(centre))) @ factor.T
        x += [centre + offsets, centre - offsets]
    draws = np.concatenate(x)
    z = np.linalg.inv(factors) @ (draws - centres[:, None]).mT
    log_scale = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    near, prior = -0.5 * (z * z).sum(axis=1) - log_scale
    drawn = np.logaddexp(near + math.log(POSTERIOR_DRAWS), prior + math.log(PRIOR_DRAWS))
    fit = log_likelihoods(bind(model, choices), to_natural(model, draws))
    return float(np.logaddexp.reduce(fit + prior - drawn))


def compare_priors(model: Model, units: Sequence[Choices], groups: Sequence[str]) -> pd.DataFrame:
    """A row for the shared prior, and one for the priors per group, whose iBICs are added.

    `groups` names each unit's group. `delta_ibic` is 0 for the better row (Rupprechter 2020,
    appendix A). Only scores are returned: a prior for each group draws its members together, so a
    test of those estimates would find differences where there are none.
    """
    sizes = _group_sizes(units, groups)
    apart = [[u for u, own in zip(units, groups, strict=True) if own == group] for group in sizes]
    table = pd.DataFrame(
        [_score_priors("shared", model, [units]), _score_priors("per group", model, apart)]
    )
    return table.assign(delta_ibic=table["ibic"] - table["ibic"].min())


def _group_sizes(units: Sequence[Choices], groups: Sequence[str]) -> Counter[str]:
    if len(groups) != len(units) or any(map(pd.isna, groups)):
        raise InputError(f"To compare priors, each of the {len(units)} units needs a group.")
    sizes = Counter(groups)
    if len(sizes) < 2 or min(sizes.values()) < MIN_EM_UNITS:
        found = ", ".join(f"{size} in {group}" for group, size in sizes.items())
        raise InputError(
            f"A prior for each group needs two groups or more, each of at least {MIN_EM_UNITS} "
            f"animals or sessions. There are {found or 'none'}."
        )
    return sizes


def _score_priors(prior: str, model: Model, parts: Sequence[Sequence[Choices]]) -> dict[str, Any]:
    populations = [fit_em(model, units) for units in parts]
    return {
        "prior": prior,
        "n_priors": len(parts),
        "n_fits": sum(map(len, parts)),
        "n_trials": sum(count_choices(each) for units in parts for each in units),
        "converged": all(each.converged for each in populations),
        "ibic": sum(map(integrated_bic, populations, parts)),
    }
