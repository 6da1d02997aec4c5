from flows.web.blind import BlindSession
from flows.web.grid import curve_points, make_grid


def session(animal, task, day, accuracy=0.5):
    return BlindSession(
        "", animal, True, task, f"2026-03-0{day}", "", 100, accuracy, "ok", "ok", ""
    )


def test_a_rat_that_did_one_of_the_days_two_tasks_is_missing():
    rows = [
        session(a, task, day) for a in "ABC" for task in ("reversal", "reward") for day in (1, 2)
    ]
    grid = make_grid(list("ABC"), rows[:-1])
    assert grid.missing == [("C", "2026-03-02")]
    assert grid.tasks["2026-03-02"] == ["reversal", "reward"]
    assert [status for status, _ in grid.lines[2].cells] == ["ok", "missing"]


def test_a_curve_never_runs_two_tasks_together():
    rows = [session("A", "reversal", 3, 1.0), session("A", "reward", 1), session("A", "reward", 2)]
    assert curve_points(rows, 10, 10) == [(5.0, 0.0)]
