"""Sessions go by date, else by number, else as their file lists them; never by the alphabet."""

import random
from datetime import datetime

import pytest

from behaviour.readers.identity import session_label
from behaviour.sessions.order import Session, order_sessions


def labelled(keys, rows, one_file=True):
    labels = [session_label(keys.split(), row.split("|")) for row in rows]
    return [Session(None, label, "x", 0 if one_file else n, n) for n, label in enumerate(labels)]


def in_files(stems):
    return [Session(None, "", stem, n, n) for n, stem in enumerate(stems)]


def places(sessions):
    ordered, is_known = order_sessions(sessions)
    return [session.record for session in ordered] if is_known else None


def shuffles(rows):
    """The rows in several orders, each with the places that put them back."""
    for seed in range(8):
        mixed = random.Random(seed).sample(rows, len(rows))
        yield mixed, [mixed.index(row) for row in rows]


@pytest.mark.parametrize("one_file", [True, False])
@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        ("day", ["-2", "-1", "0", "0.5", "2", "10"]),
        ("session", ["d2", "D 3", "d10"]),
        ("phase day", ["0|9", "0|10", "1|1", "1|2"]),
        ("phase day", ["training|1", "training|2", "reversal|3", "extinction|4"]),
        ("dose session", ["3|1", "0|2", "1.5|3"]),
        ("session", ["saline day 1", "cocaine day 2", "amphetamine day 10"]),
        ("session", ["28/02/2024", "01/03/2024", "15/03/2024"]),
    ],
)
def test_numbered_sessions_go_by_number_however_they_are_listed(keys, rows, one_file):
    for mixed, expected in shuffles(rows):
        assert places(labelled(keys, mixed, one_file)) == expected


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        ("session", ["training", "retention", "reversal"]),
        ("phase day", ["training|1", "training|2", "reversal|1", "reversal|2"]),
        ("session", ["train1", "probe", "train2"]),
        ("session", ["FR5", "PRL80", "rev1"]),
        ("session", ["baseline", "1", "2", "after"]),
        ("dose", ["3", "0", "1"]),
        ("session", ["10 mg", "0 mg", "3 mg"]),
        ("day session", ["1|morning", "1|evening", "2|morning", "2|evening"]),
        ("session", ["9f2c11ab", "1be07c44", "5aa0d3e9"]),
    ],
)
def test_named_sessions_go_as_one_file_lists_them_and_are_unknown_across_files(keys, rows):
    assert places(labelled(keys, rows)) == list(range(len(rows)))
    assert places(labelled(keys, rows, one_file=False)) is None


def test_the_days_of_a_named_phase_go_by_number():
    rows = ["training|10", "training|2", "reversal|10", "reversal|2"]
    assert places(labelled("phase day", rows)) == [1, 0, 3, 2]


@pytest.mark.parametrize(
    "stems",
    [
        ["day2", "day10 (1)", "day11"],
        ["01_training", "02_retention", "03_reversal"],
        ["R7_saline_day1", "R7_cocaine_day2"],
        ["box4_day1", "box1_day2"],
        ["week1/R7", "week2/R7", "week10/R7"],
        ["training_2024-02-28", "reversal_2024-03-01"],
        ["28-02-2024", "01-03-2024"],
        ["02-28-24", "03-01-24"],
        ["24-02-28", "24-03-01"],
    ],
)
def test_files_go_by_the_numbers_in_their_names(stems):
    for mixed, expected in shuffles(stems):
        assert places(in_files(mixed)) == expected


@pytest.mark.parametrize(
    "stems",
    [
        ["training", "reversal"],
        ["R7_monday", "R7_friday"],
        ["training5", "reversal1"],
        ["dose1", "dose3"],
        ["28feb", "1mar"],
        ["01-03-2024", "05-02-2024"],
    ],
)
def test_other_names_give_no_order(stems):
    assert places(in_files(stems)) is None


def test_two_files_of_one_number_leave_the_rest_in_order():
    ordered, is_known = order_sessions(in_files(["day4", "day1", "day4 (1)", "day2"]))
    assert ([session.record for session in ordered], is_known) == ([1, 3, 0, 2], False)


def test_a_date_beats_a_number_and_a_number_orders_one_day():
    days = [3, 2, 2]
    sessions = [
        session._replace(started=datetime(2026, 3, day))
        for session, day in zip(labelled("session", ["1", "3", "2"]), days, strict=True)
    ]
    assert places(sessions) == [2, 1, 0]


def test_an_undated_session_has_no_place_among_dated_ones():
    dated, undated = in_files(["a", "b"])
    assert places([dated._replace(started=datetime(2026, 3, 2)), undated]) is None
