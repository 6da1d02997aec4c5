"""The exact optimum of a grid, from bounds that spare nearly all of its points.

A node is one value of each learning parameter, and leaves a logistic regression in the weights.
With log-likelihood f, gradient g and information H at weights w, and a step d that changes no
trial's log-odds by more than R:

(1) f(w + d) ≤ f + g·d − d·H·d / (2 + R), as the curvature falls by at most e^−R on the way.
(2) f(v) ≤ f + (g − H·d)·(v − w) + d·H·d for every v, if R ≤ 1. This is the dual bound with the
    residuals that d predicts; for a Newton step the middle term vanishes.

`survey` bounds each node as a whole by (2), mostly from one evaluation. `settle` then
enters only those that could hold the optimum, and rules out their weight points by (1).
"""

import math
from typing import NamedTuple

import numpy as np

from behaviour.fitting.kernels.jit import inner, kernel
from behaviour.fitting.kernels.learner import Floats, Integers, Learner, run_lanes
from behaviour.fitting.kernels.logistic import information, log_likelihood, score

TIE = 1e-8  # log-likelihoods this close to the best are equal
_ROUNDING = 1e-10


@inner
def _measure_rows(design: Floats, count: int, reach: Floats) -> None:
    """The largest size in each row. Positive floats order as their bits do, which vectorises."""
    bits, reach_bits = design.view(np.int64), reach.view(np.int64)
    for k in range(count):
        largest = 0
        for t in range(design.shape[1]):
            size = bits[k, t] & 0x7FFF_FFFF_FFFF_FFFF
            largest = size if size > largest else largest
        reach_bits[k] = largest


@inner
def _newton_step(w: Floats, g: Floats, h: Floats, box: Floats, step: Floats) -> None:
    """Toward the best point of the box. The first weight, whose range is widest, goes last."""
    n = len(w)
    for k in range(n):
        step[k] = 0.0
    for _ in range(3):
        for k in range(n - 1, -1, -1):
            slope = g[k]
            for j in range(n):
                slope -= h[k, j] * step[j]
            target = w[k] + step[k] + slope * (1 / (h[k, k] + 1e-12))
            step[k] = _clip(target, box[0, k], box[1, k]) - w[k]


@inner
def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@inner
def _headroom(w: Floats, g: Floats, h: Floats, box: Floats, step: Floats, share: float) -> float:
    """How far f can rise anywhere in the box, by (2) with d = share · step."""
    total = 0.0
    for k in range(len(w)):
        bend = 0.0
        for j in range(len(w)):
            bend += h[k, j] * step[j] * share
        slope = g[k] - bend
        total += bend * step[k] * share + slope * (box[1 if slope > 0 else 0, k] - w[k])
    return total


@kernel
def survey(
    learner: Learner, nodes: Floats, neighbour: Integers, box: Floats, tight: float
) -> tuple[Floats, Floats, Floats]:
    """For each node: an estimate of its best log-likelihood, a bound on it, and weights.

    `nodes` is (nodes, learning parameters), and `box` the lowest and highest weights. A node
    starts from the weights of its `neighbour`, an earlier node. Its bound is tightened until it is
    within `tight` of what was reached, or the node is out of the running.
    """
    lanes, n, n_trials = learner.design.shape
    reached, bound = np.empty(len(nodes)), np.empty(len(nodes))
    weights, reaches = np.empty((len(nodes), n)), np.empty((len(nodes), n))
    g, h, step, surprise = np.empty(n), np.empty((n, n)), np.empty(n), np.empty(n_trials)
    best = -math.inf
    for node in range(len(nodes)):
        if node % lanes == 0:
            left = len(nodes) - node
            run_lanes(learner, nodes, node, lanes if lanes < left else left)
        design, w, reach = learner.design[node % lanes], weights[node], reaches[node]
        _measure_rows(design, learner.n_values, reach)
        for k in range(n):
            if k >= learner.n_values:
                reach[k] = 1.0
            # Smaller values call for a larger weight.
            effect = weights[neighbour[node], k] * reaches[neighbour[node], k] if node else 0.0
            w[k] = _clip(effect / (reach[k] + 1e-300), box[0, k], box[1, k])
        for _ in range(12):
            f = log_likelihood(design, w, surprise)
            score(design, surprise, g)
            information(design, surprise, h)
            _newton_step(w, g, h, box, step)
            change = 0.0
            for k in range(n):
                change += reach[k] * abs(step[k])
            room = _headroom(w, g, h, box, step, 1.0 if change <= 1 else 1 / change)
            for k in range(n):
                w[k] += step[k] * (1.0 if change <= 2 else (2 + math.log(change - 1)) / change)
            reached[node], bound[node] = f + (room if room < tight else tight) / 2, f + room
            best = f if f > best else best
            if room < tight or f + room < best - 1:
                break
    return reached, bound, weights


class Cuts(NamedTuple):
    """Scratch space for the search within one node.

    The weight points that are not yet ruled out are kept in order at the front of each row.
    """

    alive: Integers  # their numbers
    ceiling: Floats  # of their log-likelihoods
    at: Floats  # (weights, weight points)
    sums: Floats  # (3, weight points): g·d, R and d·H·d
    vectors: Floats  # (3, weights): each row's reach, the gradient, and a point
    h: Floats
    surprise: Floats


@inner
def _cut(design: Floats, w: Floats, cuts: Cuts, n_alive: int) -> float:
    """Evaluate w, and lower the ceilings by (1). Each loop over the points vectorises."""
    _, ceiling, at, sums, vectors, h, surprise = cuts
    reach, g, rise, change, bend = vectors[0], vectors[1], sums[0], sums[1], sums[2]
    f = log_likelihood(design, w, surprise)
    score(design, surprise, g)
    information(design, surprise, h)
    for i in range(n_alive):
        rise[i] = change[i] = bend[i] = 0.0
    for k in range(len(w)):
        w_k, g_k, reach_k = w[k], g[k], reach[k]
        for i in range(n_alive):
            rise[i] += g_k * (at[k, i] - w_k)
            change[i] += reach_k * abs(at[k, i] - w_k)
        for j in range(k + 1):
            w_j, h_kj = w[j], h[k, j] * (1 if j == k else 2)
            for i in range(n_alive):
                bend[i] += h_kj * (at[k, i] - w_k) * (at[j, i] - w_j)
    for i in range(n_alive):
        limit = f + rise[i] - bend[i] / (2 + change[i])
        ceiling[i] = limit if limit < ceiling[i] else ceiling[i]
    return f


@inner
def _drop_below(floor: float, cuts: Cuts, n_alive: int) -> int:
    alive, ceiling, at, kept = cuts.alive, cuts.ceiling, cuts.at, 0
    for i in range(n_alive):
        if ceiling[i] >= floor:
            alive[kept], ceiling[kept] = alive[i], ceiling[i]
            for k in range(len(at)):
                at[k, kept] = at[k, i]
            kept += 1
    return kept


@inner
def _enter(
    design: Floats, start: Floats, points: Floats, cuts: Cuts, floor: float, first_only: bool
) -> tuple[float, int]:
    """The best weight point at or above `floor`, or the first one; -1 if there is none."""
    alive, ceiling, at, w = cuts.alive, cuts.ceiling, cuts.at, cuts.vectors[2]
    _measure_rows(design, len(w), cuts.vectors[0])
    best, found, n_alive, point = -math.inf, -1, len(alive), -1
    for i in range(n_alive):
        ceiling[i], alive[i] = 0.0, i
    for k in range(len(w)):
        w[k] = start[k]
        for i in range(n_alive):
            at[k, i] = points[k, i]
    while True:
        f = _cut(design, w, cuts, n_alive)
        if point >= 0 and f >= floor:
            best, found, floor = f, point, f + _ROUNDING
        n_alive = _drop_below(floor, cuts, n_alive)
        if n_alive == 0 or (first_only and found >= 0):
            return best, found
        chosen = 0
        for i in range(0 if first_only else n_alive):
            chosen = i if ceiling[i] > ceiling[chosen] else chosen
        point, ceiling[chosen] = alive[chosen], -math.inf
        for k in range(len(w)):
            w[k] = at[k, chosen]


@kernel
def settle(
    learner: Learner, nodes: Floats, points: Floats, bound: Floats, weights: Floats, order: Integers
) -> tuple[float, int, int]:
    """The log-likelihood, node and weight point of the first optimum in grid order.

    `points` is (weights, weight points), and `order` sorts `bound` from the highest down.
    """
    design, (n, size) = learner.design[0], points.shape
    cuts = Cuts(
        np.empty(size, np.int64), np.empty(size), np.empty((n, size)), np.empty((3, size)),
        np.empty((3, n)), np.empty((n, n)), np.empty(design.shape[1]),
    )  # fmt: skip
    best = -1e300
    for node in order:
        if bound[node] < best + _ROUNDING:
            break
        run_lanes(learner, nodes, node, np.intp(1))
        # Entering with room for ties tells whether this node needs a second look.
        found, _ = _enter(design, weights[node], points, cuts, best - TIE, np.bool_(False))
        bound[node] = found + _ROUNDING
        best = found if found > best else best
    for node in range(len(nodes)):
        if bound[node] >= best - TIE:
            run_lanes(learner, nodes, node, np.intp(1))
            found, point = _enter(design, weights[node], points, cuts, best - TIE, np.bool_(True))
            if point >= 0:
                return found, node, point
    return math.nan, 0, 0
