"""The peaks of a surveyed lattice of learning cells."""

import math

import numpy as np

from behaviour.fitting.kernels.jit import inner, kernel
from behaviour.fitting.kernels.learner import (
    DIVIDES,
    IDENTITY,
    LOG,
    SCALE,
    SOURCE,
    Floats,
    Integers,
    Learner,
)
from behaviour.fitting.kernels.posterior import Prior, apply

MOST_STARTS = 6


@inner
def _unwire(wiring: Floats, weights: Floats, x: Floats) -> None:
    """Write the free weights into x, on their unbounded scales."""
    for k in range(len(weights)):
        row = len(wiring) - len(weights) + k
        value = 1 / weights[k] if wiring[row, DIVIDES] else weights[k]
        if wiring[row, SCALE] != IDENTITY:
            value = math.log(value if wiring[row, SCALE] == LOG else value / (1 - value))
        if wiring[row, SOURCE] >= 0:
            x[int(wiring[row, SOURCE])] = value


@inner
def _stands_out(height: Floats, shape: Integers, cell: int) -> bool:
    stride = len(height)
    for length in shape:
        stride //= length
        place = cell // stride % length
        if place > 0 and height[cell - stride] >= height[cell]:
            return False
        if place < length - 1 and height[cell + stride] > height[cell]:
            return False
    return True


@inner
def _touch(shape: Integers, cell: int, other: int) -> bool:
    for axis in range(len(shape) - 1, -1, -1):
        if abs(cell % shape[axis] - other % shape[axis]) > 1:
            return False
        cell, other = cell // shape[axis], other // shape[axis]
    return True


@kernel
def peaks(
    learner: Learner, prior: Prior, lattice: Floats, shape: Integers, reached: Floats,
    weights: Floats, peak_within: float, ridge_within: float,
) -> Floats:  # fmt: skip
    """Parameter vectors to climb from, the highest first.

    They are the cells above their neighbours whose log posterior is within `peak_within` of the
    highest, and cells within `ridge_within` of it that touch no other start.
    """
    n_cells, n = len(lattice), len(prior.mean)
    x, height, offset, pull = np.empty((n_cells, n)), np.empty(n_cells), np.empty(n), np.empty(n)
    left, chosen = np.empty(n_cells), np.empty(MOST_STARTS, np.int64)
    for cell in range(n_cells):
        for j in range(learner.n_learning):
            x[cell, j] = lattice[cell, j]
        _unwire(learner.wiring, weights[cell], x[cell])
        for j in range(n):
            offset[j] = x[cell, j] - prior.mean[j]
        left[cell] = height[cell] = reached[cell] - 0.5 * apply(prior.precision, offset, pull)
    starts, found = np.empty((MOST_STARTS, n)), 0
    while found < MOST_STARTS:
        cell = 0
        for other in range(n_cells):
            cell = other if left[other] > left[cell] else cell
        behind = height[chosen[0]] - left[cell] if found else 0.0
        if not behind < peak_within:
            break
        left[cell] = -math.inf
        apart = behind <= ridge_within
        for index in range(found):
            apart = apart and not _touch(shape, cell, chosen[index])
        if apart or _stands_out(height, shape, cell):
            chosen[found] = cell
            for j in range(n):
                starts[found, j] = x[cell, j]
            found += 1
    return starts[:found]
