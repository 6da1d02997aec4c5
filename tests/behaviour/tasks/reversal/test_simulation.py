import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.fitting.choices import from_trials
from behaviour.models.catalogue import get_model
from behaviour.tasks.reversal.measures import reversal_curve
from behaviour.tasks.reversal.rule import ReversalRule, find_rule
from behaviour.tasks.reversal.simulation import ReversalSchedule, simulate_like, simulate_sessions
from tests.behaviour.reference import reversal_models as plain

RAT = {"alpha": 0.5, "beta": 0.25, "kappa": 0.4}


def simulate(n_sessions=3, seed=0, **schedule):
    trials = simulate_sessions(
        "ql3", RAT, n_sessions=n_sessions, seed=seed, schedule=ReversalSchedule(**schedule)
    )
    return trials.assign(session_id=trials["session"].astype(str))


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("ql3+bias+carry", RAT | {"side_bias": -0.6, "carry_over": 0.7}),
        ("ql-forgetting", {"alpha": 0.4, "reward_sensitivity": 3, "aversion_sensitivity": 1}),
        ("bl-memory", {"hazard": 0.2, "memory": 3, "beta": 0.5, "kappa": -0.3}),
        ("no-learning", {"kappa": 0.7, "side_bias": 0.4}),
    ],
)
def test_choices_come_with_the_probabilities_of_the_equations(name, point):
    trials = simulate_sessions(
        name, point, n_sessions=400, seed=1, schedule=ReversalSchedule(n_trials=30)
    )
    against = np.fromiter(
        plain.against_choices(point, plain.as_sessions(from_trials(trials))), float
    )
    left = (trials["choice"] == "left").to_numpy()
    p_left = 1 / (1 + np.exp(np.where(left, against, -against)))
    for rows in (*np.array_split(p_left.argsort(), 5), np.flatnonzero(trials["trial"] == 1)):
        error = np.sqrt((p_left * (1 - p_left))[rows].sum())
        assert abs((left - p_left)[rows].sum()) < 3.5 * error


@given(st.integers(1, 10), st.integers(0, 3), st.integers(0, 1000))
def test_the_sides_swap_exactly_when_the_rule_is_met(correct, slack, seed):
    rule = ReversalRule(correct, correct + slack)
    trials = simulate(1, seed, rule=rule)
    places = rule.reached(trials["correct"] == 1)
    assert np.flatnonzero(trials["reversal"]).tolist() == places
    swaps = np.flatnonzero(np.diff(trials["correct_side"] == "left"))
    assert swaps.tolist() == [place for place in places if place < 199]
    assert trials["block"].max() == len(swaps) + 1


def test_rewards_follow_the_schedule():
    assert simulate(50).groupby("correct")["reward"].mean().tolist() == pytest.approx(
        [0.2, 0.8], abs=0.02
    )
    certain = simulate(reward_probabilities=(1, 0))
    assert certain["reward"].equals(certain["correct"])


def test_a_session_can_end_at_a_reversal():
    last = simulate(10, n_trials=2000, stop_at_reversal=4).groupby("session").last()
    assert (last[["block", "reversal"]] == [4, 1]).all(axis=None)


def test_reversals_between_days():
    sides = simulate(6, rule=None, sessions_per_reversal=2).groupby("session")["correct_side"]
    assert (sides.nunique() == 1).all()
    assert pd.factorize(sides.first())[0].tolist() == [0, 0, 1, 1, 0, 0]


def test_a_seed_fixes_the_result():
    assert simulate(seed=1).equals(simulate(seed=1))
    assert not simulate(seed=1).equals(simulate(seed=2))


def test_real_sessions_are_played_again_with_their_own_sides_and_pay():
    real = simulate(2, rule=None, reward_probabilities=(1, 0), n_trials=50)
    real.loc[3, "choice"] = None
    played = simulate_like(get_model("ql3"), RAT, real, rule=None, seed=0, repeats=2)
    assert played.groupby("session").size().tolist() == [49, 50, 49, 50]
    assert played["correct_side"].tolist() == real["correct_side"].drop(3).tolist() * 2
    assert played["reward"].equals(played["correct"])
    assert (
        simulate_like(get_model("ql3"), RAT, real.assign(correct_side=None), rule=None, seed=0)
        is None
    )


@pytest.mark.parametrize(
    "rule", [ReversalRule(8, 8), ReversalRule(7, 8), ReversalRule(9, 10), None]
)
def test_the_rule_is_found_from_the_trials(rule):
    assert find_rule(simulate(rule=rule)) == rule


def test_fixed_blocks_are_not_taken_for_a_rule():
    trials = simulate()
    assert (
        find_rule(trials.assign(correct_side=np.where(trials["trial"] // 25 % 2, "left", "right")))
        is None
    )


def test_the_curve_by_hand():
    def curve(sessions, runs):
        words = {"L": "left", "R": "right"}
        columns = {"correct_side": "LLRRRL", "choice": "LLLRRR"}
        trials = pd.DataFrame({k: [words[c] for c in v] for k, v in columns.items()})
        return reversal_curve(trials.assign(session_id=sessions), runs).set_index("offset")

    within = curve([1] * 6, [0] * 6)
    assert within["n"].to_dict() == {-3: 1, -2: 2, -1: 2, 0: 2, 1: 1, 2: 1}
    assert within["value"].to_dict() == {-3: 1, -2: 0, -1: 0, 0: 0, 1: 1, 2: 1}
    assert curve([1, 1, 2, 2, 2, 3], [0] * 6).equals(within)
    assert curve([1, 1, 2, 2, 2, 3], [0, 0, 1, 1, 1, 2]).empty


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: simulate(reward_probabilities=(80, 20)), "between 0 and 1"),
        (lambda: simulate(n_trials=0), "at least 1"),
        (lambda: simulate(10**9), "at most 5,000,000"),
        (lambda: simulate_sessions("ql4", RAT, n_sessions=1, seed=0), "no free parameter 'alpha'"),
        (
            lambda: simulate_sessions("ql3+bias", RAT, n_sessions=1, seed=0),
            "needs a value for side_bias",
        ),
    ],
)
def test_bad_requests_are_explained(work, message):
    with pytest.raises(InputError, match=message):
        work()
