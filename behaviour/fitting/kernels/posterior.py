"""The log posterior on the parameters' unbounded scales, and the climb to its mode."""

import math
from typing import NamedTuple

import numpy as np

from behaviour.fitting.kernels.derivatives import Work, differentiate, with_times
from behaviour.fitting.kernels.jit import inner, kernel
from behaviour.fitting.kernels.learner import (
    Floats,
    Learner,
    run_lanes,
    wired,
)
from behaviour.fitting.kernels.logistic import UNSCORED, information, log_likelihood, score

_HESSIAN_NUDGE = 1e-4
_LONGEST_STEP = 2.0
_SAME_MODE = 0.25  # on every parameter's scale


class Prior(NamedTuple):
    mean: Floats
    precision: Floats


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
                with_times(learner, design, point, weights, surprise)
                if learner.passages
                else log_likelihood(design, weights, surprise) + learner.unscored * UNSCORED
            )
    return result
