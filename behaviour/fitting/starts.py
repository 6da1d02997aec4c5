"""Where to start climbing, so that the highest peak is not missed.

The likelihood has one peak in the weights, so any others lie along the learning parameters.
Those are scanned on a coarse lattice, with the best weights for each point, and a climb starts
import math
import math
from collections.abc import Sequence
import numpy as np
from behaviour.fitting.kernels.learner import Floats, Integers
from behaviour.models.model import Model
from each high point that stands above its neighbours, and from points along high ridges.

A diffusion model has peaks along the non-decision time too, since each fast response is either a
decision or a contaminant. Its climbs start from several such times.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from behaviour.fitting.kernels.learner import Floats, Integers, Learner
from behaviour.fitting.kernels.peaks import peaks
from behaviour.fitting.kernels.posterior import NO_COVARIANCE, Prior, find_mode, log_likelihoods
from behaviour.fitting.kernels.search import survey
from behaviour.models.diffusion import is_timed
from behaviour.models.model import Model
from behaviour.models.parameters import CARRY_OVER, from_scale, to_scale

# In SDs of the weak prior, for 1, 2, 3 and more learning parameters. Slow learners lie far below
# the mean.
_LEVELS = (
    (-3.5, -2.75, -2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0),
    (-2.6, -1.6, -0.7, 0.25, 1.5),
    (-2.75, -1.75, -0.75, 0.25, 1.75),
    (-2.0, 0.0, 1.5),
)
# The likelihood alone may peak at a rate of 0 or 1, and with extreme weights.
_WIDE_LEVELS = (
    (-5.0, -3.0, -2.0, -1.0, 0.0, 1.0, 3.0),
    (-5.0, -3.0, -2.0, -1.0, 0.0, 1.0, 3.0),
    (-4.5, -2.0, -0.25, 1.5, 3.0),
    (-3.5, 0.0, 3.0),
)
_CARRY_LEVELS = (-0.5, 1.5)  # it changes few trials, so little or much is enough to tell
_WEIGHT_RANGE_SD, _WIDE_WEIGHT_RANGE_SD = 4.0, 8.0
# How far below the highest point, in log posterior, another may be and still be a start.
_PEAK_WITHIN, _RIDGE_WITHIN = 4.0, 2.0
# For diffusion: levels of the rates and the weights, in the same SDs,
# and the shares of responses that are too fast to be decisions.
_RATE_LEVELS, _DRIFT_LEVELS = (-2.5, -1.25, 0.0, 1.25), (-1.0, 0.0, 1.0)
_TOO_FAST = (0.0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.35)
_GAPS = 4  # and this many of the widest gaps among those fast responses
_ROUGHLY = 1e-3


class StartLattice(NamedTuple):
    x: Floats
    learning: Floats
    shape: Integers
    neighbour: Integers
    box: Floats


@lru_cache(maxsize=256)
def _lattice(model: Model, wide: bool) -> StartLattice:
    learning, weights = model.parameters[: model.n_learning], model.parameters[model.n_learning :]
    levels = (_WIDE_LEVELS if wide else _LEVELS)[min(len(learning), len(_LEVELS)) - 1]
    axes = [
        each.prior[0]
        + each.prior[1] * np.array(_CARRY_LEVELS if each.name == CARRY_OVER.name else levels)
        for each in learning
    ]
    natural = grid_points(
        [from_scale(x, each.scale).tolist() for x, each in zip(axes, learning, strict=True)]
    )
    ends = np.array([-1, 1]) * (_WIDE_WEIGHT_RANGE_SD if wide else _WEIGHT_RANGE_SD)
    limits = [from_scale(each.prior[0] + each.prior[1] * ends, each.scale) for each in weights]
    box = np.sort(multipliers(model, np.array(limits).reshape(-1, 2).T), axis=0)
    shape = [len(axis) for axis in axes]
    return StartLattice(
        grid_points(axes), natural, np.array(shape, np.int64), earlier_neighbours(shape), box
    )


def find_starts(model: Model, learner: Learner, prior: Prior, *, wide: bool = False) -> Floats:
    """(starts, parameters) on the unbounded scales."""
    if model.response:
        return _diffusion_starts(model, learner, prior)
    lattice = _lattice(model, wide)
    # Points differ by more in a longer record, so rougher heights are enough to rank them.
    tight = max(2.0, len(learner.trials) / 100)
    reached, _, weights = survey(learner, lattice.learning, lattice.neighbour, lattice.box, tight)
    has_ridges = not wide and model.n_learning > 1
    ridge = _RIDGE_WITHIN if has_ridges else 0.0
    starts = peaks(learner, prior, lattice.x, lattice.shape, reached, weights, _PEAK_WITHIN, ridge)
    # The lattice's weights ignore the prior, which can hide a peak that the prior makes.
    return np.concatenate([starts, prior.mean[None]]) if has_ridges else starts


def _diffusion_starts(model: Model, learner: Learner, prior: Prior) -> Floats:
    """The best peak over the non-decision times, and its response with other learning rates."""
    times = learner.trials["response_time"]
    times = np.sort(times[is_timed(times) & (learner.trials["sign"] != 0)])
    if not len(times):
        return prior.mean[None].copy()
    places = (np.array(_TOO_FAST) * len(times)).astype(int)
    after_gaps = 1 + np.argsort(-np.diff(times[: places[-1] + 1]), kind="stable")[:_GAPS]
    fastest = np.unique(times[np.concatenate([places, after_gaps])])
    delays = [0.3 * fastest[0], *(0.9 * fastest)]
    guesses = [_guess_response(model, each, times[len(times) // 2]) for each in delays]
    drifts = _drift_points(model)

    def with_drifts(response: Sequence[float]) -> Floats:
        return np.hstack([drifts, np.tile(response, (len(drifts), 1))])

    best = drifts[log_likelihoods(learner, with_drifts(guesses[len(guesses) // 2])).argmax()]
    starts = _unbounded(model, np.array([[*best, *guess] for guess in guesses]))
    x, *_, natural = find_mode(learner, prior, starts, _ROUGHLY, NO_COVARIANCE)
    if not model.n_learning:
        return x[None]
    points = with_drifts(natural[drifts.shape[1] :])
    points = points[np.argsort(-log_likelihoods(learner, points), kind="stable")]
    _, firsts = np.unique(points[:, 0], return_index=True)
    return np.vstack([x, _unbounded(model, points[firsts])])


def _unbounded(model: Model, natural: Floats) -> Floats:
    columns = zip(natural.T, model.parameters, strict=True)
    return np.column_stack([to_scale(values, each.scale) for values, each in columns])


def _guess_response(model: Model, delay: float, median: float) -> list[float]:
    # With no drift, the median decision takes 0.19 of the boundary squared. Drift shortens it.
    guess = {"non_decision_time": delay, "boundary": 2.5 * (median - delay) ** 0.5}
    free = [each for each in model.response if each.name not in model.fixed]
    return [guess.get(each.name, each.grid[0]) for each in free]


@lru_cache(maxsize=256)
def _drift_points(model: Model) -> Floats:
    """Natural values of the parameters that make up the drift."""
    axes = []
    for each in model.parameters:
        if each not in model.response:
            is_rate = each in model.learning and each.name != CARRY_OVER.name
            levels = _RATE_LEVELS if is_rate else _DRIFT_LEVELS if each in model.weights else (0.0,)
            axes.append(from_scale(each.prior[0] + each.prior[1] * np.array(levels), each.scale))
    return grid_points([axis.tolist() for axis in axes])


def grid_points(axes: Sequence[Sequence[float]]) -> Floats:
    """Every combination as a row, the last axis changing fastest."""
    if not axes:
        return np.empty((1, 0))
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1, dtype=float).reshape(-1, len(axes))


def earlier_neighbours(shape: Sequence[int]) -> Integers:
    """For each point but the first, an adjacent one that comes before it."""
    point = np.arange(math.prod(shape))
    neighbour = np.zeros_like(point)
    for axis, length in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        neighbour = np.where(point // stride % length > 0, point - stride, neighbour)
    return neighbour


def multipliers(model: Model, natural: Floats) -> Floats:
    """Rows of free weights and terms as rows of all of them, with temperatures inverted."""
    columns = []
    for each in (*model.weights, *model.terms):
        if each.name in model.fixed:
            column = np.full(len(natural), float(model.fixed[each.name]))
        else:
            column = natural[:, model.names.index(each.name) - model.n_learning]
        columns.append(1 / column if each.divides else column)
    return np.stack(columns, axis=1)
