"""The Bayes factor of an effect, and hierarchical fits of crossovers."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import norm

import behaviour
from behaviour.errors import InputError
from behaviour.fitting.hierarchical.analysis import prepare, unit_rows
from behaviour.fitting.hierarchical.bayes_factors import read_effect, without
from behaviour.fitting.hierarchical.request import Structure
from behaviour.fitting.map import to_unbounded
from tests.behaviour.reference.cohort_studies import Reversal, as_trials

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_bayes_factor_is_the_ratio_of_two_exact_integrals():
    random, sign = np.random.default_rng(0), np.tile([1, -1], 5)
    left = random.random((10, 30)) < expit(0.5 * sign + 0.5 * random.normal(size=10))[:, None]
    trials = pd.DataFrame(
        {
            "animal": np.repeat(list("abcdefghij"), 30),
            "group": np.repeat(np.where(sign > 0, "one", "two"), 30),
            "choice": np.where(left.ravel(), "left", "right"),
            "reward": 0,
        }
    )
    how = {"formula": "group", "bayes_factors": "group", "chains": 2, "draws": 100, "retries": 0}
    fits = behaviour.fit(trials, "no-learning(kappa=0)", method="mcmc", **how)

    nodes, weights = np.polynomial.hermite_e.hermegauss(25)
    steps = np.linspace(-2, 2, 33)
    mean, effect, spread = np.meshgrid(steps, steps, np.arange(0.05, 2.5, 0.1), indexing="ij")
    joint = norm.logpdf(mean) + norm.logpdf(spread)
    for n, side in zip(left.sum(axis=1), sign, strict=True):
        x = (mean + side * effect)[..., None] + spread[..., None] * nodes
        joint += logsumexp(n * log_expit(x) + (30 - n) * log_expit(-x), b=weights, axis=-1)
    exact = logsumexp(joint + norm.logpdf(effect, 0, 0.5), b=0.125) - logsumexp(joint[:, 16])
    (row,) = fits.posterior_bayes_factors.to_dict("records")
    assert row["log_bayes_factor"] == pytest.approx(exact, abs=0.2)
    assert (row["term"], row["parameters"]) == ("group", "side_bias")
    assert not row["reliable"] and "Do not report this Bayes factor" in fits.problems[-1][1]


@pytest.fixture(scope="module")
def crossover():
    trials = as_trials(Reversal(4, 2, n_animals=7).draw(np.random.default_rng(0), 1)[0])
    number = pd.factorize(trials["animal"])[0]
    trials["sex"] = np.where(number < 3, "female", "male")
    trials["litter"] = trials["sex"]
    return behaviour.fit(trials, "ql3+carry", method="map", held_out=False)


def analysis_of(fits, formula="sex * dose + (1 | animal)", **structure):
    model = behaviour.get_model("ql3+carry")
    return prepare(model, fits.data.units("timepoint"), Structure(formula, **structure))


def test_the_sampler_goes_through_a_crossover_in_one_pass(crossover):
    analysis = analysis_of(crossover)
    x = np.array([to_unbounded(analysis.model, each.estimates) for each in crossover.main])
    heights, _ = analysis.target.new_likelihood()(x)
    assert heights == pytest.approx(crossover.fits["log_likelihood"].to_numpy())


def test_cages_and_declared_clusters_get_a_spread_as_litters_do(crossover):
    units = crossover.data.units("timepoint")
    rows = unit_rows(units).drop(columns="litter")
    number = pd.factorize(rows["animal"])[0]
    rows = rows.assign(cage=(number // 2).astype(str), squad=(number % 3).astype(str))
    found = prepare(behaviour.get_model("ql3"), units, Structure(clusters=["squad"]), rows)
    assert {"cage", "squad", "animal"} <= {level.name for level in found.hierarchy.levels}


def test_the_model_without_an_effect_differs_in_that_alone(crossover):
    full = analysis_of(crossover)
    null, fixed = (
        without(full, read_effect(full, "kappa ~ sex")).hierarchy,
        full.hierarchy.design.fixed,
    )
    assert null.levels is full.hierarchy.levels and null.design is full.hierarchy.design
    assert null.free.sum(axis=0).tolist() == [4, 4, 4, 3] and len(null.priors) == 15
    # What is left for kappa has no part in sex's coefficient, though the design is unbalanced.
    own = fixed.term_of_column == read_effect(full, "sex").term
    assert null.to_design[own][:, null.free[:, 3]] == pytest.approx(0, abs=1e-12)
    assert null.columns @ null.columns.T == pytest.approx(
        full.hierarchy.columns @ full.hierarchy.columns.T
    )
    assert read_effect(full, "dose:sex").name == "sex:dose"


@pytest.mark.parametrize(
    ("text", "structure", "message"),
    [
        ("sex * dose", {}, "one fixed term"),
        ("dos", {}, "no term dos"),
        ("gamma ~ dose", {}, "applies to alpha"),
        ("beta ~ dose", {"varying": ["kappa"]}, "applies to kappa"),
        ("dose", {"priors": "thesis"}, "prior of its own"),
        ("sex", {"formula": "sex + dose"}, "only one litter"),
    ],
)
def test_a_bayes_factor_that_would_mislead_is_refused(crossover, text, structure, message):
    with pytest.raises(InputError, match=message):
        read_effect(analysis_of(crossover, **structure), text)
