"""Binomial and Poisson models, against stored answers of lme4 1.1-31 and against brute force."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

import behaviour
from behaviour.errors import InputError
from behaviour.statistics.model import fit_model
from behaviour.statistics.tidy import anova, coefficients, summary

RANDOM, ANIMAL = np.random.default_rng(1), np.repeat(np.arange(12), 20)
TRIAL = np.tile(np.linspace(0, 2, 20), 12)
ETA = RANDOM.normal(0, 0.8, 12)[ANIMAL] + RANDOM.normal(0.3, 0.5, 12)[ANIMAL] * TRIAL
ROWS = pd.DataFrame(
    {
        "animal": [f"R{i:02}" for i in ANIMAL],
        "row": range(240),
        "drug": np.where(ANIMAL % 2, "drug", "control"),
        "trial": TRIAL,
        "correct": RANDOM.binomial(1, expit(ETA)),
        "hits": (HITS := RANDOM.binomial(10, expit(ETA))),
        "misses": 10 - HITS,
        "minutes": (MINUTES := RANDOM.uniform(5, 15, 240)),
        "presses": RANDOM.poisson(MINUTES * np.exp(ETA) * RANDOM.gamma(4, 0.25, 240)),
    }
)
# The family, estimates, standard errors and log-likelihood.
GLMER = {
    "correct ~ drug * trial + (1 | animal)": (
        "binomial",
        [0.266122, -0.103982, 0.209634, -0.0106163],
        [0.306567, 0.306419, 0.226514, 0.22641],
        -157.2056,
    ),
    "cbind(hits, misses) ~ drug * trial + (1 + trial | animal)": (
        "binomial",
        [0.0962459, -0.0468209, 0.395452, 0.0400628],
        [0.203623, 0.203602, 0.117551, 0.117367],
        -446.3999,
    ),
    "presses ~ drug + trial + offset(log(minutes)) + (1 | animal) + (1 | row)": (
        "poisson",
        [-0.00410831, -0.0886199, 0.306712],
        [0.159467, 0.14306, 0.0687536],
        -872.4474,
    ),
}


@pytest.mark.parametrize("formula", GLMER)
def test_the_fit_is_glmers(formula):
    family, estimates, errors, log_likelihood = GLMER[formula]
    fit = fit_model(ROWS, formula, family=family, df="asymptotic")
    found = coefficients(fit).query("effect == 'fixed'")
    assert np.abs((found["estimate"] - estimates) / errors).max() < 0.01
    assert list(found["std.error"]) == pytest.approx(errors, rel=0.005)
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-3)
    z = found["statistic"].to_numpy()[1:]
    assert list(anova(fit)["p.value"]) == pytest.approx(2 * stats.norm.sf(np.abs(z)))


def test_one_count_for_each_animal_is_tested_by_each_groups_own_spread():
    rows = ROWS[ROWS["trial"] == 0]
    groups = rows["presses"].to_numpy().reshape(6, 2).T
    means = groups.mean(axis=1)
    found = behaviour.lme(rows, "presses ~ drug", family="poisson")
    assert list(found.marginal_means["estimate"]) == pytest.approx(means)
    assert list(found.marginal_means["std.error"]) == pytest.approx(stats.sem(groups, axis=1))
    assert found.contrasts["ratio"][0] == pytest.approx(means[0] / means[1])


def test_copying_every_trial_adds_no_certainty_about_slopes_that_differ_between_animals():
    def error(rows, df):
        fit = fit_model(rows, "correct ~ drug * trial + (1 | animal)", family="binomial", df=df)
        return coefficients(fit)["std.error"][3]

    copied = pd.concat([ROWS] * 16)
    assert error(copied, "robust") == pytest.approx(error(ROWS, "robust"), rel=0.1)
    assert error(copied, "asymptotic") < 0.3 * error(ROWS, "asymptotic")


def test_trials_and_their_sums_give_one_answer_however_the_outcome_is_written():
    rows = ROWS.assign(phase=np.where(TRIAL > 1, "late", "early"), wrong=1 - ROWS["correct"])
    sums = rows.groupby(["animal", "phase"], as_index=False)[["correct", "wrong"]].sum()
    rows["correct"] = np.where(rows["correct"], "TRUE", "false")
    single = behaviour.lme(rows, "correct ~ phase + (1 | animal)", family="binomial")
    summed = behaviour.lme(sums, "cbind(correct, wrong) ~ phase + (1 | animal)", family="binomial")
    assert single.anova["p.value"][0] == pytest.approx(summed.anova["p.value"][0], rel=1e-4)
    assert summed.models["formula"][0] == "cbind(correct, wrong) ~ phase + (1 | animal)"


def test_with_few_animals_the_df_are_counted_from_the_animals():
    fit = fit_model(ROWS[ANIMAL < 4], "correct ~ drug + (1 | animal)", family="binomial")
    assert (summary(fit)["df.method"], anova(fit)["den.df"][0]) == ("between-within", 2)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("hits ~ drug", {"family": "binomial"}, r"0 or 1 .* cbind\(hits, failures\)"),
        ("minutes ~ drug", {"family": "poisson"}, "minutes must hold counts"),
        ("log(presses) ~ drug", {"family": "poisson"}, "transforms its means itself"),
        ("presses ~ drug", {"family": "poisson", "df": "kenward-roger"}, "no kenward-roger df"),
        ("presses ~ drug", {"df": "asymptotic"}, "binomial and poisson only"),
        ("cbind(hits, misses) ~ drug", {}, "needs the family binomial"),
        ("presses ~ drug + offset(minutes)", {}, "needs the family poisson"),
        ("perfect ~ drug", {"family": "binomial"}, "no finite estimate"),
        ("none ~ drug", {"family": "poisson"}, "no finite estimate"),
    ],
)
def test_what_cannot_be_fitted_says_why(formula, options, message):
    rows = ROWS.assign(perfect=ROWS["correct"] | ANIMAL % 2, none=ROWS["presses"] * (ANIMAL % 2))
    with pytest.raises(InputError, match=message):
        behaviour.lme(rows, formula, **options)


def test_unequal_exposures_get_the_plain_sandwich():
    rng, group = np.random.default_rng(0), np.arange(2000) % 2
    minutes = rng.choice([10, 60], 2000)
    rows = pd.DataFrame({"n": rng.poisson(minutes * rng.gamma(3, 1, 2000)), "minutes": minutes})
    fit = fit_model(rows.assign(g=group), "n ~ g + offset(log(minutes))", family="poisson")
    peer = sm.GLM(rows["n"], sm.add_constant(group), sm.families.Poisson(), exposure=minutes)
    expected = peer.fit(cov_type="HC0").bse
    assert list(coefficients(fit)["std.error"]) == pytest.approx(list(expected), rel=0.005)
