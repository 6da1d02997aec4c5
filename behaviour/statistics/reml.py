"""The exact REML likelihood, its derivatives, and Newton's method on it.

Everything is in the rotated blocks of `random_effects`. With V = Σ θ_r G_r, W = V⁻¹ and
Φ = (X'WX)⁻¹, the formulas are those of Harville (1977), and P and Q are as in Kenward and
Roger (1997), with P's sign reversed.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from behaviour.errors import InputError
from behaviour.statistics.scales import Array

MAX_STEPS = 200
# Where rounding ends the climb, this puts the variances within 0.01 standard errors of the top.
_NEGLIGIBLE_GAIN = 1e-4


@dataclass(frozen=True)
class RemlProblem:
    """One outcome and its design, in the rotated blocks that the likelihood works on.

    `x` is (blocks, size, p), `y` (blocks, size, 1), and `patterns` (parameters, blocks, size,
    size). `n_rows` counts the data's rows; the blocks are padded with rows of zeros, which have
    only residual variance. `sizes` gives the number of effects in each random term. `pure_error`
    is the SD of what no fixed or random effect could fit, or NaN if they can fit anything.
    """

    x: Array
    y: Array
    patterns: Array
    n_rows: int
    sizes: tuple[int, ...]
    pure_error: float


class Likelihood:
    """The REML log-likelihood at variance parameters `theta`; derivatives are worked on demand."""

    def __init__(self, problem: RemlProblem, theta: Array) -> None:
        self.problem, self.theta = problem, theta
        n_blocks, size, p = problem.x.shape
        self._unlisted = problem.n_rows - n_blocks * size
        covariance = (theta @ _flat(problem.patterns)).reshape(n_blocks, size, size)
        log_det = 2 * np.log(np.linalg.cholesky(covariance).diagonal(0, 1, 2)).sum()
        self._w = np.linalg.inv(covariance)
        self._wx = self._w @ problem.x
        wx = self._wx.reshape(-1, p)
        precision = problem.x.reshape(-1, p).T @ wx
        log_det += 2 * np.log(np.linalg.cholesky(precision).diagonal()).sum()
        self.phi = np.linalg.inv(precision)
        self.beta = self.phi @ (problem.y.ravel() @ wx)
        self.marginal_residuals = problem.y - problem.x @ self.beta[:, None]
        self.weighted_residuals = self._w @ self.marginal_residuals
        self.value = -0.5 * float(
            log_det
            + self._unlisted * np.log(theta[-1])
            + np.vdot(self.marginal_residuals, self.weighted_residuals)
            + (problem.n_rows - p) * np.log(2 * np.pi)
        )

    @cached_property
    def p_matrices(self) -> Array:
        """X'W G_r W X, so that dΦ/dθ_r = Φ P_r Φ."""
        return self._wx.reshape(-1, len(self.beta)).T @ self._gwx

    @cached_property
    def score(self) -> Array:
        traces = _flat(self.problem.patterns) @ self._w.ravel()
        traces[-1] += self._unlisted / self.theta[-1]
        traces -= _flat(self.p_matrices) @ self.phi.ravel()
        return 0.5 * (_flat(self._gu) @ self.weighted_residuals.ravel() - traces)

    @cached_property
    def expected_information(self) -> Array:
        wg = self._w @ self.problem.patterns
        phi_p = self.phi @ self.p_matrices
        twice = _flat(wg) @ _flat(wg.mT).T + _flat(phi_p) @ _flat(phi_p.mT).T
        twice -= 2 * _flat(self._gwx @ self.phi) @ _flat(self._wgwx).T
        twice[-1, -1] += self._unlisted / self.theta[-1] ** 2
        return twice / 2

    @cached_property
    def observed_information(self) -> Array:
        fitted = _flat(self._gu) @ self._wx.reshape(-1, len(self.beta))
        average = _flat(self._gu) @ _flat(self._w @ self._gu).T - fitted @ self.phi @ fitted.T
        return average - self.expected_information

    def weighted_q(self, weights: Array) -> Array:
        """Σ_rs weights_rs X'W G_r W G_s W X."""
        mixed = (weights @ _flat(self._wgwx)).reshape(-1, len(self.beta))
        return self._gwx.reshape(-1, len(self.beta)).T @ mixed

    @cached_property
    def _gu(self) -> Array:
        return self.problem.patterns @ self.weighted_residuals

    @cached_property
    def _gwx(self) -> Array:
        return (self.problem.patterns @ self._wx).reshape(len(self.theta), -1, len(self.beta))

    @cached_property
    def _wgwx(self) -> Array:
        return self._w @ self._gwx.reshape(len(self.theta), *self._wx.shape)


@dataclass(frozen=True)
class Optimum:
    """The likelihood at its maximum, and the uncertainty of the variance parameters there.

    `theta_covariance` is from the observed information, and is zero for a variance of zero.
    """

    likelihood: Likelihood
    theta_covariance: Array
    steps: int


def maximise(problem: RemlProblem, start: Sequence[Array]) -> Optimum:
    """Newton's method from a positive definite covariance for each term, then the residual.

    It moves the covariances' Cholesky factors. A zero variance is then an ordinary smooth
    maximum that needs no bound, and the curvature there is the one that lmerTest uses.
    """
    forms = _quadratic_forms((*problem.sizes, 1))
    roots = np.concatenate([lower_triangle(np.linalg.cholesky(matrix)) for matrix in start])
    current = Likelihood(problem, forms @ roots @ roots / 2)
    for steps in range(MAX_STEPS):
        jacobian = forms @ roots
        curvature = jacobian.T @ current.observed_information @ jacobian
        curvature -= (current.score @ _flat(forms)).reshape(curvature.shape)
        units = 1 / np.sqrt(np.maximum(np.abs(curvature.diagonal()), 1e-12))
        bends, axes = np.linalg.eigh(curvature * units * units[:, None])
        axes *= units[:, None]
        slopes = current.score @ jacobian @ axes
        moves = slopes / np.maximum(np.abs(bends), 1e-8)
        gain, saddle = slopes @ moves, bends < -1e-6
        if saddle.any():  # There is no slope to follow at a zero variance that should grow.
            moves[saddle] = np.copysign(np.maximum(np.abs(moves[saddle]), 0.5), moves[saddle])
        unfinished = gain > 1e-15 or saddle.any()
        better = _climb(current, forms, roots, axes @ moves, gain) if unfinished else None
        if better is None or better[0].value <= current.value:
            if gain > _NEGLIGIBLE_GAIN:
                break
            curved = jacobian @ axes[:, bends > 1e-8] / np.sqrt(bends[bends > 1e-8])
            return Optimum(current, curved @ curved.T, steps)
        current, roots = better
    raise InputError(
        "The variances cannot be estimated: the fit did not converge. The random part leaves "
        "almost no residual variance, or asks more than the data can tell; simplify it."
    )


def lower_triangle(matrix: Array) -> Array:
    """The entries on and below the diagonal, as a vector."""
    return matrix[np.tri(len(matrix), dtype=bool)]


def covariance_matrices(theta: Array, sizes: Sequence[int]) -> list[Array]:
    """The (effects, effects) covariance of each random term."""
    matrices: list[Array] = []
    start = 0
    for size in sizes:
        rows, columns = np.tril_indices(size)
        matrix = np.empty((size, size))
        matrix[rows, columns] = matrix[columns, rows] = theta[start : start + len(rows)]
        matrices.append(matrix)
        start += len(rows)
    return matrices


def _climb(
    current: Likelihood, forms: Array, roots: Array, move: Array, gain: float
) -> tuple[Likelihood, Array] | None:
    """Halve the move until it brings a fair part of the `gain` that the slope promises."""
    longest = min(1.0, np.abs(roots).max() / np.abs(move).max())
    rounding = 1e-13 * current.problem.n_rows
    for length in longest * 0.5 ** np.arange(40):
        moved = roots + length * move
        theta = forms @ moved @ moved / 2
        if theta[-1] > 1e-13 * theta.max():
            with suppress(np.linalg.LinAlgError):
                trial = Likelihood(current.problem, theta)
                if trial.value - current.value > 0.1 * length * gain - rounding:
                    return trial, moved
    return None


@cache
def _quadratic_forms(sizes: tuple[int, ...]) -> Array:
    """A_r such that θ_r = ½ λ'A_r λ, where λ lists the entries of the Cholesky factors."""
    entries = [(t, i, j) for t, n in enumerate(sizes) for i in range(n) for j in range(i + 1)]
    place = {entry: index for index, entry in enumerate(entries)}
    forms = np.zeros((len(entries),) * 3)
    for r, (term, i, j) in enumerate(entries):
        for k in range(j + 1):
            forms[r, place[term, i, k], place[term, j, k]] = 1
    return forms + forms.mT


def _flat(stack: Array) -> Array:
    return stack.reshape(len(stack), -1)
