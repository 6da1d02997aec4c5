"""The likelihood of one run through an animal's trials, with parameters that switch by condition.

The learned state runs on through every switch. A trial's choice and what is learned from its
outcome both follow that trial's condition.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from behaviour.fitting.kernels.derivatives import NUDGE, natural_slope, set_parameters, to_natural
from behaviour.fitting.kernels.jit import inner, kernel
from behaviour.fitting.kernels.learner import (
    DIVIDES,
    SCALE,
    SOURCE,
    Floats,
    Integers,
    Learner,
    bind,
    response,
)
from behaviour.fitting.kernels.logistic import UNSCORED, information, log_likelihood, score
from behaviour.fitting.kernels.rules import advance
from behaviour.fitting.kernels.wiener import passages
from behaviour.models.model import Model

# The information costs as much as all the rest, and changes little from point to point.
_INFORMATION_EVERY = 3


class SwitchingLearner(NamedTuple):
    """A learner, and its trials cut into stretches of one condition."""

    learner: Learner
    bounds: Integers  # (stretches + 1,)
    conditions: Integers  # (stretches,)
    unscored: Integers  # (conditions,)


class _Scratch(NamedTuple):
    p: Floats  # (conditions, lanes, inputs)
    state: Floats
    design: Floats
    natural: Floats  # (conditions, parameters)
    weights: Floats  # (conditions, weights)
    slopes: Floats  # (conditions × parameters, trials)
    log_odds: Floats
    surprise: Floats
    one: Floats


def bind_switching(model: Model, trials: NDArray[np.void], condition: Integers) -> SwitchingLearner:
    """`condition` numbers each trial's condition from 0."""
    starts = np.flatnonzero(np.diff(condition, prepend=-1))
    unscored = np.bincount(condition, trials["sign"] == 0).astype(np.int64)
    bounds = np.append(starts, len(trials))
    return SwitchingLearner(bind(model, trials), bounds, condition[starts], unscored)


@inner
def _run_rule(switching: SwitchingLearner, x: Floats, scratch: _Scratch) -> None:
    """Fill the design. Each lane after the first has one condition's learning parameter nudged."""
    learner, p = switching.learner, scratch.p
    wiring, lanes = learner.wiring, p.shape[1]
    for c in range(len(x)):
        set_parameters(learner, x[c], scratch.natural[c], scratch.weights[c])
        for i in range(p.shape[2]):
            for lane in range(lanes):
                p[c, lane, i] = learner.p[0, i]
            j = int(wiring[i, SOURCE])
            if 0 <= j < learner.n_learning:
                nudged = to_natural(x[c, j] + NUDGE, wiring[i, SCALE])
                p[c, 1 + c * learner.n_learning + j, i] = nudged
    before = 0
    for stretch in range(len(switching.conditions)):
        c = switching.conditions[stretch]
        first, last = switching.bounds[stretch], switching.bounds[stretch + 1]
        advance(
            learner.address, p[c], p[before], scratch.state, learner.trials, scratch.design,
            lanes, first, last,
        )  # fmt: skip
        before = c


@inner
def _fill_slopes(learner: Learner, c: int, first: int, last: int, scratch: _Scratch) -> None:
    """The log-odds of a stretch of condition `c`, and their slopes in every parameter."""
    design, slopes, wiring = scratch.design, scratch.slopes, learner.wiring
    n_conditions, n = scratch.natural.shape
    n_inputs, log_odds = scratch.p.shape[2], scratch.log_odds[first:last]
    for t in range(len(log_odds)):
        log_odds[t] = 0.0
    for row in range(len(slopes)):
        own = slopes[row, first:last]
        for t in range(len(own)):
            own[t] = 0.0
    for k in range(design.shape[1]):
        weight, feature = scratch.weights[c, k], design[0, k, first:last]
        for t in range(len(feature)):
            log_odds[t] += weight * feature[t]
        j = int(wiring[n_inputs + k, SOURCE])
        if j >= 0:
            value = scratch.natural[c, j]
            factor = natural_slope(value, wiring[n_inputs + k, SCALE])
            if wiring[n_inputs + k, DIVIDES]:
                factor /= -value * value
            own = slopes[c * n + j, first:last]
            for t in range(len(own)):
                own[t] = factor * feature[t]
        if k >= learner.n_values:
            continue
        # What was learned in any condition bears on these choices.
        for other in range(n_conditions):
            for j in range(learner.n_learning):
                own = slopes[other * n + j, first:last]
                nudged = design[1 + other * learner.n_learning + j, k, first:last]
                for t in range(len(own)):
                    own[t] += weight / NUDGE * (nudged[t] - feature[t])


@inner
def _with_times(learner: Learner, c: int, first: int, last: int, scratch: _Scratch) -> float:
    """A diffusion model's stretch. As in `differentiate`, slopes become twice the gradients."""
    wiring, natural, drift = learner.wiring, scratch.natural[c], scratch.log_odds[first:last]
    a, start, delay, share = response(learner, natural)
    total = passages(
        learner.passages, learner.trials[first:last], drift, learner.scores, a, start, delay, share
    )
    for t in range(len(drift)):
        scratch.surprise[first + t] = 0.5
        for row in range(len(scratch.slopes)):
            scratch.slopes[row, first + t] *= 2 * drift[t]
    for k in range(4):
        j = int(wiring[len(wiring) - 4 + k, SOURCE])
        if j >= 0:
            factor = 2 * natural_slope(natural[j], wiring[len(wiring) - 4 + k, SCALE])
            for t in range(len(drift)):
                by_parameter = learner.scores[k * len(drift) + t]
                scratch.slopes[c * len(natural) + j, first + t] = factor * by_parameter
    return total


@kernel
def evaluate(
    switching: SwitchingLearner, points: Floats, log_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The likelihood at `points`, (points, conditions, parameters) on the unbounded scales.

    Returns each condition's log-likelihood (points, conditions), the gradient of their sum
    (points, d), and Fisher's information (d, d). That is a mean over points, each weighted
    by its likelihood times exp(`log_weights`). Empty `log_weights` save working it out.
    """
    learner = switching.learner
    n_points, n_conditions, n = points.shape
    _, n_weights, n_trials = learner.design.shape
    lanes, d = 1 + n_conditions * learner.n_learning, n_conditions * n
    scratch = _Scratch(
        np.empty((n_conditions, lanes, learner.p.shape[1])),
        np.empty((lanes, 2, learner.state.shape[2])), np.empty((lanes, n_weights, n_trials)),
        np.empty((n_conditions, n)), np.empty((n_conditions, n_weights)), np.empty((d, n_trials)),
        np.empty(n_trials), np.empty(n_trials), np.ones(1),
    )  # fmt: skip
    for k in range(learner.n_values, n_weights):
        for t in range(n_trials):
            scratch.design[0, k, t] = learner.design[0, k, t]
    heights, gradients = np.zeros((n_points, n_conditions)), np.empty((n_points, d))
    mean_information, here = np.zeros((d, d)), np.empty((d, d))
    total_weight, highest = 0.0, -math.inf
    for point in range(n_points):
        _run_rule(switching, points[point], scratch)
        for stretch in range(len(switching.conditions)):
            c = switching.conditions[stretch]
            first, last = switching.bounds[stretch], switching.bounds[stretch + 1]
            _fill_slopes(learner, c, first, last, scratch)
            if learner.passages:
                heights[point, c] += _with_times(learner, c, first, last, scratch)
            else:
                log_odds = scratch.log_odds[first:last].reshape(1, last - first)
                surprise = scratch.surprise[first:last]
                heights[point, c] += log_likelihood(log_odds, scratch.one, surprise)
        if not learner.passages:
            for c in range(n_conditions):
                heights[point, c] += switching.unscored[c] * UNSCORED
        score(scratch.slopes, scratch.surprise, gradients[point])
        if not len(log_weights) or point % _INFORMATION_EVERY:
            continue
        log_weight = log_weights[point]
        for c in range(n_conditions):
            log_weight += heights[point, c]
        if not math.isfinite(log_weight):
            continue
        if log_weight > highest:
            total_weight, highest = total_weight * math.exp(highest - log_weight), log_weight
        weight = math.exp(log_weight - highest)
        total_weight += weight
        information(scratch.slopes, scratch.surprise, here)
        for j in range(d):
            for k in range(d):
                change = here[j, k] - mean_information[j, k]
                mean_information[j, k] += weight / total_weight * change
    return heights, gradients, mean_information
