"""The population's fit and its pseudo-values, against exact integration and linear algebra."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.histories import History
from behaviour.fitting.population.model import PADDING, PopulationFit, fit_population
from behaviour.fitting.population.pseudo_values import pseudo_values
from behaviour.models.catalogue import get_model


def test_the_fit_is_that_of_a_logistic_mixed_model_by_quadrature():
    """With only a side bias, and 12 choices each, a mode's curvature would not do."""
    random, group = np.random.default_rng(0), np.arange(200) % 2
    left = random.random((200, 12)) < expit(0.5 + group + random.normal(size=200))[:, None]
    histories = [History.of_one_condition(from_arrays(1 - each, np.zeros(12))) for each in left]
    fit = fit_population(get_model("no-learning(kappa=0)"), histories, range(200), [group[:, None]])
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)

    def cost(p):
        x, n = p[group, None] + p[2] * nodes, left.sum(axis=1, keepdims=True)
        heights = n * log_expit(x) + (12 - n) * log_expit(-x)
        return -logsumexp(heights, b=weights / weights.sum(), axis=1).sum()

    exact = minimize(cost, [0.0, 0.0, 1.0])
    values = pseudo_values(fit, group, np.ones(1))[:, 0]
    assert fit.converged
    assert [values[group == g].mean() for g in (0, 1)] == pytest.approx(exact.x[:2], abs=0.03)
    assert np.sqrt(fit.between[0, 0]) == pytest.approx(exact.x[2], abs=0.06)
    assert fit.log_evidence == pytest.approx(-exact.fun, abs=1.0)
    steps = 1e-3 * np.eye(3)
    hessian = [
        [
            sum(s * t * cost(exact.x + s * a + t * b) for s in (1, -1) for t in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    covariance = np.linalg.inv(np.array(hessian) / 4e-6)
    error = np.sqrt(sum(values[group == g].var(ddof=1) / 100 for g in (0, 1)))
    assert error == pytest.approx(np.sqrt([1, -1, 0] @ covariance @ [1, -1, 0]), rel=0.06)


def gaussian_fit(present, observed, covariance):
    """What a fit with its means at 0 holds, if animals give normal estimates of two parameters."""
    slots = np.where(present, np.cumsum(present).reshape(present.shape) - 1, PADDING)
    information = np.zeros((len(present), *covariance.shape))
    for own, has in zip(information, np.repeat(present, 2, axis=1), strict=True):
        own[np.ix_(has, has)] = np.linalg.inv(covariance[np.ix_(has, has)])
    scores = np.einsum("njk,nk->nj", information, observed.reshape(len(present), -1))
    means = np.zeros((present.sum(), 2))
    return PopulationFit(
        slots, means, scores, information, information, np.eye(2), np.ones(2), 0, True
    )


@pytest.mark.parametrize("lacking", [0.0, 0.3])
def test_pseudo_values_are_the_unshrunk_estimates_where_those_are_equally_precise(lacking):
    random = np.random.default_rng(1)
    present = random.random((20, 3)) >= lacking
    present[~present.any(axis=1)] = True
    observed = random.normal(size=(20, 3, 2))
    covariance = np.kron(np.ones((3, 3)), [[1, 0.4], [0.4, 1]]) + np.diag([1, 2, 0.5, 1, 3, 1])
    fit = gaussian_fit(present, observed, covariance)
    values = pseudo_values(fit, np.nonzero(present)[1], np.ones(2))
    assert values == pytest.approx(observed[present], abs=0.02)


def test_a_mean_that_the_choices_say_nothing_about_has_no_pseudo_values():
    present = np.ones((6, 2), dtype=bool)
    fit = gaussian_fit(present, np.ones((6, 2, 2)), np.diag([1, 1, 1, 1e9]))
    values = pseudo_values(fit, np.tile([0, 1], 6), np.ones(2))
    assert np.isnan(values).tolist() == [[False, False], [False, True]] * 6
