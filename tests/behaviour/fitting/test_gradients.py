"""The one compiled gradient, for every model in the catalogue."""

import numpy as np
import pytest

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.kernels.batch import log_likelihood_gradients, pack
from behaviour.fitting.map import continuous_variants, log_likelihood, to_natural, weak_prior
from behaviour.models.catalogue import MODELS, get_model


def anything(rng, n):
    """Trials with every field, some of them watched and some without a time."""
    choice, reward, stimulus, instructed = rng.integers(2, size=(4, n))
    return from_arrays(
        choice,
        reward,
        np.arange(n) // 25,
        stimulus=stimulus,
        other_stimulus=1 - stimulus,
        instructed=instructed,
        response_time=np.where(rng.random(n) < 0.15, np.nan, rng.lognormal(0, 1, n)),
        x=rng.random(n),
        y=rng.random(n),
        watched=rng.random(n) < 0.2,
    )


@pytest.mark.parametrize("name", [*MODELS, "ql4+bias+carry", "rlddm+bias+carry", "ewa+carry"])
def test_the_gradient_is_that_of_central_differences(name):
    model, rng = continuous_variants(get_model(name))[-1], np.random.default_rng(0)
    units, prior = [anything(rng, n) for n in (40, 90, 1)], weak_prior(model)
    x = prior.mean + rng.normal(0, 0.5, (len(units), len(model.names)))
    gradient, each = np.empty_like(x), np.empty(len(units))
    total = log_likelihood_gradients(pack(model, units), x, gradient, each)

    def alone(points):
        values = [dict(zip(model.names, row, strict=True)) for row in to_natural(model, points)]
        return np.array([log_likelihood(model, *pair) for pair in zip(units, values, strict=True)])

    assert each == pytest.approx(alone(x))
    assert total == pytest.approx(each.sum())
    central = [(alone(x + step) - alone(x - step)) / 2e-5 for step in 1e-5 * np.eye(x.shape[1])]
    assert gradient == pytest.approx(np.transpose(central), rel=1e-5, abs=1e-4)
