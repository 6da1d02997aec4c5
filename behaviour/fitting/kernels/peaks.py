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


@kernel
def peaks(
    learner: Learner, prior: Prior, lattice: Floats, shape: Integers, reached: Floats,
    weights: Floats, within: float,
) -> Floats:  # fmt: skip
    """Full parameter vectors for the peaks whose log posterior is `within` the highest."""
    n_cells, n = len(lattice), len(prior.mean)
    x, height, offset, pull = np.empty((n_cells, n)), np.empty(n_cells), np.empty(n), np.empty(n)
    highest = -math.inf
    for cell in range(n_cells):
        for j in range(learner.n_learning):
            x[cell, j] = lattice[cell, j]
        _unwire(learner.wiring, weights[cell], x[cell])
        for j in range(n):
            offset[j] = x[cell, j] - prior.mean[j]
        height[cell] = reached[cell] - 0.5 * apply(prior.precision, offset, pull)
        highest = height[cell] if height[cell] > highest else highest
    found = 0
    for cell in range(n_cells):
        if not height[cell] < highest - within and _stands_out(height, shape, cell):
            for j in range(n):
                x[found, j] = x[cell, j]
            found += 1
    return x[:found]
