"""The joint log density in the coordinates of `standardise`, and its gradient.

For a group with spreads S, precision Λ and pull c, L Lᵀ = I + S Λ S, and its effects are
L⁻ᵀ (L⁻¹ S c + coordinates). `_descend` works that out level by level, and `_ascend` goes back
through the same steps with the chain rule. All constants are kept, for the marginal likelihood.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from behaviour.fitting.hierarchical.standardise import Frame
from behaviour.fitting.kernels.jit import inner, kernel
from behaviour.statistics.scales import Array

# x (units, parameters) -> each unit's log-likelihood, and its gradient
Likelihood = Callable[[Array], tuple[Array, Array]]


class State(NamedTuple):
    """The quantities at the last point evaluated."""

    coefficients: Array  # (coefficients, parameters)
    spreads: Array  # (levels, parameters)
    effects: Array  # (groups, parameters), in units of their spread
    x: Array  # (units, parameters)
    lower: Array  # L
    pull: Array  # c
    solved: Array  # L⁻¹ S c
    top_gradient: Array  # of the coefficients' prior


class Density:
    """Calling it gives the log density and its gradient. Not to be shared among threads."""

    def __init__(self, frame: Frame, likelihood: Likelihood) -> None:
        self.frame, self.likelihood = frame, likelihood
        (n_units, n_coefficients), (n_groups, k) = frame.columns.shape, frame.pull.shape
        self.state = State(
            np.zeros((n_coefficients, k)),
            np.zeros_like(frame.spread_centres),
            np.zeros((n_groups, k)),
            np.zeros((n_units, k)),
            np.zeros((n_groups, k, k)),
            np.zeros((n_groups, k)),
            np.zeros((n_groups, k)),
            np.zeros(len(frame.free)),
        )

    def move_to(self, point: Array) -> float:
        """Fill `state`, and return the log density without the likelihood."""
        return float(_descend(self.frame, point, self.state))

    def value(self, point: Array) -> float:
        return self.move_to(point) + float(self.likelihood(self.state.x)[0].sum())

    def __call__(self, point: Array) -> tuple[float, Array]:
        prior = self.move_to(point)
        log_likelihoods, slopes = self.likelihood(self.state.x)
        gradient = np.empty(len(point))
        _ascend(self.frame, point, self.state, slopes.copy(), gradient)
        return prior + float(log_likelihoods.sum()), gradient


@inner
def _softplus(x: float) -> float:
    return (x if x > 0 else 0.0) + math.log1p(math.exp(-abs(x)))


@inner
def _top_level(frame: Frame, point: Array, state: State) -> float:
    """Fill in the coefficients and spreads, and return their log prior."""
    total, n_free, k = frame.constant, len(frame.free), state.x.shape[1]
    for i in range(n_free):
        value, prior = frame.centre[i], frame.priors[i]
        for j in range(i + 1):
            value += frame.factor[i, j] * point[j]
        state.coefficients[frame.free[i] // k, frame.free[i] % k] = value
        offset, slope, bend, sign = value - prior[1], prior[3], prior[4], prior[6]
        growth = prior[5] * math.exp(sign * value)
        total += prior[0] - prior[2] * offset * offset / 2
        total += slope * value - bend * _softplus(value) - growth
        state.top_gradient[i] = (
            slope - prior[2] * offset - bend / (1 + math.exp(-value)) - sign * growth
        )
    for level in range(len(state.spreads)):
        for j in range(k):
            raw = frame.spread_centres[level, j] + point[n_free + level * k + j]
            state.spreads[level, j] = frame.spread_widths[level, j] * _softplus(raw)
            relative = state.spreads[level, j] / frame.spread_scales[j]
            total -= relative * relative / 2 + _softplus(-raw)
    return total


@inner
def _place_group(frame: Frame, state: State, group: int, spreads: Array, own: Array) -> float:
    """Fill in a group's effects from its `own` coordinates. Returns log prior + log Jacobian."""
    lower, solved, effects = state.lower[group], state.solved[group], state.effects[group]
    determinant, squares, k = 1.0, 0.0, len(spreads)
    for i in range(k):
        rest = spreads[i] * state.pull[group, i]
        for j in range(i + 1):
            entry = spreads[i] * frame.precision[group, i, j] * spreads[j]
            for m in range(j):
                entry -= lower[i, m] * lower[j, m]
            if j < i:
                lower[i, j] = entry / lower[j, j]
                rest -= lower[i, j] * solved[j]
            else:
                lower[i, i] = math.sqrt(1 + entry)
        solved[i] = rest / lower[i, i]
        determinant *= lower[i, i]
    for i in range(k - 1, -1, -1):
        rest = solved[i] + own[i]
        for j in range(i + 1, k):
            rest -= lower[j, i] * effects[j]
        effects[i] = rest / lower[i, i]
        squares += effects[i] * effects[i]
    return -squares / 2 - math.log(determinant)


@kernel
def _descend(frame: Frame, point: Array, state: State) -> float:
    total = _top_level(frame, point, state)
    x, (n_units, k) = state.x, state.x.shape
    n_top, flat = len(frame.free) + state.spreads.size, x.reshape(-1)
    for unit in range(n_units):
        for j in range(k):
            x[unit, j] = 0.0
            for column in range(frame.columns.shape[1]):
                x[unit, j] += frame.columns[unit, column] * state.coefficients[column, j]
    for level in range(len(state.spreads)):
        spreads = state.spreads[level]
        for group in range(frame.first_group[level], frame.first_group[level + 1]):
            for j in range(k):
                pull, row = frame.pull[group, j], group * k + j
                for entry in range(frame.coupling_starts[row], frame.coupling_starts[row + 1]):
                    pull -= frame.coupling[entry] * flat[frame.coupling_places[entry]]
                state.pull[group, j] = pull
            total += _place_group(frame, state, group, spreads, point[n_top + group * k :])
        for unit in range(n_units):
            group, weight = frame.groups[level, unit], frame.weights[level, unit]
            for j in range(k):
                x[unit, j] += weight * spreads[j] * state.effects[group, j]
    return total


@inner
def _unplace_group(
    frame: Frame,
    state: State,
    group: int,
    spreads: Array,
    by_shift: Array,
    by_own: Array,
    by_spread: Array,
    by_lower: Array,
) -> None:
    """Each `by_` is the gradient by that. `by_shift` comes in, and leaves as that by the pull."""
    lower, solved, effects = state.lower[group], state.solved[group], state.effects[group]
    k = len(spreads)
    for i in range(k):
        by_spread[i] += by_shift[i] * effects[i]
        rest = spreads[i] * by_shift[i] - effects[i]
        for j in range(i):
            rest -= lower[i, j] * by_own[j]
        by_own[i] = rest / lower[i, i]
    for i in range(k - 1, -1, -1):
        rest = by_own[i]
        for j in range(i + 1, k):
            rest -= lower[j, i] * by_shift[j]
        by_shift[i] = rest / lower[i, i]
    for i in range(k):
        for j in range(i + 1):
            by_lower[i, j] = -effects[i] * by_own[j] - by_shift[i] * solved[j]
        by_lower[i, i] -= 1 / lower[i, i]
        by_spread[i] += by_shift[i] * state.pull[group, i]
        by_shift[i] *= spreads[i]
    for i in range(k - 1, -1, -1):  # the Cholesky factorisation, backwards
        for j in range(i, -1, -1):
            by_entry = by_lower[i, j] / lower[j, j]
            if j < i:
                by_lower[j, j] -= by_entry * lower[i, j]
            else:
                by_entry /= 2
            for m in range(j):
                by_lower[i, m] -= by_entry * lower[j, m]
                by_lower[j, m] -= by_entry * lower[i, m]
            by_spread[i] += by_entry * frame.precision[group, i, j] * spreads[j]
            by_spread[j] += by_entry * frame.precision[group, i, j] * spreads[i]


@inner
def _top_gradient(frame: Frame, point: Array, state: State, by_x: Array, gradient: Array) -> None:
    """`gradient` comes in with the effects' share of the gradient by each spread."""
    n_free, (n_units, k) = len(frame.free), by_x.shape
    for i in range(n_free):
        by_value, column, j = state.top_gradient[i], frame.free[i] // k, frame.free[i] % k
        for unit in range(n_units):
            by_value += frame.columns[unit, column] * by_x[unit, j]
        for m in range(i + 1):
            gradient[m] += frame.factor[i, m] * by_value
    for level in range(len(state.spreads)):
        for j in range(k):
            i, scale = n_free + level * k + j, frame.spread_scales[j]
            share = 1 / (1 + math.exp(-frame.spread_centres[level, j] - point[i]))
            by_spread = gradient[i] - state.spreads[level, j] / (scale * scale)
            gradient[i] = by_spread * frame.spread_widths[level, j] * share + 1 - share


@kernel
def _ascend(frame: Frame, point: Array, state: State, by_x: Array, gradient: Array) -> None:
    """`by_x` is the likelihood's gradient, and is overwritten."""
    (n_units, k), n_free, flat = by_x.shape, len(frame.free), by_x.reshape(-1)
    n_top = n_free + state.spreads.size
    by_shift, by_lower = np.zeros(state.effects.shape), np.empty((k, k))
    for i in range(n_top):
        gradient[i] = 0.0
    for level in range(len(state.spreads) - 1, -1, -1):
        spreads, by_spread = state.spreads[level], gradient[n_free + level * k :]
        for unit in range(n_units):
            for j in range(k):
                by_shift[frame.groups[level, unit], j] += frame.weights[level, unit] * by_x[unit, j]
        for group in range(frame.first_group[level], frame.first_group[level + 1]):
            by_own, by_pull = gradient[n_top + group * k :], by_shift[group]
            _unplace_group(frame, state, group, spreads, by_pull, by_own, by_spread, by_lower)
            for j in range(k):
                row = group * k + j
                for entry in range(frame.coupling_starts[row], frame.coupling_starts[row + 1]):
                    flat[frame.coupling_places[entry]] -= frame.coupling[entry] * by_pull[j]
    _top_gradient(frame, point, state, by_x, gradient)
