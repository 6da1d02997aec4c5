"""`map` and `em` fits of an animal's conditions together, in one pass through its trials."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from behaviour.errors import InputError
from behaviour.fitting.choices import count_choices, count_sessions, model_for
from behaviour.fitting.em import common_model, count_prior_numbers
from behaviour.fitting.histories import History, scoring_only
from behaviour.fitting.kernels.posterior import NO_COVARIANCE, Prior
from behaviour.fitting.kernels.switching import bind_switching, evaluate
from behaviour.fitting.map import (
    FLAT,
    Mode,
    continuous_variants,
    fit_from_modes,
    highest_mode,
    to_natural,
    weak_prior,
)
from behaviour.fitting.methods import Summary, summary_of
from behaviour.fitting.population.matrices import Floats
from behaviour.fitting.population.model import fit_population
from behaviour.fitting.prediction import MAX_FOLDS
from behaviour.fitting.units import MIN_EM_UNITS
from behaviour.models.model import Model

# Under `map`, a condition departs from the animal's mean by this share of the prior's SD.
DEPARTURE = 0.5
_TOLERANCE, _MAX_STEPS, _LONGEST_STEP = 1e-8, 200, 2.0
_NO_WEIGHTS = np.empty(0)


class JointMode(NamedTuple):
    x: Floats  # (conditions, parameters), on the unbounded scales
    log_posterior: float
    log_likelihoods: Floats  # of each condition's trials
    information: Floats
    covariance: Floats


def joint_prior(mean: Floats, between: Floats, within: Floats, n_conditions: int) -> Prior:
    """`between` is the covariance that the conditions share, and `within` each one's variances."""
    shared = np.kron(np.ones((n_conditions, n_conditions)), between)
    covariance = shared + np.diag(np.tile(within, n_conditions))
    return Prior(np.tile(mean, n_conditions), np.linalg.inv(covariance))


def weak_joint_prior(model: Model, n_conditions: int, widened: float = 1.0) -> Prior:
    """The usual prior on the mean of the conditions, with their differences centred on 0."""
    usual = weak_prior(model, widened)
    variance = 1 / usual.precision.diagonal()
    within = DEPARTURE**2 * variance
    return joint_prior(usual.mean, np.diag(variance - within / n_conditions), within, n_conditions)


def joint_mode(
    model: Model, history: History, prior: Prior, start: Floats | None = None
) -> JointMode:
    """The posterior's peak, by Fisher scoring from `start` or from the best fit of all as one."""
    learner = bind_switching(model, history.choices, history.condition)
    if start is None:
        n, covariance = len(model.names), np.linalg.inv(prior.precision)
        of_one = Prior(prior.mean[:n].copy(), np.linalg.inv(covariance[:n, :n]))
        pooled = highest_mode(model, history.choices, of_one, NO_COVARIANCE).x
        start = np.tile(pooled, (history.n_conditions, 1))

    def at(x: Floats) -> tuple[JointMode, Floats]:
        (heights,), (gradient,), information = evaluate(learner, x[None], np.zeros(1))
        offset = x.ravel() - prior.mean
        height = heights.sum() - offset @ prior.precision @ offset / 2
        covariance = np.linalg.inv(information + prior.precision)
        found = JointMode(x, height, heights, information, covariance)
        return found, gradient - prior.precision @ offset

    (best, gradient), length = at(start), 1.0
    for _ in range(_MAX_STEPS):
        step = best.covariance @ gradient
        step *= min(length, _LONGEST_STEP / max(np.abs(step).max(), _TOLERANCE))
        if not step @ gradient > _TOLERANCE:
            break
        tried, new_gradient = at(best.x + step.reshape(start.shape))
        if tried.log_posterior > best.log_posterior + 0.2 * step @ gradient:
            best, gradient, length = tried, new_gradient, min(1.0, 1.5 * length)
        else:
            length *= 0.4
    return best


def summarise_history(
    model: Model, history: History, baseline: Model, held_out: bool = True
) -> list[Summary]:
    """The summary of the `map` fit of each condition."""
    model = model_for(model, history.choices)
    summaries = _summaries(model, "map", history, baseline, _weak_priors(model, history))
    if held_out:
        for summary, score in zip(summaries, _held_out(model, history), strict=True):
            summary["held_out_log_likelihood"] = score
    return summaries


def summarise_histories(
    model: Model, histories: Sequence[History], baseline: Model
) -> list[list[Summary]]:
    """The summaries of `em` fits, under a prior that is blind to groups and to conditions.

    Each animal's mean has the cohort's prior, and the differences between its conditions are
    centred on 0, so no condition is drawn further toward the prior than another.
    """
    if len(histories) < MIN_EM_UNITS:
        raise InputError(
            f"em learns its prior from the data, and needs at least {MIN_EM_UNITS} animals; there "
            f"are {len(histories)}. Use the map method."
        )
    model = common_model(model, [each.choices for each in histories])
    variant = best_variant(model, histories)
    cohort = fit_population(variant, histories, range(len(histories)))
    n_choices = sum(count_choices(each.choices) for each in histories)
    n_learned = count_prior_numbers(variant) + np.count_nonzero(cohort.within)
    n_learned += len(model.names) - len(variant.names)
    ibic = -2 * cohort.log_evidence + n_learned * math.log(n_choices)
    common = {"ibic": ibic, "converged": cohort.converged}
    found = []
    for history in histories:
        prior = joint_prior(cohort.means[0], cohort.between, cohort.within, history.n_conditions)
        summaries = _summaries(
            model, "em", history, baseline, dict.fromkeys(continuous_variants(model), prior)
        )
        found.append([summary | common for summary in summaries])
    return found


def best_variant(model: Model, histories: Sequence[History]) -> Model:
    """The model with any discrete parameter at the value that suits the whole cohort best."""
    variants = continuous_variants(model)
    if len(variants) == 1:
        return model
    support = [
        sum(
            highest_mode(each, history.choices, weak_prior(each), NO_COVARIANCE).log_posterior
            for history in histories
        )
        for each in variants
    ]
    return variants[int(np.argmax(support))]


def _weak_priors(model: Model, history: History) -> dict[Model, Prior]:
    """For each value of the model's discrete parameters."""
    return {v: weak_joint_prior(v, history.n_conditions) for v in continuous_variants(model)}


def _summaries(
    model: Model,
    method: str,
    history: History,
    baseline: Model,
    priors: Mapping[Model, Prior],
) -> list[Summary]:
    """A discrete parameter has one value for all the conditions."""
    variants, n_conditions = continuous_variants(model), history.n_conditions
    modes = [joint_mode(each, history, priors[each]) for each in variants]
    variant, best = max(zip(variants, modes, strict=True), key=lambda pair: pair[1].log_posterior)
    flat = weak_joint_prior(variant, n_conditions, FLAT)
    maxima = joint_mode(variant, history, flat, best.x).log_likelihoods
    prior_sd = np.sqrt(np.linalg.inv(priors[variant].precision).diagonal())
    informed = best.information.diagonal().reshape(best.x.shape) > 1e-12
    summaries = []
    for condition in range(n_conditions):
        choices = history.scoring(condition)
        own = [_of_condition(*pair, condition) for pair in zip(variants, modes, strict=True)]
        fit = fit_from_modes(model, method, count_choices(choices), own)
        if method == "em":
            fit = replace(fit, prior_sd=dict(zip(variant.names, prior_sd.tolist(), strict=False)))
        known = dict(zip(variant.names, informed[condition].tolist(), strict=True))
        is_informed = [known.get(name, True) for name in model.names]
        summaries.append(summary_of(fit, choices, baseline, maxima[condition], is_informed))
    return summaries


def _of_condition(model: Model, mode: JointMode, condition: int) -> Mode:
    x = np.asarray(mode.x[condition], dtype=float)
    own = slice(condition * len(x), (condition + 1) * len(x))
    height, covariance = (
        float(mode.log_likelihoods[condition]),
        mode.covariance[own, own].astype(float),
    )
    return Mode(x, mode.log_posterior, height, covariance, to_natural(model, x))


def _held_out(model: Model, history: History) -> list[float | None]:
    """As `held_out_log_likelihood`, for each condition's trials."""
    choices, priors = history.choices, _weak_priors(model, history)
    folds = min(count_sessions(choices), MAX_FOLDS)
    if folds < 2:
        return [None] * history.n_conditions
    fold_of = np.cumsum(choices["starts_session"]) % folds
    totals = np.zeros(history.n_conditions)
    for fold in range(folds):
        seen = History(scoring_only(choices, fold_of != fold), history.condition)
        modes = {v: joint_mode(v, seen, prior) for v, prior in priors.items()}
        variant, mode = max(modes.items(), key=lambda pair: pair[1].log_posterior)
        unseen = bind_switching(variant, scoring_only(choices, fold_of == fold), history.condition)
        totals += evaluate(unseen, mode.x[None], _NO_WEIGHTS)[0][0]
    return [float(total) if np.isfinite(total) else None for total in totals]
