"""Where to start climbing, so that the highest peak is not missed.

The likelihood has one peak in the weights, so any others lie along the learning parameters.
Those are scanned on a coarse lattice, with the best weights for each cell, and a climb starts
from each high cell that stands above its neighbours, and from points along high ridges.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from behaviour.fitting.cells import earlier_neighbours, multipliers, product
from behaviour.fitting.kernels.learner import Floats, Integers, Learner
from behaviour.fitting.kernels.peaks import peaks
from behaviour.fitting.kernels.posterior import Prior
from behaviour.fitting.kernels.search import survey
from behaviour.models.model import Model
from behaviour.models.parameters import CARRY_OVER, from_scale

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
# How far below the highest cell, in log posterior, another may be and still be a start.
_PEAK_WITHIN, _RIDGE_WITHIN = 4.0, 2.0


class Lattice(NamedTuple):
    x: Floats
    cells: Floats
    shape: Integers
    neighbour: Integers
    box: Floats


@lru_cache(maxsize=256)
def _lattice(model: Model, wide: bool) -> Lattice:
    learning, weights = model.parameters[: model.n_learning], model.parameters[model.n_learning :]
    levels = (_WIDE_LEVELS if wide else _LEVELS)[min(len(learning), len(_LEVELS)) - 1]
    axes = [
        each.prior[0]
        + each.prior[1] * np.array(_CARRY_LEVELS if each.name == CARRY_OVER.name else levels)
        for each in learning
    ]
    cells = product(
        [from_scale(x, each.scale).tolist() for x, each in zip(axes, learning, strict=True)]
    )
    ends = np.array([-1, 1]) * (_WIDE_WEIGHT_RANGE_SD if wide else _WEIGHT_RANGE_SD)
    limits = [from_scale(each.prior[0] + each.prior[1] * ends, each.scale) for each in weights]
    box = np.sort(multipliers(model, np.array(limits).reshape(-1, 2).T), axis=0)
    shape = [len(axis) for axis in axes]
    return Lattice(product(axes), cells, np.array(shape, np.int64), earlier_neighbours(shape), box)


def find_starts(model: Model, learner: Learner, prior: Prior, *, wide: bool = False) -> Floats:
    """(starts, parameters) on the unbounded scales."""
    lattice = _lattice(model, wide)
    # Cells differ by more in a longer record, so rougher heights are enough to rank them.
    tight = max(2.0, len(learner.trials) / 100)
    reached, _, weights = survey(learner, lattice.cells, lattice.neighbour, lattice.box, tight)
    has_ridges = not wide and model.n_learning > 1
    ridge = _RIDGE_WITHIN if has_ridges else 0.0
    starts = peaks(learner, prior, lattice.x, lattice.shape, reached, weights, _PEAK_WITHIN, ridge)
    # The lattice's weights ignore the prior, which can hide a peak that the prior makes.
    return np.concatenate([starts, prior.mean[None]]) if has_ridges else starts
