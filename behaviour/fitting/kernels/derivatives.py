"""Any model's log-likelihood on the unbounded scales, with each trial's derivatives."""

import math
from typing import NamedTuple

from behaviour.fitting.kernels.jit import inner
from behaviour.fitting.kernels.learner import (
    DIVIDES,
    IDENTITY,
    LOG,
    SCALE,
    SOURCE,
    Floats,
    Learner,
    load,
    response,
)
from behaviour.fitting.kernels.logistic import UNSCORED, log_likelihood, weigh
from behaviour.fitting.kernels.rules import advance
from behaviour.fitting.kernels.wiener import passages

# Rates and positive parameters stop changing beyond this on their scale: within 3e-7 of 0 or 1.
LIMIT = 15.0
# A rule's derivatives are differences, each from one more lane of the same pass. So a rule is
# compiled once, and may use any arithmetic and comparison.
NUDGE = 1e-6


class Work(NamedTuple):
    """Scratch space for one learner, with n free parameters."""

    slopes: Floats  # (n, trials): d(log-odds)/dx at the last point evaluated
    surprise: Floats
    natural: Floats
    weights: Floats
    vectors: Floats  # (4, n)
    inverse: Floats  # (n, n)


@inner
def to_natural(x: float, scale: float) -> float:
    if scale == IDENTITY:
        return x
    x = -LIMIT if x < -LIMIT else LIMIT if x > LIMIT else x
    return math.exp(x) if scale == LOG else 1 / (1 + math.exp(-x))


@inner
def set_parameters(learner: Learner, x: Floats, natural: Floats, weights: Floats) -> None:
    """Load the first lane, and fill `natural`."""
    wiring = learner.wiring
    for row in range(len(wiring)):
        source = int(wiring[row, SOURCE])
        if source >= 0:
            natural[source] = to_natural(x[source], wiring[row, SCALE])
    load(learner, natural, weights)


@inner
def natural_slope(value: float, scale: float) -> float:
    """Of a natural value, along its unbounded scale."""
    return 1.0 if scale == IDENTITY else value if scale == LOG else value * (1 - value)


@inner
def with_times(
    learner: Learner, design: Floats, natural: Floats, weights: Floats, surprise: Floats
) -> float:
    """A diffusion model's log-likelihood. Fills `surprise` with its derivative in each drift."""
    weigh(design, weights, surprise)
    a, start, delay, share = response(learner, natural)
    return passages(
        learner.passages, learner.trials, surprise, learner.scores, a, start, delay, share
    )


@inner
def _as_scores(learner: Learner, work: Work) -> None:
    """Make the slopes of a diffusion model twice each trial's gradient, and every surprise ½.

    `score` then gives the gradient, and `information` the sum of the trials' outer products.
    """
    wiring, slopes, surprise = learner.wiring, work.slopes, work.surprise
    n_trials = len(surprise)
    for j in range(len(slopes)):
        factors, factor = slopes[j], 2.0
        for k in range(4):
            if wiring[len(wiring) - 4 + k, SOURCE] == j:
                factor *= natural_slope(work.natural[j], wiring[len(wiring) - 4 + k, SCALE])
                scores = learner.scores[k * n_trials :]
                for t in range(n_trials):
                    factors[t] = factor * scores[t]
                break
        else:
            for t in range(n_trials):
                factors[t] *= 2 * surprise[t]
    for t in range(n_trials):
        surprise[t] = 0.5


@inner
def differentiate(learner: Learner, x: Floats, work: Work) -> float:
    """The log-likelihood. Fills the slopes, surprise, natural values and weights of `work`."""
    wiring, p, design = learner.wiring, learner.p, learner.design
    n_inputs, n_trials = p.shape[1], design.shape[2]
    slopes, natural, weights = work.slopes, work.natural, work.weights
    set_parameters(learner, x, natural, weights)
    for j in range(learner.n_learning):
        for i in range(n_inputs):
            nudged = wiring[i, SOURCE] == j
            p[j + 1, i] = to_natural(x[j] + NUDGE, wiring[i, SCALE]) if nudged else p[0, i]
    lanes = learner.n_learning + 1
    advance(learner.address, p, p, learner.state, learner.trials, design, lanes, 0, n_trials)
    for j in range(learner.n_learning):
        for t in range(n_trials):
            slopes[j, t] = 0.0
        for k in range(learner.n_values):
            factor = weights[k] / NUDGE
            for t in range(n_trials):
                slopes[j, t] += factor * (design[j + 1, k, t] - design[0, k, t])
    for k in range(len(weights)):
        j, scale = int(wiring[n_inputs + k, SOURCE]), wiring[n_inputs + k, SCALE]
        if j < 0:
            continue
        value = natural[j]
        factor = natural_slope(value, scale)
        if wiring[n_inputs + k, DIVIDES]:
            factor /= -value * value
        for t in range(n_trials):
            slopes[j, t] = factor * design[0, k, t]
    if not learner.passages:
        return log_likelihood(design[0], weights, work.surprise) + learner.unscored * UNSCORED
    total = with_times(learner, design[0], natural, weights, work.surprise)
    _as_scores(learner, work)
    return total
