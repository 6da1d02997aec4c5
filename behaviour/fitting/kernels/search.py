"""The exact optimum of a grid, from bounds that spare nearly all of its cells.

A learning cell fixes the rule's parameters, and leaves a logistic regression in the weights.
With log-likelihood f, gradient g and information H at weights w, and a step d that changes no
trial's log-odds by more than R:

(1) f(w + d) ≤ f + g·d − d·H·d / (2 + R), as the curvature falls by at most e^−R on the way.
(2) f(v) ≤ f + (g − H·d)·(v − w) + d·H·d for every v, if R ≤ 1. This is the dual bound with the
    residuals that d predicts; for a Newton step the middle term vanishes.

`survey` bounds each learning cell as a whole by (2), mostly from one evaluation. `settle` then
enters only those that could hold the optimum, and rules out their weight cells by (1).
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
    learner: Learner, cells: Floats, neighbour: Integers, box: Floats, tight: float
) -> tuple[Floats, Floats, Floats]:
    """For each learning cell: an estimate of its best log-likelihood, a bound on it, and weights.

    `cells` is (cells, learning parameters), and `box` the lowest and highest weights. A cell
    starts from the weights of its `neighbour`, an earlier cell. Its bound is tightened until it is
    within `tight` of what was reached, or the cell is out of the running.
    """
    lanes, n, n_trials = learner.design.shape
    reached, bound = np.empty(len(cells)), np.empty(len(cells))
    weights, reaches = np.empty((len(cells), n)), np.empty((len(cells), n))
    g, h, step, surprise = np.empty(n), np.empty((n, n)), np.empty(n), np.empty(n_trials)
    best = -math.inf
    for cell in range(len(cells)):
        if cell % lanes == 0:
            left = len(cells) - cell
            run_lanes(learner, cells, cell, lanes if lanes < left else left)
        design, w, reach = learner.design[cell % lanes], weights[cell], reaches[cell]
        _measure_rows(design, learner.n_values, reach)
        for k in range(n):
            if k >= learner.n_values:
                reach[k] = 1.0
            # Smaller values call for a larger weight.
            effect = weights[neighbour[cell], k] * reaches[neighbour[cell], k] if cell else 0.0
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
            reached[cell], bound[cell] = f + (room if room < tight else tight) / 2, f + room
            best = f if f > best else best
            if room < tight or f + room < best - 1:
                break
    return reached, bound, weights


class Cuts(NamedTuple):
    """Scratch space for the search within one learning cell."""

    points: Floats  # (weight cells, weights)
    ceiling: Floats  # of each weight cell's log-likelihood
    alive: Integers  # the weight cells that are not yet ruled out, in order
    vectors: Floats  # (3, weights): each row's reach, the gradient, and a step
    h: Floats
    surprise: Floats


@inner
def _cut(design: Floats, w: Floats, cuts: Cuts, n_alive: int, floor: float) -> tuple[float, int]:
    """Evaluate w, lower the living weight cells' ceilings by (1), and drop those below `floor`."""
    points, ceiling, alive, vectors, h, surprise = cuts
    reach, g, d = vectors[0], vectors[1], vectors[2]
    f = log_likelihood(design, w, surprise)
    score(design, surprise, g)
    information(design, surprise, h)
    kept = 0
    for i in range(n_alive):
        point = alive[i]
        rise = bend = change = 0.0
        for k in range(len(w)):
            d[k] = points[point, k] - w[k]
            rise += g[k] * d[k]
            change += reach[k] * abs(d[k])
            bend += h[k, k] * d[k] * d[k]
            for j in range(k):
                bend += 2 * h[k, j] * d[k] * d[j]
        limit = f + rise - bend / (2 + change)
        if limit < ceiling[point]:
            ceiling[point] = limit
        if ceiling[point] >= floor:
            alive[kept] = point
            kept += 1
    return f, kept


@inner
def _enter(
    design: Floats, start: Floats, cuts: Cuts, floor: float, first_only: bool
) -> tuple[float, int]:
    """The best weight cell at or above `floor`, or the first one; -1 if there is none."""
    points, ceiling, alive = cuts.points, cuts.ceiling, cuts.alive
    _measure_rows(design, len(start), cuts.vectors[0])
    for point in range(len(points)):
        ceiling[point], alive[point] = 0.0, point
    best, found, n_alive, point, w = -math.inf, -1, len(points), -1, start
    while True:
        f, n_alive = _cut(design, w, cuts, n_alive, floor)
        if point >= 0 and f >= floor:
            best, found, floor = f, point, f + _ROUNDING
            if first_only:
                break
        if n_alive == 0:
            break
        point = alive[0]
        for i in range(0 if first_only else n_alive):
            point = alive[i] if ceiling[alive[i]] > ceiling[point] else point
        if ceiling[point] < floor:
            break
        ceiling[point], w = -math.inf, points[point]
    return best, found


@kernel
def settle(
    learner: Learner, cells: Floats, points: Floats, bound: Floats, weights: Floats, order: Integers
) -> tuple[float, int, int]:
    """The log-likelihood, learning cell and weight cell of the first optimum in grid order.

    `points` is (weight cells, weights), and `order` sorts `bound` from the highest down.
    """
    design, n = learner.design[0], points.shape[1]
    ceiling, alive = np.empty(len(points)), np.empty(len(points), np.int64)
    cuts = Cuts(
        points, ceiling, alive, np.empty((3, n)), np.empty((n, n)), np.empty(design.shape[1])
    )
    best = -1e300
    for cell in order:
        if bound[cell] < best + _ROUNDING:
            break
        run_lanes(learner, cells, cell, np.intp(1))
        # Entering with room for ties tells whether this cell needs a second look.
        found, _ = _enter(design, weights[cell], cuts, best - TIE, np.bool_(False))
        bound[cell] = found + _ROUNDING
        best = found if found > best else best
    for cell in range(len(cells)):
        if bound[cell] >= best - TIE:
            run_lanes(learner, cells, cell, np.intp(1))
            found, point = _enter(design, weights[cell], cuts, best - TIE, np.bool_(True))
            if point >= 0:
                return found, cell, point
    return math.nan, 0, 0
