"""`behaviour.fit`, from data frames to data frames."""

import math

import numpy as np
import pandas as pd
import pytest

import behaviour
from behaviour.errors import InputError
from behaviour.fitting.choices import from_trials
from behaviour.fitting.map import fit_map
from behaviour.models.catalogue import get_model

RAT = {"alpha": 0.4, "beta": 0.3, "kappa": 0.5}
PRT = {
    "alpha": 0.05,
    "reward_sensitivity": 4,
    "instruction_sensitivity": 1.5,
    "initial_bias": 0,
}


@pytest.fixture(scope="module")
def rats():
    return behaviour.simulate("ql3", RAT, animals=3, sessions=2, trials=60)


def estimates(fits):
    return fits.parameters.set_index(["fit_id", "parameter"])["estimate"].to_dict()


def plain_log_likelihood(trials, p):
    """ql3, in which a forced trial only teaches and a blank reward teaches nothing."""
    value, previous, total = {"left": 0.0, "right": 0.0}, 0, 0.0
    for choice, reward, forced in trials[["choice", "reward", "forced"]].itertuples(index=False):
        if not forced:
            sign = 1 if choice == "left" else -1
            lean = (value["left"] - value["right"]) / p["beta"] + p["kappa"] * previous
            total, previous = total - math.log1p(math.exp(-sign * lean)), sign
        if not pd.isna(reward):
            value[choice] += p["alpha"] * (reward - value[choice])
    return total


def test_each_animal_gets_the_fit_of_its_own_trials(rats):
    fits = behaviour.fit(rats, model="ql3+carry")
    for animal, rows in fits.parameters.groupby("animal"):
        alone = fit_map(get_model("ql3+carry"), from_trials(rats[rats["animal"] == animal]))
        assert dict(zip(rows["parameter"], rows["estimate"], strict=True)) == alone.estimates
    assert fits.fits["n_sessions"].tolist() == [2] * 3


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_rows_changes_nothing(rats, seed):
    shuffled = rats.sample(frac=1, random_state=seed)
    one, other = (behaviour.fit(each, model="ql3+carry") for each in (rats, shuffled))
    assert estimates(one) == estimates(other)
    assert one.trial_values.equals(other.trial_values)


@pytest.mark.parametrize("method", ["grid", "map", "em"])
def test_a_forced_trial_only_teaches_and_a_blank_reward_only_counts(rats, method):
    random = np.random.default_rng(0)
    trials = rats.assign(forced=(random.random(len(rats)) < 0.25).astype(int))
    trials["reward"] = trials["reward"].mask(random.random(len(rats)) < 0.05)
    trials["source_trial"] = trials["trial"] + 10
    fits = behaviour.fit(trials, model="ql3", method=method, unit="session")
    found = fits.parameters.pivot(index="fit_id", columns="parameter", values="estimate")
    for fit in fits.fits.itertuples():
        own = trials[(trials["animal"] == fit.animal) & (trials["session"] == fit.session)]
        assert fit.n_trials == (own["forced"] == 0).sum()
        assert fit.log_likelihood == pytest.approx(plain_log_likelihood(own, found.loc[fit.fit_id]))
    values = fits.trial_values
    assert values["source_trial"].tolist() == trials["source_trial"].tolist()
    assert values["p_left"].isna().tolist() == (trials["forced"] == 1).tolist()
    assert values["prediction_error"].isna().tolist() == trials["reward"].isna().tolist()


def test_simulations_keep_the_forced_trials_and_survive_a_tie(rats):
    trials = rats.assign(forced=(rats["trial"] % 2 == 0).astype(int))
    trials["choice"] = trials["choice"].mask(trials["forced"] == 1, "left")
    trials["correct_side"] = trials["correct_side"].mask(trials["trial"] == 7)
    fits = behaviour.fit(trials, model="ql3")
    (animal, *_) = fits.data.animals(fits.main)
    played = animal.simulate(get_model("ql3"), animal.fits[0], np.random.default_rng(0))
    assert played["forced"].tolist() == [0, 1] * 60
    assert set(played.loc[played["forced"] == 1, "choice"]) == {"left"}
    assert fits.predicted_measures["session_id"].nunique() == 6


def test_a_forced_stimulus_is_not_the_one_chosen_last():
    trials = pd.DataFrame({"choice": ["left", "right", "left"], "forced": [0, 1, 0]})
    trials = trials.assign(reward=[np.nan, 0, 0], left_stimulus="A", right_stimulus="B")
    model = "rl1-stim(alpha=0.5,inverse_temperature=1)"
    fits = behaviour.fit(trials, model=model)
    kappa = fits.parameters["estimate"].item()
    assert fits.trial_values["p_left"].iloc[2] == pytest.approx(1 / (1 + math.exp(-kappa)))


def test_text_keeps_sessions_apart_and_a_number_is_a_covariate(rats):
    assert len(behaviour.fit(rats.assign(dose=rats["session"].map("d{}".format)), "ql3").fits) == 6
    weighed = rats.assign(weight=300 + rats["session"])
    with pytest.warns(UserWarning, match="weight holds numbers"):
        assert behaviour.fit(weighed, "ql3").fits["weight"].tolist() == [301.5] * 3
    assert len(behaviour.fit(weighed, "ql3", conditions=["weight"]).fits) == 6


@pytest.mark.parametrize("name", ["model", "estimate", "role", "converged", "log_likelihood"])
def test_a_users_column_never_replaces_ours(rats, name):
    plain, named = (behaviour.fit(each, "ql3") for each in (rats, rats.assign(**{name: "mine"})))
    assert (
        named.parameters.iloc[:, 1:]
        .drop(columns=f"{name}_factor")
        .equals(plain.parameters.iloc[:, 1:])
    )
    assert set(named.parameters[f"{name}_factor"]) == {"mine"}


def test_the_unit_animal_pools_time_points_in_the_order_of_the_table(rats):
    trials = rats.assign(timepoint=rats["session"].map({1: "pre", 2: "post"}), session=1)
    pooled = behaviour.fit(trials, "ql3+carry", unit="animal")
    assert list(estimates(pooled).values()) == list(
        estimates(behaviour.fit(rats, "ql3+carry")).values()
    )


def test_a_model_that_needs_an_unknown_order_is_refused_and_others_are_fitted(rats):
    trials = rats.assign(order_known=rats["animal"] != "sim2")
    with pytest.warns(UserWarning, match="order of the sessions of sim2"):
        fits = behaviour.fit(trials, ["ql3+carry", "ql3"])
    assert fits.fits["model"].value_counts().to_dict() == {"ql3": 3, "ql3+carry": 2}
    with pytest.raises(InputError, match="order of the sessions"):
        behaviour.fit(rats.assign(order_known=False), "ql3+carry")


def test_a_session_without_rewards_is_named_and_stops_no_other(rats):
    blank = (rats["animal"] == "sim1") & (rats["session"] == 2)
    with pytest.warns(UserWarning, match="Could not fit sim1_session-2"):
        fits = behaviour.fit(rats.assign(reward=rats["reward"].mask(blank)), "ql3")
    assert fits.fits["n_sessions"].tolist() == [1, 2, 2]


def test_the_method_is_the_tasks_own_once_there_are_enough_animals():
    trials = behaviour.simulate("prt-action", PRT, animals=5)
    assert set(behaviour.fit(trials, "prt-action").fits["method"]) == {"em"}
    with pytest.warns(UserWarning, match="Empirical Bayes takes over"):
        few = behaviour.fit(trials[trials["animal"] != "sim5"].drop(columns="task"), "prt-action")
    assert set(few.fits["method"]) == {"map"}


def test_an_animal_without_times_does_not_stop_the_others_em_fit():
    trials = behaviour.simulate("ql3", RAT, animals=7, trials=60)
    times = 0.4 + np.random.default_rng(0).lognormal(-0.5, 0.6, len(trials))
    trials["response_time"] = np.where(trials["animal"] == "sim1", np.nan, times)
    with pytest.warns(UserWarning, match="sim1.*needs the column response_time"):
        assert behaviour.fit(trials, "ddm", method="em").fits["n_trials"].tolist() == [60] * 6


class NoWork(behaviour.Executor):
    def execute(self, title, calls):
        raise AssertionError("The mistake should have been found before any fit.")


FINE = np.linspace(0.001, 0.999, 5000)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            None,
            {"method": "grid", "grids": {"alpha_reward": FINE, "alpha_nonreward": FINE}},
            "fine",
        ),
        (None, {"method": "mle"}, "no method 'mle'"),
        (None, {"unit": "rat"}, "no unit 'rat'"),
        (None, {"draws": 200}, "needs the method mcmc"),
        (None, {"formula": "sex"}, "no factor .sex"),
        (None, {"method": "mcmc", "drwas": 5}, "Did you mean 'draws'"),
        (None, {"method": "mcmc", "draws": 5}, "`draws` must be from"),
        (None, {"priors": {"kapa": (0, 1)}}, "No model has a parameter 'kapa'"),
        (lambda t: t.rename(columns={"animal": "rat"}), {}, "Rename the column 'rat'"),
        (lambda t: t.drop(columns="session"), {}, "more than one trial 1"),
        (lambda t: t.drop(columns="reward"), {}, "need a column reward"),
        (lambda t: t.assign(task=t["animal"]), {}, "several tasks"),
        (lambda t: t.assign(forced=1), {}, "omitted or forced"),
    ],
)
def test_a_mistake_is_named_before_any_work(rats, change, options, message):
    with pytest.raises(InputError, match=message):
        behaviour.fit(change(rats) if change else rats, "ql4", executor=NoWork(), **options)
