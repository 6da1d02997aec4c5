"""Two human sessions from J. de Leeuw's prt-test-my-brain, whose answers were worked out apart."""

import pytest

from behaviour.readers.file import read_file
from behaviour.tasks.reward.measures import session_measures
from behaviour.tasks.reward.quality import flags, usable
from behaviour.tasks.reward.settings import RewardSettings

PEOPLE = RewardSettings(subjects="people")


def read(shared, ending):
    (path,) = (shared / "data/behaviour/prt-human").glob(f"*{ending}")
    return read_file(path).trials.assign(session_id=ending)


def test_the_participant_gives_the_known_answers_and_no_flag(shared):
    trials = read(shared, "-35.txt")
    names = ["choices", "rewards_rich", "rewards_lean", "log_b", "log_d", "policy_complexity"]
    found = session_measures(trials)[names].iloc[0].tolist()
    assert found == pytest.approx([299, 90, 21, 0.082681, 0.961859, 0.542657], abs=5e-7)
    assert flags(trials, PEOPLE).empty


def test_the_session_at_chance_gives_the_known_answers_and_is_flagged(shared):
    trials = read(shared, "-4.txt")
    found = session_measures(trials)[["log_b", "log_d"]].iloc[0].tolist()
    assert found == pytest.approx([-0.512510, 0.015997], abs=5e-7)
    raised = flags(trials, PEOPLE)["flag"].tolist()
    assert raised == ["low_accuracy", "outlying_times", "low_reward_ratio"]
    assert "low_accuracy" in flags(trials)["flag"].tolist()
    assert usable(trials, PEOPLE).all()
    assert (~usable(trials, RewardSettings(subjects="people", drop_outliers=True))).sum() == 98
