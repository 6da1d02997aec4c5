"""Numbers in an animal's series of sessions."""

import pandas as pd
import pytest

from behaviour.sessions.schedule import with_numbers


@pytest.mark.parametrize(
    ("days", "statuses", "numbers"),
    [
        ("abc", "ok excluded ok", [1, 2, 3]),
        ("aab", "false_start ok ok", [1, 2, 0]),
        ("aab", "excluded ok ok", [1, 2, 0]),
        ("aab", "conflict conflict ok", [1, 1, 2]),
        ("abc", "failed other_program ok", [1, 2, 0]),
    ],
)
def test_a_day_on_the_task_takes_one_number(days, statuses, numbers):
    sessions = pd.DataFrame({"occasion": [*days], "status": statuses.split()})
    sessions = sessions.assign(animal="R1", task="reversal", timepoint="all", allowed=1)
    assert list(with_numbers(sessions)["session"].fillna(0)) == numbers
