"""The peaks of a surveyed lattice of nodes."""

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
def _stands_out(height: Floats, shape: Integers, node: int) -> bool:
    stride = len(height)
    for length in shape:
        stride //= length
        place = node // stride % length
        if place > 0 and height[node - stride] >= height[node]:
            return False
        if place < length - 1 and height[node + stride] > height[node]:
            return False
    return True


@inner
def _touch(shape: Integers, node: int, other: int) -> bool:
    for axis in range(len(shape) - 1, -1, -1):
        if abs(node % shape[axis] - other % shape[axis]) > 1:
            return False
        node, other = node // shape[axis], other // shape[axis]
    return True


@kernel
def peaks(
    learner: Learner, prior: Prior, lattice: Floats, shape: Integers, reached: Floats,
    weights: Floats, peak_within: float, ridge_within: float,
) -> Floats:  # fmt: skip
    """Parameter vectors to climb from, the highest first.

    They are the nodes above their neighbours whose log posterior is within `peak_within` of the
    highest, and nodes within `ridge_within` of it that touch no other start.
    """
    n_nodes, n = len(lattice), len(prior.mean)
    x, height, offset, pull = np.empty((n_nodes, n)), np.empty(n_nodes), np.empty(n), np.empty(n)
    left, chosen = np.empty(n_nodes), np.empty(MOST_STARTS, np.int64)
    for node in range(n_nodes):
        for j in range(learner.n_learning):
            x[node, j] = lattice[node, j]
        _unwire(learner.wiring, weights[node], x[node])
        for j in range(n):
            offset[j] = x[node, j] - prior.mean[j]
        left[node] = height[node] = reached[node] - 0.5 * apply(prior.precision, offset, pull)
    starts, found = np.empty((MOST_STARTS, n)), 0
    while found < MOST_STARTS:
        node = 0
        for other in range(n_nodes):
            node = other if left[other] > left[node] else node
        behind = height[chosen[0]] - left[node] if found else 0.0
        if not behind < peak_within:
            break
        left[node] = -math.inf
        apart = behind <= ridge_within
        for index in range(found):
            apart = apart and not _touch(shape, node, chosen[index])
        if apart or _stands_out(height, shape, node):
            chosen[found] = node
            for j in range(n):
                starts[found, j] = x[node, j]
            found += 1
    return starts[:found]
