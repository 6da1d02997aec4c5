"""The value models and their simulators, against plain Python written from the thesis's tables."""

import numpy as np
import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.fitting.choices import from_trials
from behaviour.fitting.em import compare_priors, fit_em, integrated_bic
from behaviour.fitting.map import fit_map
from behaviour.models import choice_value, pavlovian
from behaviour.tasks.value.psychometric import advantage
from behaviour.tasks.value.simulation import (
    ChoiceValueSchedule,
    PavlovianSchedule,
    simulate_like,
    simulate_sessions,
)
from behaviour.tasks.value.tables import learned_values
from tests.behaviour.reference import value_models as plain
from tests.behaviour.reference.value_models import POPULATION

LEAKY = {"retention": 0.9, "inverse_temperature": 6.0}
TWO_RATES = {"alpha_free": 0.4, "alpha_forced": 0.2, "inverse_temperature": 5.0}


def typical(model):
    return {name: POPULATION.get(name, [0.5])[0] for name in model.names}


def with_omissions(trials):
    missed = (trials["trial"] % 7 == 0) & trials["choice"].notna()
    return trials.assign(choice=trials["choice"].mask(missed), session_id=trials["session"])


@pytest.mark.parametrize("model", pavlovian.MODELS + choice_value.MODELS, ids=lambda m: m.name)
def test_likelihoods_and_predictions_agree_with_plain_python(model):
    trials = with_omissions(simulate_sessions(model, typical(model), n_sessions=2, seed=1))
    fit = fit_map(model, from_trials(trials, model.layout))
    expected = plain.predictions(model.name, fit.estimates, trials)
    assert fit.n_trials == len(expected)
    assert fit.log_likelihood == pytest.approx(
        plain.log_likelihood(model.name, fit.estimates, trials)
    )
    ours = learned_values(model, fit.estimates, trials)["probability"].dropna()
    assert ours.tolist() == pytest.approx([probability for probability, _ in expected])


@pytest.mark.parametrize(("name", "values"), [("leaky", LEAKY), ("choice-two-rates", TWO_RATES)])
def test_simulated_choices_are_as_likely_as_plain_python_says(name, values):
    trials = simulate_sessions(name, values, n_sessions=60, seed=2)
    p, took = np.array(plain.predictions(name, values, trials)).T
    for weight in (np.ones_like(p), p - p.mean()):
        z = (weight * (took - p)).sum() / np.sqrt((weight**2 * p * (1 - p)).sum())
        assert abs(z) < 3


def test_leaky_gives_the_value_that_the_thesis_works_out():
    trials = pd.DataFrame(
        {"session_id": "s", "trial": range(5), "stimulus": "a", "offered": [np.nan] * 4 + [0.5]}
    ).assign(choice=[None] * 4 + ["offer"], reward=[1] * 4 + [np.nan])
    last = learned_values(pavlovian.LEAKY, LEAKY, trials).iloc[-1]
    assert last["value"] == pytest.approx(0.86, abs=0.001)
    assert np.isnan(last["prediction_error"])


def test_the_pavlovian_schedule_is_the_thesis_s():
    trials = simulate_sessions("leaky", LEAKY).assign(session_id="s")
    order = trials["offered"].notna().groupby(trials["stimulus"]).agg(tuple)
    assert order.tolist() == [(False, False, False, False, True)] * 60
    assert advantage(trials).value_counts().to_dict() == {0: 12} | dict.fromkeys(
        (-0.3, -0.2, -0.1, 0.1, 0.2, 0.3), 8
    )
    assert trials["offered"].dropna().between(0, 1).all()
    assert trials["reward"].isna().equals(trials["offered"].notna())


def test_the_options_pay_as_scheduled_and_are_forced_alike():
    trials = simulate_sessions("choice-two-rates", TWO_RATES, n_sessions=60)
    assert (trials.groupby("session")["forced"].agg(["sum", "size"]) == [33, 66]).all(axis=None)
    paid = trials.groupby("choice")["reward"].mean()
    assert [paid["rich"], paid["lean"]] == pytest.approx([0.8, 0.2], abs=0.03)
    assert (trials.query("forced == 1")["choice"] == "rich").mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("leaky", LEAKY, ["stimulus", "offered", "reward"]),
        ("choice-two-rates", TWO_RATES, ["forced"]),
    ],
)
def test_a_replay_keeps_all_that_the_animal_had_no_say_in(name, values, kept):
    real = with_omissions(simulate_sessions(name, values, n_sessions=2))
    played = simulate_like(name, values, real, seed=5, repeats=2)
    again = played[played["session"] > 2].reset_index(drop=True)
    assert played["session"].unique().tolist() == [1, 2, 3, 4]
    pd.testing.assert_frame_equal(again[kept], real[kept])
    assert again["choice"].isna().equals(real["choice"].isna())
    changed = again["choice"].fillna("") != real["choice"].fillna("")
    assert changed.any()
    assert not (changed & real.get("forced", 0)).any()


def test_a_wrong_model_or_schedule_is_refused():
    with pytest.raises(InputError, match="not a model of this task"):
        simulate_sessions("ql2", {"alpha": 0.5, "beta": 1})
    with pytest.raises(InputError, match="not a model of this task"):
        simulate_sessions("leaky", LEAKY, schedule=ChoiceValueSchedule())
    with pytest.raises(InputError, match="advantages between"):
        PavlovianSchedule(advantages=(10, 20))


def leaky_units(retentions):
    return [
        from_trials(
            simulate_sessions("leaky", LEAKY | {"retention": each}, n_sessions=2, seed=seed),
            pavlovian.LAYOUT,
        )
        for seed, each in enumerate(retentions)
    ]


def test_a_prior_for_each_group_wins_only_where_the_groups_differ():
    units = leaky_units([0.2] * 16 + [0.95] * 16)
    apart = compare_priors(pavlovian.LEAKY, units, list("a" * 16 + "b" * 16)).set_index("prior")
    mixed = compare_priors(pavlovian.LEAKY, units, list("ab" * 16)).set_index("prior")
    assert apart["delta_ibic"].idxmin() == "per group"
    assert mixed["delta_ibic"].idxmin() == "shared"
    assert apart["n_trials"].tolist() == [32 * 120] * 2
    halves = [integrated_bic(fit_em(pavlovian.LEAKY, u), u) for u in (units[:16], units[16:])]
    assert apart.at["per group", "ibic"] == pytest.approx(sum(halves))


def test_a_group_too_small_for_a_prior_is_named():
    with pytest.raises(InputError, match="5 in a, 1 in b"):
        compare_priors(pavlovian.LEAKY, leaky_units([0.9]) * 6, list("aaaaab"))
