import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.tasks.reward.measures import log_b, log_d, measures, session_measures
from behaviour.tasks.reward.settings import RewardSettings

SESSION = "RR+ RR+ RR RL LL+ LL LR LR L-"


def test_a_session_worked_by_hand(written):
    trials = written(SESSION).assign(response_time=[1, 2, 3, 4, 5, 6, 7, 8, 99])
    found = session_measures(trials).iloc[0]
    expected = {
        "log_b": math.log10(3.5 * 2.5 / (1.5 * 2.5)) / 2,
        "log_d": math.log10(3.5 * 2.5 / (1.5 * 2.5)) / 2,
        "proportion_correct": 5 / 8,
        "proportion_correct_rich": 3 / 4,
        "proportion_correct_lean": 1 / 2,
        "omissions": 1,
        "reward_ratio": 2,
        "reward_rate": 3 / 8,
        "response_time": 4.5,
        "response_time_lean": 6.5,
        "response_time_incorrect": 7,
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)


@given(st.lists(st.integers(1, 99), min_size=4, max_size=4))
def test_swapping_the_stimuli_negates_the_bias_and_keeps_the_discriminability(cells):
    counts = np.reshape(cells, (2, 2))
    assert log_b(counts[::-1, ::-1]) == pytest.approx(-log_b(counts))
    assert log_d(counts[::-1, ::-1]) == pytest.approx(log_d(counts))


def test_unmarked_blocks_restart_in_each_session_and_marked_ones_are_kept(written):
    trials = written("RR LL " * 12, "RR LL " * 6, "RR LL " * 6)
    trials["block"] = [None] * 36 + [1] * 4 + [2] * 8
    table = measures(trials, RewardSettings(block_trials=10)).query("measure == 'trials'")
    assert table.fillna({"block": 0})[["session_id", "block", "value"]].to_numpy().tolist() == [
        *(["s1", 0, 24], ["s1", 1, 10], ["s1", 2, 10], ["s1", 3, 4]),
        *(["s2", 0, 12], ["s2", 1, 10], ["s2", 2, 2]),
        *(["s3", 0, 12], ["s3", 1, 4], ["s3", 2, 8]),
    ]


def test_correction_trials_do_not_count(written):
    repeated = written("RL RR LL").assign(correction=[0, 1, 0])
    both = [session_measures(each).iloc[0] for each in (repeated, written("RL LL"))]
    assert both[0]["log_b"] == both[1]["log_b"]


def test_what_cannot_be_measured_has_no_row(written):
    table = measures(written("RR+ RL L-", "R- L-"))
    assert not table["measure"].isin(["log_b", "log_d", "policy_complexity", "inefficiency"]).any()
    assert set(table["session_id"]) == {"s1", "s2"}
    assert measures(written("RR").iloc[:0]).empty


def test_a_perfect_animal_is_inefficient_only_by_its_luck(written):
    trials = written("RR+ " * 25 + "RR " * 25 + "LL+ " * 10 + "LL " * 40)
    found = session_measures(trials).iloc[0]
    assert found["expected_inefficiency"] == pytest.approx(0, abs=1e-9)
    assert found["inefficiency"] == pytest.approx(0.4 - 0.35, abs=1e-3)
    richer = session_measures(trials, RewardSettings(rich_probability=0.8)).iloc[0]
    assert richer["frontier_reward"] == pytest.approx(0.5, abs=1e-3)


def test_an_unknown_label_is_named(written):
    with pytest.raises(InputError, match="stimulus is rich or lean, but one is 'long'"):
        measures(written("RR").assign(stimulus="long"))
