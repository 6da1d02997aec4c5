"""Crossovers and tests of parameters through `behaviour.fit`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import behaviour
from behaviour.errors import InputError
from behaviour.modelling.executor import Executor
from behaviour.statistics.lme import ModelWarning
from tests.behaviour.reference.cohort_studies import QUICK_RATS, Reversal, TwoGroups, as_trials


class Quiet(Executor):
    def show_note(self, message):
        pass


def trials_of(scenario, seed=0, **how):
    return as_trials(scenario.draw(np.random.default_rng(seed), 1)[0], **how)


def fit(trials, *model, **options):
    return behaviour.fit(trials, *model, executor=Quiet(), held_out=False, **options)


def said(fits, words):
    return any(words in note for note in fits.executor.notes)


def differences(fits):
    """Treated less control, with its limits."""
    table = fits.contrasts.set_index("outcome")
    assert (table["contrast"] == "control - treated").all()
    limits = {"estimate": "estimate", "conf.high": "low", "conf.low": "high"}
    return -table[list(limits)].rename(columns=limits)


@pytest.fixture(scope="module")
def crossover():
    """The drug raises kappa, and its days are never those of a reversal."""
    return trials_of(Reversal(8, 4, {"kappa": 0.4}))


@pytest.fixture(scope="module")
def fitted(crossover):
    return fit(crossover)


def test_a_crossover_shows_its_true_effect_and_not_those_of_its_schedule(crossover, fitted):
    assert set(fitted.parameters["method"]) == {"em"}
    found = differences(fitted)
    assert found.at["kappa", "estimate"] == pytest.approx(0.4, abs=0.2)
    p = fitted.anova.set_index("outcome")["p.value"]
    assert p["kappa"] < 0.01 < p.drop("kappa").min()
    assert said(fitted, "dose is confounded with the order of days")

    apart = fit(crossover, one_pass=False, parameter_tests="estimates")
    assert apart.anova.set_index("outcome").at["carry_over", "p.value"] < 1e-4
    assert said(apart, "can pass for an effect")


def test_the_trial_values_are_those_of_the_one_pass(crossover, fitted):
    values = fitted.trial_values.merge(fitted.data.trials[["session_id", "trial", "choice"]])
    chance = np.where(values["choice"] == "left", values["p_left"], 1 - values["p_left"])
    totals = pd.Series(np.log(chance)).groupby(values["fit_id"]).sum()
    assert totals.to_dict() == pytest.approx(
        fitted.fits.set_index("fit_id")["log_likelihood"].to_dict()
    )


def test_neither_labels_nor_the_order_of_rows_change_a_test(crossover, fitted):
    other = crossover.sample(frac=1, random_state=0).replace({"control": "vehicle"})
    other["animal"] = other["animal"].str[::-1]
    assert fit(other).anova["p.value"].tolist() == pytest.approx(
        fitted.anova["p.value"].tolist(), rel=1e-4
    )


def test_a_second_test_of_the_estimates_is_warned_of(fitted):
    with pytest.warns(ModelWarning) as caught:
        behaviour.lme(fitted.parameters, "kappa ~ dose")
    assert any("Give the formula to `fit`" in str(each.message) for each in caught)


def test_after_an_excluded_day_a_run_in_is_only_learned_from(crossover):
    two = crossover[crossover["animal"].isin(["R01", "R02"])]
    fits = fit(two[(two["animal"] != "R01") | (two["session"] != 4)], ["ql4+carry", "ql4"])
    later = two.query("animal == 'R01' and session > 4").reset_index(drop=True)
    caught_up = later.groupby("choice").nth(39).index.max()
    scored = later[(later.index > caught_up) | (later["trial"] == 100)]["dose"].value_counts()
    expected = [200 + scored["control"], 100 + scored["treated"], 400, 400]
    assert fits.fits["n_trials"].tolist() == expected * 2
    assert said(fits, "After an excluded or missing day") and set(fits.fits["method"]) == {"map"}


def test_a_missing_day_is_seen_in_files_and_in_dates_that_are_text(crossover, tmp_path):
    four = crossover[crossover["animal"] <= "R04"]
    four = four[(four["animal"] != "R01") | (four["session"] != 4)]
    four = four.assign(
        date="2026-03-0" + four["session"].astype(str), dose=(four["session"] % 2 * 3).astype(str)
    )
    four["session"] = four.groupby("animal")["session"].rank(method="dense").astype(int)
    four.to_csv(tmp_path / "rats.csv", index=False)
    found = behaviour.read_sessions(tmp_path / "rats.csv", quiet=True)
    doses = four[["animal", "session", "dose"]].drop_duplicates()
    found = replace(found, trials=found.trials.merge(doses), factors=("dose",))
    for given in (four, found):
        fits = fit(given, "ql3+carry")
        assert fits.fits["n_trials"][:2].sum() <= 700 - 80 and said(fits, "missing day (1 in all)")
    # Doses that look like numbers are levels all the same.
    assert set(fits.contrasts["contrast"]) == {"0 - 3"}


def test_a_laser_gets_its_own_parameters_within_each_session():
    trials = trials_of(Reversal(6, None, {"alpha_reward": -1.5}, "trials", QUICK_RATS, n_animals=8))
    fits = fit(trials.rename(columns={"dose": "laser"}), "ql4+bias", formula="laser")
    assert (
        fits.fits.groupby("laser")["n_trials"].sum().to_dict()
        == trials["dose"].value_counts().to_dict()
    )
    found = differences(fits)
    assert found.at["alpha_reward", "low"] < -1.5 < found.at["alpha_reward", "high"] < 0
    assert len(fits.trial_values) == len(trials)
    with pytest.raises(InputError, match="100 different values of trial"):
        fit(trials, conditions=["trial"])


def test_doses_that_are_numbers_and_that_some_animals_lack(crossover):
    some = crossover[crossover["animal"] <= "R08"].copy()
    animal = pd.factorize(some["animal"])[0]
    some["mg"] = np.where(some.pop("dose") == "control", 0.0, np.where(animal % 2, 1.0, 3.0))
    fits = fit(some, "ql3+carry", formula="factor(mg)")
    kappa = fits.marginal_means.query("outcome == 'kappa'")["estimate"].to_numpy()
    assert kappa[1:] - kappa[0] == pytest.approx([0.4, 0.4], abs=0.3)


def test_empirical_bayes_is_tested_in_the_population_and_by_cluster():
    study = TwoGroups("prt-belief", {"reward_sensitivity": -1.0}, (12, 12), litters=8)
    trials = trials_of(study, labels=("rich", "lean"))
    animals = trials[["animal", "litter", "dose"]].drop_duplicates()
    trials, animals = (
        trials.drop(columns=["litter", "dose"]),
        animals.rename(columns={"litter": "squad"}),
    )
    fits = fit(trials, "prt-belief", formula="dose", animals=animals, clusters="squad")
    assert (fits.anova["den.df"] < 6.01).all()
    found = differences(fits).loc["reward_sensitivity"]
    assert found["low"] < -1.0 < found["high"]
    own = fits.parameters.query("parameter == 'reward_sensitivity'").merge(animals)
    shrunk = np.log(own["estimate"]).groupby(own["dose"]).mean().diff().iloc[1]
    assert found["estimate"] < shrunk < 0


def test_map_estimates_are_tested_as_they_are_unless_the_groups_are_unlike():
    trials = trials_of(Reversal(3, None, treated="animals", traits=QUICK_RATS, n_animals=8))
    fits = fit(trials, "ql3", formula="dose")
    usual = behaviour.lme(fits.parameters, "~ dose").anova["p.value"]
    assert fits.anova["p.value"].tolist() == pytest.approx(usual.tolist())
    fewer = trials[(trials["dose"] == "control") | (trials["session"] == 1)]
    assert "own_estimate" in fit(fewer, "ql3", formula="dose").effects.rows
    unlike = trials_of(Reversal(3, None, {"beta": 1.0}, "animals", QUICK_RATS, n_animals=8))
    assert "own_estimate" in fit(unlike, "ql3", formula="dose").effects.rows


def test_mistakes_in_what_to_test_are_named(crossover):
    few = crossover[crossover["animal"] <= "R03"]
    with pytest.raises(InputError, match="applies to every parameter"):
        _ = fit(few, formula="kappa ~ dose").anova
    with pytest.raises(InputError, match="dosage"):
        _ = fit(few, formula="dosage").anova
    with pytest.raises(InputError, match="cannot name `session`"):
        fit(few, formula="dose + factor(session)")
    with pytest.raises(InputError, match="Say what to test"):
        _ = fit(few.drop(columns="dose")).anova
    fits = fit(few)
    assert len(fits.anova) == 6 and said(fits, "A population needs at least 5 animals")
