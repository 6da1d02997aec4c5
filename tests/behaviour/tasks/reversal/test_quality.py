import numpy as np
import pandas as pd
import pytest

from behaviour.tasks.reversal.quality import QualityLimits, flags


def session(**changes):
    """Sixty trials and one reversal; three choices in four are correct, and those pay."""
    correct = np.tile([1, 1, 1, 0], 15)
    left_is_better = np.arange(60) < 30
    columns = {
        "session_id": "a",
        "choice": np.where(left_is_better == (correct == 1), "left", "right"),
        "reward": correct,
        "correct": correct,
        "block": 2 - left_is_better,
        "response_time": 1.0,
    }
    return pd.DataFrame(columns).assign(**changes)


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        (session(), {}),
        (session()[22:38], {"few_trials": "16 choices"}),
        (
            session(choice=lambda t: t["choice"].mask(t.index % 3 == 0)),
            {"many_omissions": "20 of 60"},
        ),
        (session(choice="right"), {"side_bias": "100% of choices went to the right"}),
        (session(block=1), {"no_reversal": "0 reversals"}),
        (session(reward=0), {"no_rewards": "none of 60"}),
        (
            session(reward=lambda t: 1 - t["correct"]),
            {"rewards_inverted": "0% of correct but 100%"},
        ),
        (session(response_time=850.0), {"slow_responses": "850 s"}),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_each_flag_with_its_reason(trials, expected):
    found = flags(trials)
    assert found["flag"].tolist() == list(expected)
    assert all(
        part in reason for part, reason in zip(expected.values(), found["reason"], strict=True)
    )


def test_staying_on_the_better_side_all_day_is_no_fault_when_reversals_fall_between_days():
    assert flags(session(choice="left", correct=1, block=1, reversal=pd.NA)).empty


def test_limits_are_settings():
    assert flags(session(), QualityLimits(min_reversals=2))["flag"].tolist() == ["no_reversal"]
