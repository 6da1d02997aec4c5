"""The log-likelihoods and gradients of many units in one compiled call, for any model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from behaviour.fitting.kernels.derivatives import Work, differentiate
from behaviour.fitting.kernels.jit import kernel
from behaviour.fitting.kernels.learner import Floats, Integers, Learner, bind
from behaviour.fitting.kernels.logistic import score
from behaviour.models.model import Model


class Batch(NamedTuple):
    """Units end to end. They take turns in one scratch space, which stays in the cache."""

    longest: Learner  # lends its wiring and its scratch space
    trials: NDArray[np.void]
    terms: Floats  # (terms, trials)
    bounds: Integers  # (units + 1,)
    unscored: Integers  # (units,)
    scratch: Floats


def pack(model: Model, units: Sequence[NDArray[np.void]]) -> Batch:
    """For a model with no discrete parameter. Each thread needs a batch of its own."""
    learners = [bind(model, choices) for choices in units]
    longest = max(learners, key=lambda each: len(each.trials))
    n, n_weights = len(model.names), longest.design.shape[1]
    return Batch(
        longest,
        np.concatenate([each.trials for each in learners]),
        np.concatenate([each.design[0, each.n_values :] for each in learners], axis=1),
        np.cumsum([0, *map(len, units)]),
        np.array([each.unscored for each in learners]),
        np.empty(n + n_weights + (n + 1) * len(longest.trials)),
    )


@kernel
def log_likelihood_gradients(batch: Batch, x: Floats, gradient: Floats, each: Floats) -> float:
    """The summed log-likelihood at `x`, which is (units, parameters) on the unbounded scales.

    Fills `gradient`, of the same shape, and `each` with the units' own log-likelihoods.
    """
    like, n, total = batch.longest, x.shape[1], 0.0
    lanes, n_weights, _ = like.design.shape
    natural, weights = batch.scratch[:n], batch.scratch[n : n + n_weights]
    rows, designs = batch.scratch[n + n_weights :], like.design.reshape(like.design.size)
    for unit in range(len(x)):
        first, last = batch.bounds[unit], batch.bounds[unit + 1]
        count = last - first
        design = designs[: lanes * n_weights * count].reshape(lanes, n_weights, count)
        for k in range(len(batch.terms)):
            term = batch.terms[k, first:last]
            for t in range(count):
                design[0, like.n_values + k, t] = term[t]
        learner = Learner(
            like.address, like.n_learning, like.n_values, like.wiring, batch.trials[first:last],
            like.p, like.state, design, batch.unscored[unit], like.passages, like.scores,
        )  # fmt: skip
        slopes = rows[count : (n + 1) * count].reshape(n, count)
        work = Work(slopes, rows[:count], natural, weights, slopes, slopes)
        each[unit] = differentiate(learner, x[unit], work)
        score(slopes, work.surprise, gradient[unit])
        total += each[unit]
    return total
