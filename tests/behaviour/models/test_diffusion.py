"""The diffusion models against a Fokker-Planck solver, random walks and HDDM's published fits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

from behaviour.errors import InputError
from behaviour.fitting.choices import from_arrays, from_trials
from behaviour.fitting.em import fit_em
from behaviour.fitting.grid import fit_grid
from behaviour.fitting.kernels.wiener import compile_passages, log_densities
from behaviour.fitting.map import fit_map, log_likelihood, to_unbounded
from behaviour.fitting.methods import summarise_one
from behaviour.fitting.prediction import trial_values
from behaviour.fitting.response_times import time_histogram
from behaviour.fitting.simulation import play
from behaviour.models.catalogue import get_model
from behaviour.plots.response_times import plot_response_times
from behaviour.tasks.reversal.simulation import simulate_sessions
from tests.behaviour.reference.diffusion_animals import hddm_subjects, respond, walk

DDM = get_model("ddm")
SUBJECT = {"drift": 0.9, "boundary": 1.6, "start_point": 0.4, "non_decision_time": 0.3}
RESPONSE = {name: value for name, value in SUBJECT.items() if name != "drift"}


def density(side, times, drift, *response):
    trials = from_arrays(np.full(len(times), side), np.zeros(len(times)), response_time=times)
    return np.exp(
        log_densities(compile_passages().address, trials, drift * trials["sign"], *response)
    )


@given(st.floats(-5, 5), st.floats(0.4, 5), st.floats(0.05, 0.95))
def test_the_density_integrates_to_each_sides_chance_and_so_to_one(drift, boundary, start):
    decision = np.geomspace(1e-7, 900, 2000)
    chances = []
    for side in range(2):
        values = density(side, 0.3 + decision, drift, boundary, start, 0.3, 0.0)
        chances.append(np.trapezoid(values * decision, np.log(decision)))
        untimed = density(side, [np.nan], drift, boundary, start, 0.3, 0.0)
        assert chances[-1] == pytest.approx(untimed.item(), rel=1e-6)
    assert sum(chances) == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize(
    ("drift", "boundary", "start"), [(0, 1, 0.5), (1.5, 2, 0.3), (-1, 0.8, 0.7)]
)
def test_the_density_is_the_flux_of_the_fokker_planck_equation(drift, boundary, start):
    n, dx, dt = 200, boundary / 200, 0.05 * boundary**2
    up, down = 1 / (2 * dx**2) + drift / (2 * dx), 1 / (2 * dx**2) - drift / (2 * dx)
    rates = up * np.eye(n - 1, k=-1) + down * np.eye(n - 1, k=1) - (up + down) * np.eye(n - 1)
    step, mass, flux = linalg.expm(rates * dt), np.eye(n - 1)[round(start * n) - 1], []
    for _ in range(30):
        mass = step @ mass
        flux.append((up * mass[-1], down * mass[0]))
    times = 0.2 + dt * np.arange(1, 31)
    ours = [density(side, times, drift, boundary, start, 0.2, 0.0) for side in range(2)]
    assert np.transpose(ours) == pytest.approx(np.array(flux), rel=0.005)


def test_contaminants_are_a_distribution_too():
    times = np.geomspace(0.05, 1000, 20_000)
    total = sum(
        np.trapezoid(density(side, times, 1.0, 2.0, 0.5, 0.3, 0.2), times) for side in (0, 1)
    )
    beyond_the_limits = 0.2 * (0.05 / 1.05 + 1 / 1001)
    assert total == pytest.approx(1 - beyond_the_limits, abs=1e-5)


def test_simulated_choices_and_times_are_those_of_a_random_walk():
    rng, n = np.random.default_rng(0), 6000
    planned = from_arrays(np.zeros(n), np.zeros(n), instructed=1)
    (ours,) = play(DDM, SUBJECT | {"contaminant": 0}, planned, (0, 1), rng)
    choice, time = walk(rng, np.full(n, -SUBJECT["drift"]), **RESPONSE)
    assert (
        stats.ks_2samp(ours["sign"] * ours["response_time"], (1 - 2 * choice) * time).pvalue > 0.01
    )


def test_long_latencies_do_not_move_the_estimates():
    choices = respond(SUBJECT, np.random.default_rng(1), 2000, strays=0.03, longest_s=60)
    found = fit_map(DDM, choices).estimates
    assert {name: found[name] for name in SUBJECT} == pytest.approx(SUBJECT, rel=0.12)
    assert (
        fit_map(DDM.fix(contaminant=0), choices).estimates["boundary"] > 1.5 * SUBJECT["boundary"]
    )


def test_the_learning_models_drift_is_the_scaled_difference_in_value():
    choices = from_arrays([0, 1, 0], [1, 1, 0], response_time=[0.5, 0.9, 2.0])
    response = RESPONSE | {"contaminant": 0.1}
    expected = [
        density(side, [time], 3 * difference, *response.values())
        for side, time, difference in ((0, 0.5, 0), (1, 0.9, 0.4), (0, 2.0, 0))
    ]
    values = {"alpha": 0.4, "drift_scale": 3} | response
    assert log_likelihood(get_model("rlddm"), choices, values) == pytest.approx(
        np.log(expected).sum()
    )
    upper = (1 - np.exp(-2 * 1.2 * 1.6 * 0.4)) / (1 - np.exp(-2 * 1.2 * 1.6))
    assert trial_values(get_model("rlddm"), choices, values)["p_left"].tolist() == pytest.approx(
        [0.9 * each + 0.05 for each in (0.4, upper, 0.4)]
    )


@pytest.mark.parametrize("name", ["rlddm", "rlddm-stim"])
def test_a_learners_parameters_and_times_come_back(name):
    model, truth = (
        get_model(name),
        {"alpha": 0.3, "drift_scale": 2, **RESPONSE, "contaminant": 0.05},
    )
    choices = from_trials(simulate_sessions(model, truth, n_sessions=10, seed=0))
    fit = fit_map(model, choices)
    assert (
        np.abs(to_unbounded(model, fit.estimates) - to_unbounded(model, truth)) < 3 * fit.sd
    ).all()
    table = time_histogram(model, choices, truth)
    assert table["fitted"].sum() == pytest.approx(table["observed"].sum(), rel=0.005)
    full = table[table["fitted"] > 5]
    misfit = ((full["observed"] - full["fitted"]) ** 2 / full["fitted"]).sum()
    assert stats.chi2.sf(misfit, len(full)) > 0.001
    pooled, _ = plot_response_times(table.assign(fit_id="one")).axes
    assert sum(line.get_ydata().sum() for line in pooled.lines) == pytest.approx(100, abs=1)


def test_a_time_that_cannot_be_real_leaves_only_its_choice():
    values = SUBJECT | {"contaminant": 0.0}
    heights = [
        log_likelihood(DDM, from_arrays([0], [0], response_time=time, instructed=0), values)
        for time in (np.nan, 0, -1, 0.01, 5000, np.inf)
    ]
    upper = (1 - np.exp(-2 * 0.9 * 1.6 * 0.4)) / (1 - np.exp(-2 * 0.9 * 1.6))
    assert np.exp(heights) == pytest.approx(upper)


@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.floats(0.05, 100)), min_size=1, max_size=12)
)
def test_any_few_trials_give_finite_estimates(rows):
    choice, reward, time = np.array(rows).T
    choices = from_arrays(choice, reward, np.arange(len(rows)) // 5, response_time=time)
    summary = summarise_one(get_model("rlddm"), "map", choices)
    assert np.isfinite(pd.DataFrame(summary["parameters"])[["estimate", "std.error"]]).all(
        axis=None
    )
    assert (summary["pseudo_r2"], summary["beats_baseline"]) == (None, None)


@pytest.mark.parametrize(
    ("fit", "name", "fields", "message"),
    [
        (fit_map, "rlddm", {}, "needs the column response_time"),
        (fit_map, "rlddm", {"response_time": [450, 820]}, "median is 820"),
        (fit_map, "ddm", {"response_time": 1}, "needs the column correct_side"),
        (fit_grid, "rlddm", {"response_time": 1}, "has no grid"),
        (fit_map, "rlddm(contaminant=0,non_decision_time=2)", {"response_time": 1}, "faster than"),
    ],
)
def test_what_cannot_be_fitted_is_refused(fit, name, fields, message):
    with pytest.raises(InputError, match=message):
        fit(get_model(name), from_arrays([0, 1], [1, 0], **fields))


def test_em_finds_the_boundaries_of_hddms_tutorial(shared):
    model = get_model("ddm(start_point=0.5,contaminant=0)")
    fits = fit_em(model, hddm_subjects("cavanagh_theta_nn.csv")).fits
    boundaries = [fit.estimates["boundary"] for fit in fits]
    assert [np.mean(boundaries), *boundaries[:2]] == pytest.approx([2.06, 2.38, 2.13], abs=0.03)
