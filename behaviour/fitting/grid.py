"""The maximum likelihood on a grid: exactly what visiting every cell would find."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from behaviour.fitting.cells import earlier_neighbours, multipliers, product
from behaviour.fitting.choices import Choices, count_choices, model_for
from behaviour.fitting.kernels.learner import Floats, Integers, bind
from behaviour.fitting.kernels.logistic import UNSCORED
from behaviour.fitting.kernels.search import settle, survey
from behaviour.fitting.map import spread_at
from behaviour.fitting.result import Fit, check_finite
from behaviour.models.model import Model

_TIGHT = 0.2  # of the survey's bounds. It shifts work between the two passes, never the result.


class SearchGrid(NamedTuple):
    cells: Floats  # (learning cells, learning parameters)
    neighbour: Integers
    natural: Floats  # (weight cells, free weights)
    points: Floats  # (all weights, weight cells), as multipliers
    box: Floats


@lru_cache(maxsize=32)
def _grid(model: Model) -> SearchGrid:
    model.require_grid()
    axes = [each.grid for each in model.parameters]
    learning, weights = axes[: model.n_learning], axes[model.n_learning :]
    natural = product(weights)
    points = multipliers(model, natural)
    box = np.array([points.min(axis=0), points.max(axis=0)])
    return SearchGrid(
        product(learning), earlier_neighbours([*map(len, learning)]), natural, points.T.copy(), box
    )


def best_cell(model: Model, choices: Choices) -> tuple[Floats, float]:
    """The natural parameters of the best cell, and its log-likelihood.

    Cells within 1e-8 of the best log-likelihood tie. The first of them wins: the one with the
    lowest first parameter, then the lowest second one, in the order of `model.parameters`.
    """
    grid, learner = _grid(model), bind(model, choices)
    _, bound, weights = survey(learner, grid.cells, grid.neighbour, grid.box, _TIGHT)
    check_finite(model, bound.sum())
    best, cell, point = settle(learner, grid.cells, grid.points, bound, weights, (-bound).argsort())
    return np.concatenate(
        [grid.cells[cell], grid.natural[point]]
    ), best + learner.unscored * UNSCORED


def fit_grid(model: Model, choices: Choices) -> Fit:
    """The best cell, with the spread that tells whether each parameter is identified."""
    model = model_for(model, choices)
    values, best = best_cell(model, choices)
    return Fit(
        model, "grid", count_choices(choices), values, spread_at(model, choices, values), best
    )


def likelihood_profile(model: Model, choices: Choices) -> pd.DataFrame:
    """The best log-likelihood on the grid at each `value` of each `parameter`."""
    model = model_for(model, choices)
    model.require_grid()
    rows = [
        (each.name, value, best_cell(model.fix(**{each.name: value}), choices)[1])
        for each in model.parameters
        for value in each.grid
    ]
    return pd.DataFrame(rows, columns=["parameter", "value", "log_likelihood"])
