"""With a Gaussian likelihood, everything has an exact answer but for the integral over spreads."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp

from behaviour.fitting.hierarchical.bridge import bridge_sample, optimal_bridge
from behaviour.fitting.hierarchical.density import Density
from behaviour.fitting.hierarchical.leave_out import MAX_PARETO_K, leave_one_out
from behaviour.fitting.hierarchical.posterior import SamplingTarget
from behaviour.fitting.hierarchical.request import Sampling
from behaviour.fitting.hierarchical.sampling import sample
from behaviour.fitting.hierarchical.standardise import Guess, build_frame
from behaviour.fitting.hierarchical.structure import build_hierarchy
from behaviour.models.catalogue import get_model

NOISE = 0.4


def layout(n_litters, timepoints=("pre", "post")):
    """Two rats a litter, each at every time point. The treatment is given by litter."""
    rows = pd.MultiIndex.from_product([range(2 * n_litters), list(timepoints)]).to_frame(
        index=False
    )
    return pd.DataFrame(
        {
            "animal": rows[0].astype(str),
            "litter": (rows[0] // 2).astype(str),
            "group": np.where(rows[0] // 2 % 2, "treated", "control"),
            "timepoint": rows[1],
        }
    )


def any_guess(hierarchy, random):
    n, k = len(hierarchy.columns), hierarchy.free.shape[1]
    root, spreads = (
        random.normal(size=(n, k, k)),
        random.uniform(0.2, 1, (len(hierarchy.levels), k)),
    )
    return Guess(root @ root.mT, random.normal(size=(n, k)), spreads, spreads / 3)


def wavy(x):
    return np.sin(x).sum(axis=1), np.cos(x)


CASES = [
    ("1", {}),
    ("group * timepoint", {}),
    ("group * timepoint", {"priors": "thesis"}),
    ("group + score + (1 + score | litter)", {"varying": ["kappa"]}),
]


@pytest.mark.parametrize(("formula", "options"), CASES)
def test_the_joint_gradient_agrees_with_finite_differences(formula, options):
    random = np.random.default_rng(0)
    rows = layout(4).assign(score=random.normal(size=16))
    hierarchy = build_hierarchy(get_model("ql3"), rows, formula, **options)
    density = Density(build_frame(hierarchy, any_guess(hierarchy, random)), wavy)
    point = random.normal(size=density.frame.size)
    steps = 1e-5 * np.eye(len(point))
    expected = [(density.value(point + h) - density.value(point - h)) / 2e-5 for h in steps]
    assert density(point)[1] == pytest.approx(expected, abs=1e-6)


def test_the_density_is_the_stated_prior_times_the_jacobian():
    random = np.random.default_rng(1)
    hierarchy = build_hierarchy(get_model("ql3"), layout(4), "group", priors="thesis")
    density = Density(build_frame(hierarchy, any_guess(hierarchy, random)), wavy)

    def quantities(point):
        density.move_to(point)
        means, spreads, effects, *_ = density.state
        natural = [expit(means[:, 0]), np.exp(-means[:, 1]), means[:, 2]]
        return np.concatenate([*natural, spreads.ravel(), effects.ravel()])

    point = random.normal(size=density.frame.size)
    steps = 1e-5 * np.eye(len(point))
    jacobian = [(quantities(point + h) - quantities(point - h)) / 2e-5 for h in steps]
    at = quantities(point)
    expected = (
        stats.beta.logpdf(at[:2], 1.2, 1.2).sum()
        + stats.gamma.logpdf(at[2:4], 4.82, scale=1 / 0.88).sum()
        + stats.norm.logpdf(at[4:6]).sum()
        + stats.halfnorm.logpdf(density.state.spreads, scale=[1.5, 1, 2]).sum()
        + stats.norm.logpdf(density.state.effects).sum()
        + np.linalg.slogdet(jacobian)[1]
    )
    assert density.move_to(point) == pytest.approx(expected, abs=1e-5)


@pytest.fixture(scope="module")
def solved():
    """One parameter, seen with known noise in 12 rats at 4 time points; and the exact answers."""
    random, rows = np.random.default_rng(2), layout(6, "1234").drop(columns="litter")
    rat, sign = rows["animal"].astype(int).to_numpy(), np.where(rows["group"] == "control", 1, -1)
    y = 0.3 * sign + 0.6 * random.normal(size=12)[rat] + 0.5 * random.normal(size=48)

    def likelihood(x):
        offset = (y[:, None] - x) / NOISE
        return -(offset[:, 0] ** 2) / 2 - np.log(NOISE * np.sqrt(2 * np.pi)), offset / NOISE

    hierarchy = build_hierarchy(get_model("no-learning(side_bias=0)"), rows, "group")
    empty = Guess(np.zeros((48, 1, 1)), np.zeros((48, 1)), np.ones((2, 1)), np.ones((2, 1)))
    posterior = sample(
        SamplingTarget(hierarchy, lambda: likelihood), empty, Sampling(tune=150, draws=600)
    )

    between, within = (each.ravel() for each in np.meshgrid(*[np.arange(0.025, 2.5, 0.05)] * 2))
    prior = stats.halfnorm.logpdf([between, within], scale=2).sum(axis=0) + 2 * np.log(0.05)
    covariance = (
        (4 + np.outer(sign, sign))
        + between[:, None, None] ** 2 * (rat[:, None] == rat)
        + (within[:, None, None] ** 2 + NOISE**2) * np.eye(48)
    )

    precision = np.linalg.inv(covariance)
    pull = precision @ y
    joint = prior - (pull @ y + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    share = np.exp(joint - logsumexp(joint))

    def without(fold):
        """The marginal likelihood of the rest, by dividing out the fold's conditional density."""
        own = precision[:, fold][:, :, fold]
        squares = (pull[:, fold] * np.linalg.solve(own, pull[:, fold, None])[..., 0]).sum(axis=1)
        return logsumexp(joint + (squares - np.linalg.slogdet(own / (2 * np.pi))[1]) / 2)

    return SimpleNamespace(
        posterior=posterior,
        evidence=logsumexp(joint),
        without=without,
        rat=rat,
        spreads=[share @ between, share @ within],
        effect=share @ pull @ sign,
    )


def test_the_posterior_is_the_exact_one(solved):
    draws, hierarchy = solved.posterior.draws, solved.posterior.target.hierarchy
    assert not solved.posterior.diagnostics.failures
    assert draws.spreads.mean(axis=(0, 1)).ravel() == pytest.approx(solved.spreads, abs=0.02)
    effect = (hierarchy.to_design @ draws.coefficients)[..., 1, 0]
    assert effect.mean() == pytest.approx(solved.effect, abs=0.02)


def test_bridge_sampling_gets_a_known_marginal_likelihood(solved):
    found = bridge_sample(solved.posterior)
    assert 0 < found.error < 0.05
    assert abs(found.log_marginal_likelihood - solved.evidence) < 3 * found.error


def test_leaving_out_an_animal_or_a_unit_equals_refitting_without_it(solved):
    for by, fold_of in ((["animal"], solved.rat), (["animal", "timepoint"], np.arange(48))):
        found = leave_one_out(solved.posterior, by)
        exact = [solved.evidence - solved.without(fold_of == each) for each in np.unique(fold_of)]
        trusted = found["pareto_k"].to_numpy() <= MAX_PARETO_K
        assert trusted.mean() > 0.7
        assert found["elpd"][trusted].to_numpy() == pytest.approx(
            np.array(exact)[trusted], abs=0.15
        )


@given(st.floats(-1e5, 1e5), st.sampled_from([0.5, 12.0]))
def test_a_bridge_is_called_reliable_only_if_the_two_sides_overlap(constant, distance):
    random = np.random.default_rng(3)
    posterior, proposal = random.normal(distance, 1, (4, 500)), random.normal(0, 1, 4000)
    ratios = (constant + distance * x - distance**2 / 2 for x in (posterior, proposal))
    found = optimal_bridge(*ratios)
    assert found.reliable == (distance < 1)
    assert not found.reliable or abs(found.log_marginal_likelihood - constant) < 3 * found.error
