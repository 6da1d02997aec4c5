"""The log posterior on the parameters' unbounded scales, and the climb to its mode."""

import math
from typing import NamedTuple

import numpy as np

from behaviour.fitting.kernels.jit import inner, kernel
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
    run_lanes,
    wired,
)
from behaviour.fitting.kernels.logistic import UNSCORED, information, log_likelihood, score, weigh
from behaviour.fitting.kernels.rules import advance
from behaviour.fitting.kernels.wiener import passages

# Rates and positive parameters stop changing beyond this on their scale: within 3e-7 of 0 or 1.
LIMIT = 15.0
# A rule's derivatives are differences, each from one more lane of the same pass. So a rule is
# compiled once, and may use any arithmetic and comparison.
_NUDGE = 1e-6
_HESSIAN_NUDGE = 1e-4
_LONGEST_STEP = 2.0
_SAME_MODE = 0.25  # on every parameter's scale


class Prior(NamedTuple):
    mean: Floats
    precision: Floats


class Work(NamedTuple):
    """Scratch space for one learner, with n free parameters."""

    slopes: Floats  # (n, trials): d(log-odds)/dx at the last point evaluated
    surprise: Floats
    natural: Floats
    weights: Floats
    vectors: Floats  # (4, n)
    inverse: Floats  # (n, n)


@inner
def _natural(x: float, scale: float) -> float:
    if scale == IDENTITY:
        return x
    x = -LIMIT if x < -LIMIT else LIMIT if x > LIMIT else x
    return math.exp(x) if scale == LOG else 1 / (1 + math.exp(-x))


@inner
def _set_parameters(learner: Learner, x: Floats, natural: Floats, weights: Floats) -> None:
    """Load the first lane, and fill `natural`."""
    wiring = learner.wiring
    for row in range(len(wiring)):
        source = int(wiring[row, SOURCE])
        if source >= 0:
            natural[source] = _natural(x[source], wiring[row, SCALE])
    load(learner, natural, weights)


@inner
def _slope(value: float, scale: float) -> float:
    """Of a natural value, along its unbounded scale."""
    return 1.0 if scale == IDENTITY else value if scale == LOG else value * (1 - value)


@inner
def _with_times(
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
                factor *= _slope(work.natural[j], wiring[len(wiring) - 4 + k, SCALE])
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
    _set_parameters(learner, x, natural, weights)
    for j in range(learner.n_learning):
        for i in range(n_inputs):
            nudged = wiring[i, SOURCE] == j
            p[j + 1, i] = _natural(x[j] + _NUDGE, wiring[i, SCALE]) if nudged else p[0, i]
    lanes = learner.n_learning + 1
    advance(learner.address, p, learner.state, learner.trials, design, lanes, 0, n_trials)
    for j in range(learner.n_learning):
        for t in range(n_trials):
            slopes[j, t] = 0.0
        for k in range(learner.n_values):
            factor = weights[k] / _NUDGE
            for t in range(n_trials):
                slopes[j, t] += factor * (design[j + 1, k, t] - design[0, k, t])
    for k in range(len(weights)):
        j, scale = int(wiring[n_inputs + k, SOURCE]), wiring[n_inputs + k, SCALE]
        if j < 0:
            continue
        value = natural[j]
        factor = _slope(value, scale)
        if wiring[n_inputs + k, DIVIDES]:
            factor /= -value * value
        for t in range(n_trials):
            slopes[j, t] = factor * design[0, k, t]
    if not learner.passages:
        return log_likelihood(design[0], weights, work.surprise) + learner.unscored * UNSCORED
    total = _with_times(learner, design[0], natural, weights, work.surprise)
    _as_scores(learner, work)
    return total


@inner
def log_posterior(learner: Learner, prior: Prior, x: Floats, gradient: Floats, work: Work) -> float:
    """Up to the prior's constant. Fills `gradient`, and `work` as `differentiate` does."""
    total = differentiate(learner, x, work)
    score(work.slopes, work.surprise, gradient)
    for j in range(len(x)):
        pull = 0.0
        for k in range(len(x)):
            pull += prior.precision[j, k] * (x[k] - prior.mean[k])
        gradient[j] -= pull
        total -= 0.5 * pull * (x[j] - prior.mean[j])
    return total


@inner
def _expected_curvature(prior: Prior, work: Work, matrix: Floats) -> None:
    information(work.slopes, work.surprise, matrix)
    for j in range(len(matrix)):
        for k in range(len(matrix)):
            matrix[j, k] += prior.precision[j, k]


@inner
def _invert(matrix: Floats) -> bool:
    """In place, by sweeping. False if the matrix is not positive definite."""
    n = len(matrix)
    for i in range(n):
        pivot = matrix[i, i]
        if not pivot > 0:
            return False
        matrix[i, i] = 1.0
        for k in range(n):
            matrix[i, k] /= pivot
        for j in range(n):
            if j != i:
                factor, matrix[j, i] = matrix[j, i], 0.0
                for k in range(n):
                    matrix[j, k] -= factor * matrix[i, k]
    return True


@inner
def apply(matrix: Floats, vector: Floats, result: Floats) -> float:
    """result = matrix · vector. Returns vector · result."""
    total = 0.0
    for j in range(len(vector)):
        result[j] = 0.0
        for k in range(len(vector)):
            result[j] += matrix[j, k] * vector[k]
        total += vector[j] * result[j]
    return total


@inner
def _bfgs(inverse: Floats, step: Floats, fall: Floats, scratch: Floats) -> bool:
    """Teach the inverse curvature that the gradient fell by `fall` over `step`."""
    along = 0.0
    for j in range(len(step)):
        along += step[j] * fall[j]
    if not along > 0:
        return False
    stretch = 1 + apply(inverse, fall, scratch) / along
    for j in range(len(step)):
        for k in range(len(step)):
            mixed = step[j] * scratch[k] + scratch[j] * step[k]
            inverse[j, k] += (stretch * step[j] * step[k] - mixed) / along
    return True


@inner
def _backtrack(
    learner: Learner, prior: Prior, x: Floats, f: float, promise: float, work: Work
) -> float:
    """Shorten the step until it gains enough, and return the new height; -inf if it never does."""
    new_gradient, step, trial = work.vectors[1], work.vectors[2], work.vectors[3]
    length = 1.0
    for j in range(len(x)):
        if length * abs(step[j]) > _LONGEST_STEP:
            length = _LONGEST_STEP / abs(step[j])
    while length * promise > 1e-12:
        for j in range(len(x)):
            trial[j] = x[j] + length * step[j]
        new_f = log_posterior(learner, prior, trial, new_gradient, work)
        if new_f > f + 0.05 * length * promise:
            return new_f
        length *= 0.3
    return -math.inf


@inner
def _climb(
    learner: Learner, prior: Prior, x: Floats, tolerance: float, known: Floats, work: Work
) -> float:
    """Move x to the nearest mode: Fisher scoring while it is far, then BFGS from that curvature.

    A climb that is plainly heading for the `known` mode is given up, and returns -inf.
    """
    gradient, new_gradient, step, trial = (
        work.vectors[0],
        work.vectors[1],
        work.vectors[2],
        work.vectors[3],
    )
    f, afresh = log_posterior(learner, prior, x, gradient, work), True
    for _ in range(300):
        if afresh:
            _expected_curvature(prior, work, work.inverse)
            if not _invert(work.inverse):
                break
        promise = apply(work.inverse, gradient, step)
        if not promise > tolerance:
            break
        is_known = len(known) > 0
        for j in range(len(known)):
            is_known = is_known and abs(x[j] + step[j] - known[j]) < _SAME_MODE
        if is_known:
            return -math.inf
        new_f = _backtrack(learner, prior, x, f, promise, work)
        if not new_f > f:  # which also ends a climb that started where the likelihood is 0
            break
        for j in range(len(x)):
            x[j], step[j] = trial[j], trial[j] - x[j]
            gradient[j], new_gradient[j] = new_gradient[j], gradient[j] - new_gradient[j]
        f, afresh = new_f, promise > 1 or not _bfgs(work.inverse, step, new_gradient, trial)
    return f


@inner
def _laplace(learner: Learner, prior: Prior, x: Floats, work: Work) -> bool:
    """The inverse of minus the Hessian at x, given the gradient there. False if x is no peak."""
    here, there, result = work.vectors[0], work.vectors[1], work.inverse
    for j in range(len(x)):
        kept = x[j]
        x[j] += _HESSIAN_NUDGE
        log_posterior(learner, prior, x, there, work)
        x[j] = kept
        for k in range(len(x)):
            result[j, k] = (here[k] - there[k]) / _HESSIAN_NUDGE
        for k in range(j):
            result[j, k] = result[k, j] = (result[j, k] + result[k, j]) / 2
    return _invert(result)


NO_COVARIANCE, EXPECTED, OBSERVED = range(3)


@kernel
def find_mode(
    learner: Learner, prior: Prior, starts: Floats, tolerance: float, spread: int
) -> tuple[Floats, float, float, Floats, Floats]:
    """The highest mode from `starts`: x, log posterior, log-likelihood, covariance, natural values.

    `starts` is overwritten. A climb ends when it stands to gain less than `tolerance` / 2, so an
    infinite one stays where it starts. `spread` chooses the information behind the covariance.
    """
    n, (_, n_weights, n_trials) = starts.shape[1], learner.design.shape
    work = Work(
        np.empty((n, n_trials)), np.empty(n_trials), np.empty(n), np.empty(n_weights),
        np.empty((4, n)), np.empty((n, n)),
    )  # fmt: skip
    x, best = starts[0], -math.inf
    for index in range(len(starts)):
        # A diffusion model's peaks can lie too close together to be told apart on the way.
        known = x[: n if index and not learner.passages else 0]
        f = _climb(learner, prior, starts[index], tolerance, known, work)
        if f > best:
            x, best = starts[index], f
    observed = False
    if spread == OBSERVED:
        log_posterior(learner, prior, x, work.vectors[0], work)
        observed = _laplace(learner, prior, x, work)
    fit = differentiate(learner, x, work)
    if spread != NO_COVARIANCE and not observed:
        _expected_curvature(prior, work, work.inverse)
        _invert(work.inverse)
    return x, best, fit, work.inverse, work.natural


@kernel
def log_likelihoods(learner: Learner, points: Floats) -> Floats:
    """At each row of natural parameters."""
    lanes, n_weights, n_trials = learner.design.shape
    n_inputs = learner.p.shape[1]
    result, weights, surprise = np.empty(len(points)), np.empty(n_weights), np.empty(n_trials)
    for first in range(0, len(points), lanes):
        count = lanes if first + lanes < len(points) else len(points) - first
        run_lanes(learner, points, first, count)
        for lane in range(count):
            for k in range(n_weights):
                weights[k] = wired(learner.wiring, n_inputs + k, points[first + lane])
            design, point = learner.design[lane], points[first + lane]
            result[first + lane] = (
                _with_times(learner, design, point, weights, surprise)
                if learner.passages
                else log_likelihood(design, weights, surprise) + learner.unscored * UNSCORED
            )
    return result
