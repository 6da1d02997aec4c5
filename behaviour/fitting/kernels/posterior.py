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
    run_lanes,
    wired,
)
from behaviour.fitting.kernels.logistic import information, log_likelihood, score
from behaviour.fitting.kernels.rules import advance

# Rates and positive parameters stop changing beyond this on their scale: within 3e-7 of 0 or 1.
LIMIT = 15.0
# A rule's derivatives are differences, each from one more lane of the same pass. So a rule is
# compiled once, and may use any arithmetic and comparison.
_NUDGE = 1e-7
_HESSIAN_NUDGE = 1e-3
_LONGEST_STEP = 2.0


class Prior(NamedTuple):
    mean: Floats
    precision: Floats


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
def differentiate(learner: Learner, x: Floats, work: Floats) -> float:
    """The log-likelihood. `work` receives d(log-odds)/dx in its rows, and the surprise last."""
    wiring, p, design = learner.wiring, learner.p, learner.design
    n_inputs, n_trials = p.shape[1], design.shape[2]
    natural, weights = np.empty(len(x)), np.empty(design.shape[1])
    _set_parameters(learner, x, natural, weights)
    for j in range(learner.n_learning):
        for i in range(n_inputs):
            nudged = wiring[i, SOURCE] == j
            p[j + 1, i] = _natural(x[j] + _NUDGE, wiring[i, SCALE]) if nudged else p[0, i]
    lanes = learner.n_learning + 1
    advance(learner.address, p, learner.state, learner.trials, design, lanes, 0, n_trials)
    for j in range(learner.n_learning):
        for t in range(n_trials):
            work[j, t] = 0.0
        for k in range(learner.n_values):
            factor = weights[k] / _NUDGE
            for t in range(n_trials):
                work[j, t] += factor * (design[j + 1, k, t] - design[0, k, t])
    for k in range(len(weights)):
        j, scale = int(wiring[n_inputs + k, SOURCE]), wiring[n_inputs + k, SCALE]
        if j < 0:
            continue
        value = natural[j]
        factor = 1.0 if scale == IDENTITY else value if scale == LOG else value * (1 - value)
        if wiring[n_inputs + k, DIVIDES]:
            factor /= -value * value
        for t in range(n_trials):
            work[j, t] = factor * design[0, k, t]
    return log_likelihood(design[0], weights, work[len(x)])


@inner
def log_posterior(
    learner: Learner, prior: Prior, x: Floats, gradient: Floats, work: Floats
) -> float:
    """Up to the prior's constant. Fills `gradient`, and `work` as `differentiate` does."""
    total = differentiate(learner, x, work)
    score(work, work[len(x)], gradient)
    for j in range(len(x)):
        pull = 0.0
        for k in range(len(x)):
            pull += prior.precision[j, k] * (x[k] - prior.mean[k])
        gradient[j] -= pull
        total -= 0.5 * pull * (x[j] - prior.mean[j])
    return total


@inner
def _expected_curvature(prior: Prior, work: Floats, matrix: Floats) -> None:
    information(work, work[len(matrix)], matrix)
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
def _climb(learner: Learner, prior: Prior, x: Floats, tolerance: float, work: Floats) -> float:
    """Move x to the nearest mode: Fisher scoring while it is far, then BFGS from that curvature."""
    n = len(x)
    gradient, new_gradient, step, trial = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    inverse = np.empty((n, n))
    f = log_posterior(learner, prior, x, gradient, work)
    afresh = True
    for _ in range(300):
        if afresh:
            _expected_curvature(prior, work, inverse)
            if not _invert(inverse):
                break
        promise = apply(inverse, gradient, step)
        if not promise > tolerance:
            break
        length = 1.0
        for j in range(n):
            if length * abs(step[j]) > _LONGEST_STEP:
                length = _LONGEST_STEP / abs(step[j])
        while True:
            for j in range(n):
                trial[j] = x[j] + length * step[j]
            new_f = log_posterior(learner, prior, trial, new_gradient, work)
            if new_f > f + 0.05 * length * promise:
                break
            length *= 0.3
            if length * promise < 1e-3 * tolerance:
                return f
        for j in range(n):
            x[j], step[j] = trial[j], length * step[j]
            gradient[j], new_gradient[j] = new_gradient[j], gradient[j] - new_gradient[j]
        f = new_f
        afresh = promise > 1 or not _bfgs(inverse, step, new_gradient, trial)
    return f


@inner
def _laplace(learner: Learner, prior: Prior, x: Floats, work: Floats, result: Floats) -> bool:
    """The inverse of minus the Hessian at x. False if x is not a peak."""
    n = len(x)
    here, there = np.empty(n), np.empty(n)
    log_posterior(learner, prior, x, here, work)
    for j in range(n):
        kept = x[j]
        x[j] += _HESSIAN_NUDGE
        log_posterior(learner, prior, x, there, work)
        x[j] = kept
        for k in range(n):
            result[j, k] = (here[k] - there[k]) / _HESSIAN_NUDGE
        for k in range(j):
            result[j, k] = result[k, j] = (result[j, k] + result[k, j]) / 2
    return _invert(result)


NO_COVARIANCE, EXPECTED, OBSERVED = range(3)


@kernel
def find_mode(
    learner: Learner, prior: Prior, starts: Floats, tolerance: float, spread: int
) -> tuple[Floats, float, float, Floats]:
    """The highest mode reached from `starts`: x, log posterior, log-likelihood and covariance.

    `starts` is overwritten. A climb ends when it stands to gain less than `tolerance` / 2, so an
    infinite one stays where it starts. `spread` chooses the information behind the covariance.
    """
    n = starts.shape[1]
    work, covariance = np.empty((n + 1, len(learner.trials))), np.empty((n, n))
    x, best = starts[0], -math.inf
    for index in range(len(starts)):
        f = _climb(learner, prior, starts[index], tolerance, work)
        if f > best:
            x, best = starts[index], f
    observed = spread == OBSERVED and _laplace(learner, prior, x, work, covariance)
    fit = differentiate(learner, x, work)
    if spread != NO_COVARIANCE and not observed:
        _expected_curvature(prior, work, covariance)
        _invert(covariance)
    return x, best, fit, covariance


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
            result[first + lane] = log_likelihood(learner.design[lane], weights, surprise)
    return result
