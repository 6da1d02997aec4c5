import pandas as pd

from flows.web.blind import BlindSession
from flows.web.grid import curve_points, make_grid


def session(animal, task, day, accuracy=0.5):
    return BlindSession(animal, task, f"2026-03-0{day}", "ok", accuracy)


def test_a_rat_that_did_one_of_the_days_two_tasks_is_missing_and_others_are_not():
    rows = [
        session(a, task, day) for a in "ABC" for day in (1, 2) for task in ("reversal", "reward")
    ]
    absences = pd.DataFrame({"animal": [*"CD"], "day": "2026-03-02", "is_missing": [True, False]})
    grid = make_grid(list("ABCDE"), [*rows[:-1], session("D", "reward", 1)], absences)
    assert grid.missing == {"2026-03-02": ["C"]}
    assert (grid.stopped, grid.not_started) == ({"D": "2026-03-01"}, ["E"])
    assert grid.tasks["2026-03-02"] == ["reversal", "reward"]
    assert [status for status, _ in grid.lines[2].cells] == ["ok", "missing"]


def test_a_curve_never_runs_two_tasks_together():
    rows = [session("A", "reversal", 3, 1.0), session("A", "reward", 1), session("A", "reward", 2)]
    assert curve_points(rows, 10, 10) == [(5.0, 0.0)]
