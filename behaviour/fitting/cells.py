"""Grids as arrays of cells."""

import math
from collections.abc import Sequence

import numpy as np

from behaviour.fitting.kernels.learner import Floats, Integers
from behaviour.models.model import Model


def product(axes: Sequence[Sequence[float]]) -> Floats:
    """Every combination as a row, the last axis changing fastest."""
    if not axes:
        return np.empty((1, 0))
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1, dtype=float).reshape(-1, len(axes))


def earlier_neighbours(shape: Sequence[int]) -> Integers:
    """For each cell but the first, an adjacent one that comes before it."""
    cell = np.arange(math.prod(shape))
    neighbour = np.zeros_like(cell)
    for axis, length in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        neighbour = np.where(cell // stride % length > 0, cell - stride, neighbour)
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
