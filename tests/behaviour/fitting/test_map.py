"""Continuous fits against SciPy on likelihoods written apart from the product's."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.fitting.choices import from_arrays
from behaviour.fitting.em import fit_em, integrated_bic
from behaviour.fitting.grid import fit_grid
from behaviour.fitting.map import (
    fit_map,
    log_likelihood,
    maximum_log_likelihood,
    to_unbounded,
    weak_prior,
)
from behaviour.fitting.methods import summarise_one
from behaviour.fitting.prediction import held_out_log_likelihood, trial_values
from behaviour.models.catalogue import SIDE_MODELS, get_model
from tests.behaviour.reference import reversal_models as plain
from tests.behaviour.reference.reversal_animals import draw_rat, play
from tests.behaviour.reference.reversal_studies import (
    NULL_SCENARIOS,
    false_positives,
    missed_peaks,
    recovery,
)

CONTINUOUS = [*(name for name in SIDE_MODELS if name != "bl-memory"), "ql4+bias+carry", "bl+carry"]


def rats(count, seed=0, **task):
    rng = np.random.default_rng(seed)
    return [np.concatenate(play(draw_rat(rng, carry=0.5), rng, **task)) for _ in range(count)]


def scales(model):
    return {each.name: each.scale for each in model.parameters}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_the_mode_and_its_errors_are_those_of_scipy(name):
    model, (choices,) = get_model(name), rats(1, n_trials=60)
    given_ = (scales(model), plain.as_sessions(choices), *weak_prior(model))
    fit, theirs = fit_map(model, choices), plain.scipy_map(*given_)
    x = to_unbounded(model, fit.estimates)
    assert plain.negative_log_posterior(x, *given_) <= theirs.fun + 1e-8
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood(fit.estimates, given_[1]))
    curvature = plain.hessian(lambda x: plain.negative_log_posterior(x, *given_), x)
    assert fit.sd == pytest.approx(np.sqrt(np.linalg.inv(curvature).diagonal()), rel=0.01)


def test_errors_are_given_in_natural_units():
    fit = fit_map(get_model("ql3"), rats(1)[0])
    (alpha, beta, _), errors = fit.values, [row["std.error"] for row in fit.parameter_rows()]
    assert errors == pytest.approx(fit.sd * [alpha * (1 - alpha), beta, 1])


def test_intervals_cover_the_truth():
    rng, covered = np.random.default_rng(5), []
    for _ in range(300):
        rat = draw_rat(rng, bias=(0, 0))
        fit = fit_map(get_model("ql4"), np.concatenate(play(rat, rng)))
        error = to_unbounded(fit.model, fit.estimates) - to_unbounded(fit.model, rat)
        covered.append(np.abs(error) < 1.96 * fit.sd)
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize("name", ["ql3", "ql4+bias+carry", "ql-differential-forgetting"])
def test_random_starts_find_no_higher_peak(name):
    units = rats(30, n_sessions=1) + rats(30, seed=1)
    assert missed_peaks(get_model(name), units, np.random.default_rng(0)).max() < 1e-3


def test_a_memory_is_the_best_of_the_ten():
    (choices,) = rats(1)
    fit = fit_map(get_model("bl-memory"), choices)
    fixed = [fit_map(get_model(f"bl-memory(memory={n})"), choices) for n in range(1, 11)]
    mean, precision = weak_prior(fixed[0].model)
    offsets = [to_unbounded(each.model, each.estimates) - mean for each in fixed]
    best = np.argmax(
        [f.log_likelihood - d @ precision @ d / 2 for f, d in zip(fixed, offsets, strict=True)]
    )
    assert fit.estimates == fixed[best].estimates | {"memory": best + 1}


@pytest.mark.parametrize("name", SIDE_MODELS)
def test_the_maximum_likelihood_is_at_least_the_best_point(name):
    for choices in rats(4, seed=2):
        maximum = maximum_log_likelihood(fit_map(get_model(name), choices), choices)
        assert maximum >= fit_grid(get_model(name), choices).log_likelihood - 0.01


def test_criteria_use_the_maximum_likelihood():
    (choices,) = rats(1)
    row, n = summarise_one(get_model("ql3"), "map", choices), len(choices)
    flat = (np.zeros(3), np.zeros((3, 3)))
    maximum = -plain.scipy_map(scales(get_model("ql3")), plain.as_sessions(choices), *flat).fun
    assert row["log_likelihood"] < maximum
    assert row["bic"] == pytest.approx(3 * math.log(n) - 2 * maximum, abs=0.01)
    assert row["aic"] == pytest.approx(6 - 2 * maximum, abs=0.01)
    assert row["pseudo_r2"] == pytest.approx(1 - maximum / (n * math.log(0.5)), abs=1e-4)


@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=1, max_size=50),
    st.sampled_from(sorted(SIDE_MODELS)),
)
def test_any_choices_give_finite_estimates(rows, name):
    summary = summarise_one(get_model(name), "map", from_arrays(*np.array(rows).T))
    assert summary["log_likelihood"] <= summary["max_log_likelihood"] <= 0
    numbers = [row[key] or 0 for row in summary["parameters"] for key in ("estimate", "std.error")]
    assert np.isfinite(numbers).all()


def test_an_animal_that_ignores_rewards_is_flagged():
    rng = np.random.default_rng(0)
    guesser = from_arrays(rng.random(400) < 0.3, rng.random(400) < 0.5)
    assert summarise_one(get_model("ql4+bias"), "map", guesser)["beats_baseline"] is False
    assert summarise_one(get_model("ql4+bias"), "map", rats(1, last_reversal=0)[0])[
        "beats_baseline"
    ]


def test_a_rate_that_never_acts_is_flagged():
    choice = np.array([1, 0, 1, 1, 0] + [0] * 40)
    rows = summarise_one(get_model("ql4"), "map", from_arrays(choice, choice == 0))["parameters"]
    assert [row["informed"] for row in rows] == [True, False, True, True]
    assert not rows[1]["identified"]


def test_one_session_has_no_carry_over():
    fit = fit_map(get_model("ql4+bias+carry"), rats(1, n_sessions=1)[0])
    assert list(fit.estimates) == ["alpha_reward", "alpha_nonreward", "beta", "kappa", "side_bias"]


def test_a_model_with_nothing_free_is_only_scored():
    model, (choices,) = get_model("ql2(alpha=0.3,beta=0.4)"), rats(1)
    expected = plain.log_likelihood({"alpha": 0.3, "beta": 0.4}, plain.as_sessions(choices))
    for method in ("grid", "map"):
        assert summarise_one(model, method, choices)["bic"] == pytest.approx(-2 * expected)


def test_held_out_sessions_are_scored_by_a_fit_of_the_others():
    rng, model = np.random.default_rng(1), get_model("ql3")
    sessions = play(draw_rat(rng), rng)
    expected = 0
    for index, session in enumerate(sessions):
        fit = fit_map(model, np.concatenate(sessions[:index] + sessions[index + 1 :]))
        expected += log_likelihood(model, session, fit.estimates)
    assert held_out_log_likelihood(model, np.concatenate(sessions)) == pytest.approx(
        expected, abs=1e-3
    )
    assert held_out_log_likelihood(model, sessions[0]) is None


def test_trial_values_by_hand():
    choices = from_arrays([0, 0, 1, 0], [1, 0, 1, 1], session=[1, 1, 1, 2])
    point = {"alpha": 0.5, "beta": 0.5, "kappa": 1, "side_bias": -0.5, "carry_over": 0.4}
    table = trial_values(get_model("ql3+bias+carry"), choices, point)
    assert table["value_left"].tolist() == pytest.approx([0, 0.5, 0.25, 0.1])
    assert table["value_right"].tolist() == pytest.approx([0, 0, 0, 0.2])
    assert table["prediction_error"].tolist() == pytest.approx([1, -0.5, 1, 0.9])
    assert np.log(table["p_left"] / (1 - table["p_left"])).tolist() == pytest.approx(
        [-0.5, 1.5, 1, -0.7]
    )


def test_a_forgetting_learners_values_are_in_its_own_units():
    point = {"alpha": 0.5, "reward_sensitivity": 4, "aversion_sensitivity": 2}
    table = trial_values(get_model("ql-forgetting"), from_arrays([0, 1, 1], [1, 0, 1]), point)
    columns = ["value_left", "value_right", "prediction_error"]
    assert table[columns].to_numpy().tolist() == [[0, 0, 4], [2, 0, -2], [1, -1, 5]]


def test_em_agrees_with_scipy_and_its_ibic_with_quadrature():
    model, units = get_model("ql2"), rats(12, n_trials=50)
    population, sessions = fit_em(model, units), [plain.as_sessions(each) for each in units]
    mean, precision = weak_prior(model)
    mean, covariance, modes = plain.scipy_em(
        scales(model), sessions, mean, np.linalg.inv(precision)
    )
    assert population.converged
    assert population.mean == pytest.approx(mean, abs=0.01)
    assert population.covariance == pytest.approx(covariance, abs=0.01)
    found = [to_unbounded(model, fit.estimates) for fit in population.fits]
    assert np.array(found) == pytest.approx(modes, abs=0.02)

    axes = [
        np.linspace(m - 5 * sd, m + 5 * sd, 121)
        for m, sd in zip(mean, np.sqrt(covariance.diagonal()), strict=True)
    ]
    offsets = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1) - mean
    density = np.exp(-0.5 * (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=-1))
    grids = {"alpha": 1 / (1 + np.exp(-axes[0])), "beta": np.exp(axes[1])}
    evidence = [
        np.log(np.average(np.exp(plain.exhaustive(grids, s)), weights=density)) for s in sessions
    ]
    expected = -2 * sum(evidence) + 5 * math.log(sum(map(len, units)))
    assert integrated_bic(population, units) == pytest.approx(expected, abs=1.5)


def test_em_finds_the_population_and_its_model():
    units = rats(100, seed=3)
    populations = {
        name: fit_em(get_model(name), units) for name in ("ql2", "ql4+bias+carry", "ql-forgetting")
    }
    ibic = {name: integrated_bic(each, units) for name, each in populations.items()}
    assert min(ibic, key=ibic.get) == "ql4+bias+carry"
    true = populations["ql4+bias+carry"]
    assert true.mean[3:] == pytest.approx([math.log(0.35), 0.6, 0], abs=0.12)
    assert np.sqrt(true.covariance.diagonal()[3:]) == pytest.approx([0.4, 0.3, 0.3], abs=0.1)


def test_em_refuses_too_few_animals():
    with pytest.raises(InputError, match="at least 5"):
        fit_em(get_model("ql2"), rats(4))


def test_pooled_map_returns_a_kappa_difference_that_the_grid_clips():
    methods = ["pooled map (default)", "grid, mean of sessions"]
    # The share is a small difference of noisy means, so it needs many rats.
    assert recovery(2000, methods=methods[:1])["share of difference"].item() >= 0.9
    ours, grid = (row for _, row in recovery(300, methods=methods).iterrows())
    assert grid["share of difference"] < 0.8
    assert ours["rmse kappa"] <= 0.75 * grid["rmse kappa"]
    assert (ours.filter(like="rmse") <= grid.filter(like="rmse")).all()


def test_a_side_preference_is_not_taken_for_stickiness():
    scenario = next(name for name in NULL_SCENARIOS if "SD 0.1 / 1" in name)
    grid, pooled = false_positives(scenario, 600)
    assert pooled < 0.08
    assert grid > 0.25
