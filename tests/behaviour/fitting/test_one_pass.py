"""One pass through an animal's trials, with parameters that switch by condition."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.histories import History, after_gaps, order_notes, with_run_ins
from behaviour.fitting.kernels.posterior import log_likelihoods
from behaviour.fitting.kernels.switching import bind_switching, evaluate
from behaviour.fitting.map import to_natural, weak_prior
from behaviour.fitting.one_pass import joint_mode, weak_joint_prior
from behaviour.fitting.prediction import history_values
from behaviour.models.catalogue import get_model
from tests.behaviour.reference.cohort_studies import QUICK_RATS, Reversal

MAIN = get_model("ql4+bias+carry")


def plain_log_likelihoods(trials, x):
    """Of each trial. A row of `x` is a condition's parameters, in the model's order."""
    q, found, day = [0.0, 0.0], [], None
    for c, choice, reward, session in zip(
        *(trials[name].tolist() for name in ("treated", "choice", "reward", "session")), strict=True
    ):
        after_reward, after_none, carry = expit(x[c, :3])
        if session != day:
            q, previous, day = [carry * each for each in q], 0, session
        left = (q[0] - q[1]) / math.exp(x[c, 3]) + x[c, 4] * previous + x[c, 5]
        previous = 1 - 2 * choice
        found.append(-math.log1p(math.exp(-previous * left)))
        q[choice] += (after_reward if reward else after_none) * (reward - q[choice])
    return np.array(found)


def rat(treated):
    (study,) = Reversal(4, None, {}, treated, QUICK_RATS, n_animals=1).draw(
        np.random.default_rng(0), 1
    )
    trials = study[0]
    choices = from_arrays(trials["choice"], trials["reward"], trials["session"])
    return trials, History(choices, trials["treated"].astype(np.int64))


def at(model, history, x):
    learner = bind_switching(model, history.choices, history.condition)
    heights, gradients, _ = evaluate(learner, np.array([x]), np.empty(0))
    return heights[0], gradients[0]


@pytest.mark.parametrize("treated", ["days", "trials"])
def test_each_trial_is_chosen_and_learned_from_with_its_own_conditions_parameters(treated):
    (trials, history), x = rat(treated), np.random.default_rng(1).normal(size=(2, 6))
    expected = plain_log_likelihoods(trials, x)
    assert at(MAIN, history, x)[0] == pytest.approx(np.bincount(history.condition, expected))
    estimates = [dict(zip(MAIN.names, each, strict=True)) for each in to_natural(MAIN, x)]
    p_left = history_values(MAIN, history, estimates)["p_left"].to_numpy()
    assert np.log(np.where(trials["choice"], 1 - p_left, p_left)) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["ql4+bias+carry", "rlddm", "compression-scaled", "prt-belief"])
def test_any_model_has_true_gradients_and_is_itself_when_the_conditions_agree(name):
    model, random = get_model(name), np.random.default_rng(2)
    choice, reward, stimulus = random.integers(2, size=(3, 90))
    fields = {"stimulus": stimulus, "response_time": random.uniform(0.6, 3, 90)}
    choices = from_arrays(choice, reward, np.arange(90) // 30, x=np.arange(90) // 30, **fields)
    history = History(choices, random.integers(3, size=90))
    same = np.tile(weak_prior(model).mean + 0.1, (3, 1))
    learner = bind_switching(model, choices, history.condition).learner
    usual = log_likelihoods(learner, to_natural(model, same[:1]))[0]
    assert at(model, history, same)[0].sum() == pytest.approx(usual)

    x = same + 0.2 * random.normal(size=same.shape)
    steps = 1e-5 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [
        (at(model, history, x + d)[0] - at(model, history, x - d)[0]).sum() / 2e-5 for d in steps
    ]
    assert at(model, history, x)[1] == pytest.approx(slopes, rel=1e-3, abs=1e-3)


def test_the_joint_mode_is_the_peak_of_the_plain_posterior():
    (trials, history), prior = rat("days"), weak_joint_prior(MAIN, 2)
    mode = joint_mode(MAIN, history, prior)

    def cost(x):
        offset = x - prior.mean
        return (
            offset @ prior.precision @ offset / 2
            - plain_log_likelihoods(trials, x.reshape(2, 6)).sum()
        )

    assert cost(mode.x.ravel()) == pytest.approx(-mode.log_posterior)
    assert minimize(cost, mode.x.ravel(), options={"maxiter": 3}).fun > -mode.log_posterior - 1e-4
    # The mean of the two conditions has the usual prior.
    mean = np.hstack([np.eye(6), np.eye(6)]) / 2
    variance = mean @ np.linalg.inv(prior.precision) @ mean.T
    assert variance == pytest.approx(np.linalg.inv(weak_prior(MAIN).precision))


def sessions_of(days_by_animal, **columns):
    rows = [
        {"session_id": f"{animal}{day}", "animal": animal, "session": number, "day": day}
        for animal, days in days_by_animal.items()
        for number, day in enumerate(days, 1)
    ]
    return pd.DataFrame(rows).assign(task="reversal", timepoint=None, **columns)


def test_a_gap_is_an_excluded_session_or_a_day_that_the_others_were_run():
    table = sessions_of({"a": [1, 2, 3, 6], "b": [1, 3, 6], "c": [1, 2, 3, 6], "late": [3, 6]})
    assert after_gaps(table) == set()
    table["started"] = pd.Timestamp("2026-03-01 10:00") + pd.to_timedelta(table["day"], unit="D")
    assert after_gaps(table) == {"b3"}  # and not the weekend, when nobody was run
    assert after_gaps(table[~table["session_id"].isin(["a3", "c1"])]) == {"b3", "a6", "c2"}


def test_a_run_in_lasts_until_each_option_has_been_taken_forty_times():
    days = [[0] * 50, [0] * 45 + [1] * 30, [1] * 10 + [0] * 20, [0] * 5]
    sessions = [from_arrays(each, np.ones(len(each))) for each in days]
    scored = [each["sign"] != 0 for each in with_run_ins(sessions, [False, True, False, False])]
    assert [each.sum() for each in scored] == [50, 1, 20, 5]
    assert scored[1][-1] and scored[2][10:].all()


@pytest.mark.parametrize(
    ("orders", "said"),
    [
        (["abab"] * 4, "in every animal, b comes later than a"),
        (["abab"] * 5 + ["baba"], "in most animals, b comes later than a"),
        (["abba"] * 4, "every animal has the same one on each day"),
        (["abab", "baba"] * 2, None),
        (["abc", "bca", "cab"], None),
        (["aaaa", "bbbb"] * 2, None),
    ],
)
def test_a_dose_that_follows_the_order_of_days_is_pointed_out(orders, said):
    days = {str(i): range(len(order)) for i, order in enumerate(orders)}
    notes = order_notes(sessions_of(days, dose=list("".join(orders))), ["dose"])
    assert [said in note for note in notes] == ([True] if said else [])
