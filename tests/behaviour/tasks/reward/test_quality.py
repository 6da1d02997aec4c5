import pytest
from pydantic import ValidationError

from behaviour.tasks.reward.quality import flags
from behaviour.tasks.reward.settings import RewardSettings

PEOPLE = RewardSettings(subjects="people")


def session(rich_paid=27, rich=45, lean_paid=8, lean=40):
    correct = "RR+ " * rich_paid + "RR " * (rich - rich_paid)
    correct += "LL+ " * lean_paid + "LL " * (lean - lean_paid)
    return correct + "RL " * (50 - rich) + "LR " * (50 - lean)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (session(), []),
        ("RR+ LL " * 6, ["few_trials"]),
        (session() + "R- " * 30, ["many_omissions"]),
        (session(18, 30, 5, 27), ["low_accuracy"]),
        (session(19, 45, 13, 40), ["low_reward_ratio"]),
        (session() + "RL+", ["errors_rewarded"]),
        (session(0, 45, 0, 40), ["unexpected_rewards"]),
        (session(9, 45, 24, 40), ["low_reward_ratio", "unexpected_rewards"]),
        ("R- L-", ["few_trials", "many_omissions"]),
    ],
)
def test_each_fault_raises_its_own_flag(written, text, expected):
    found = flags(written(session(), text))
    assert found["flag"].tolist() == expected
    assert set(found["session_id"]) <= {"s2"}


def test_four_seconds_is_slow_for_a_person_and_not_for_a_rat(written):
    trials = written(session()).assign(response_time=4.0)
    assert flags(trials).empty
    assert flags(trials, PEOPLE)["reason"].tolist() == [
        "100 of 100 responses took under 0.15 s or over 2.5 s"
    ]


def test_rewards_that_were_owed_are_expected_of_people_only(written):
    trials = written(session(30, 31, 10, 45))
    assert flags(trials, PEOPLE).empty
    assert flags(trials)["flag"].tolist() == ["unexpected_rewards"]


def test_the_lean_stimulus_cannot_pay_more():
    with pytest.raises(ValidationError, match="lean_probability cannot be above"):
        RewardSettings(rich_probability=0.2, lean_probability=0.6)
