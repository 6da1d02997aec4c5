"""Where to start climbing, so that the highest peak is not missed.

The likelihood has one peak in the weights, so any others lie along the learning parameters.
Those are scanned on a coarse lattice, with the best weights for each cell, and a climb starts
from every cell that stands above its neighbours.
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
from behaviour.models.parameters import from_scale

# In SDs of the weak prior, for 1, 2, 3 and more learning parameters. Slow learners lie far below
# the mean. A wide lattice is for the likelihood alone, whose peak may be at a rate of 0 or 1.
_LEVELS = (
    (-3.5, -2.75, -2.0, -1.25, -0.5, 0.25, 1.0, 2.0),
    (-3.0, -2.0, -1.0, 0.0, 1.25),
    (-2.5, -1.25, 0.0, 1.25),
    (-2.0, 0.0, 1.5),
)
_WIDER = (-5.0, 3.5)
_WEIGHT_RANGE_SD = {False: 4.0, True: 8.0}
_WITHIN = 4.0  # a peak of the lattice further than this below the highest is not climbed


class Lattice(NamedTuple):
    x: Floats
    cells: Floats
    shape: Integers
    neighbour: Integers
    box: Floats


@lru_cache(maxsize=256)
def _lattice(model: Model, wide: bool) -> Lattice:
    learning, weights = model.parameters[: model.n_learning], model.parameters[model.n_learning :]
    levels = np.sort([*_LEVELS[min(len(learning), len(_LEVELS)) - 1], *(_WIDER if wide else ())])
    axes = [each.prior[0] + each.prior[1] * levels for each in learning]
    cells = product(
        [from_scale(x, each.scale).tolist() for x, each in zip(axes, learning, strict=True)]
    )
    ends = np.array([-1, 1]) * _WEIGHT_RANGE_SD[wide]
    limits = [from_scale(each.prior[0] + each.prior[1] * ends, each.scale) for each in weights]
    box = np.sort(multipliers(model, np.array(limits).reshape(-1, 2).T), axis=0)
    shape = [len(levels)] * len(learning)
    return Lattice(product(axes), cells, np.array(shape, np.int64), earlier_neighbours(shape), box)


def find_starts(model: Model, learner: Learner, prior: Prior, *, wide: bool = False) -> Floats:
    """(starts, parameters) on the unbounded scales."""
    lattice = _lattice(model, wide)
    reached, _, weights = survey(
        learner, lattice.cells, lattice.neighbour, lattice.box, 2 * _WITHIN
    )
    return peaks(learner, prior, lattice.x, lattice.shape, reached, weights, _WITHIN)
