"""Who is missing. In a picture of a study, each letter is a day: x for a session, 2 for two."""

import pandas as pd
import pytest

from behaviour.sessions.attendance import absences, counts_in, day_order, dead_animals, with_days


def sessions_of(picture, task="reversal"):
    rows = [
        (f"R{rat}", pd.Timestamp(2026, 3, day, 9 + turn))
        for rat, days in enumerate(picture.split())
        for day, mark in enumerate(days, 1)
        for turn in range({"x": 1, "2": 2}.get(mark, 0))
    ]
    sessions = pd.DataFrame(rows, columns=["animal", "started"])
    same = {"status": "ok", "timepoint": "all", "occasion": "", "label": "", "order_file_stem": ""}
    return with_days(sessions.assign(task=task, **same))


def missing(sessions, excused=(), dead=()):
    gaps = absences(sessions, excused, dead).query("is_missing")
    return [(gap.animal, int(gap.day[-2:])) for gap in gaps.itertuples()]


@pytest.mark.parametrize(
    ("first_rat", "days"),
    [
        ("xx.xxx", [3]),
        ("xxxxx.", [6]),
        ("xxxx..", [5, 6]),  # yesterday's gap stays
        ("xx....", []),  # it died
        ("x.x...", [2]),
        ("...xxx", []),  # it began late
    ],
)
def test_a_rat_is_missing_only_while_it_is_in_the_study(first_rat, days):
    sessions = sessions_of(f"{first_rat} xxxxxx xxxxxx xxxxxx")
    assert missing(sessions) == [("R0", day) for day in days]
    assert missing(sessions, excused=["R0"]) == []


def test_a_death_in_the_animals_table_ends_a_rats_gaps_at_once():
    animals = pd.DataFrame({"animal": ["R0", "R1", "R2"], "died": ["2026-03-05", "No", None]})
    sessions = sessions_of("x.xx. xxxx. xxxxx xxxxx xxxxx")
    assert missing(sessions, dead=dead_animals(animals)) == [("R0", 2), ("R1", 5)]


def test_a_rat_that_has_done_as_many_days_as_any_has_finished():
    assert missing(sessions_of("xxxx.. ..xxxx ..xxxx ..xxxx")) == []


def test_one_of_a_days_two_sessions_can_be_missing():
    assert missing(sessions_of("2x2 222 222")) == [("R0", 2)]


def test_each_task_has_its_own_animals_and_days():
    both = pd.concat([sessions_of("xxx xxx xxx"), sessions_of("... x.x xxx xxx", "reward")])
    assert missing(both.reset_index(drop=True)) == [("R1", 2)]


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("phase-0_day--1", "phase 0, day -1"),
        ("day-1", "day 1"),
        ("sessionnr-12_dose-3", "session 12"),
        ("R01_Day04_cocaine_10mgkg", "day 4"),
        ("session-0.5", ""),
        ("session-10mgkg", ""),
        ("Monday3", ""),
    ],
)
def test_only_counts_are_taken_from_a_label(text, counts):
    assert counts_in(text) == counts


def test_days_go_by_their_numbers():
    days = ["2026-03-09", "2026-03-10", "day -1", "day 2", "day 10"]
    assert sorted(set(days), key=day_order) == days
