"""The maximum likelihood on a grid: exactly what visiting every point would find."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from behaviour.fitting.choices import Choices, count_choices, model_for
from behaviour.fitting.kernels.learner import Floats, Integers, bind
from behaviour.fitting.kernels.logistic import UNSCORED
from behaviour.fitting.kernels.search import settle, survey
from behaviour.fitting.map import spread_at
from behaviour.fitting.result import Fit, check_finite
from behaviour.fitting.starts import earlier_neighbours, grid_points, multipliers
from behaviour.models.model import Model

_TIGHT = 0.2  # of the survey's bounds. It shifts work between the two passes, never the result.


class SearchGrid(NamedTuple):
    learning: Floats  # (nodes, learning parameters)
    neighbour: Integers
    natural: Floats  # (weight points, free weights)
    points: Floats  # (all weights, weight points), as multipliers
    box: Floats


@lru_cache(maxsize=32)
def _grid(model: Model) -> SearchGrid:
    model.require_grid()
    axes = [each.grid for each in model.parameters]
    learning, weights = axes[: model.n_learning], axes[model.n_learning :]
    natural = grid_points(weights)
    points = multipliers(model, natural)
    box = np.array([points.min(axis=0), points.max(axis=0)])
    return SearchGrid(
        grid_points(learning),
        earlier_neighbours([*map(len, learning)]),
        natural,
        points.T.copy(),
        box,
    )


def best_point(model: Model, choices: Choices) -> tuple[Floats, float]:
    """The natural parameters of the best point, and its log-likelihood.

    Points within 1e-8 of the best log-likelihood tie. The first of them wins: the one with the
    lowest first parameter, then the lowest second one, in the order of `model.parameters`.
    """
    grid, learner = _grid(model), bind(model, choices)
    _, bound, weights = survey(learner, grid.learning, grid.neighbour, grid.box, _TIGHT)
    check_finite(model, bound.sum())
    best, row, point = settle(
        learner, grid.learning, grid.points, bound, weights, (-bound).argsort()
    )
    return np.concatenate(
        [grid.learning[row], grid.natural[point]]
    ), best + learner.unscored * UNSCORED


def fit_grid(model: Model, choices: Choices) -> Fit:
    """The best point, with the spread that tells whether each parameter is identified."""
    model = model_for(model, choices)
    values, best = best_point(model, choices)
    return Fit(
        model, "grid", count_choices(choices), values, spread_at(model, choices, values), best
    )


def likelihood_profile(model: Model, choices: Choices) -> pd.DataFrame:
    """The best log-likelihood on the grid at each `value` of each `parameter`."""
    model = model_for(model, choices)
    model.require_grid()
    rows = [
        (each.name, value, best_point(model.fix(**{each.name: value}), choices)[1])
        for each in model.parameters
        for value in each.grid
    ]
    return pd.DataFrame(rows, columns=["parameter", "value", "log_likelihood"])
