"""The grid of rats by days, and each rat's learning curve."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from flows.stages.sessions.schedule import missing_sessions
from flows.web.blind import Row

DAYS_ON_A_PAGE = 14
# What a cell shows when its day has several sessions: the first of these that any has.
MARKS = {
    "conflict": "?",
    "failed": "?",
    "flagged": "!",
    "ok": "✓",
    "excluded": "×",
    "false_start": "×",
    "other_program": "○",
}


@dataclass(frozen=True)
class Line:
    animal: str
    cells: list[tuple[str, str]]
    """The status and the mark of each day."""
    rows: list[Row]


@dataclass(frozen=True)
class Grid:
    days: list[str]
    lines: list[Line]
    missing: list[tuple[str, str]]
    """Each animal and day on this page that lacks a session."""
    has_earlier: bool


def make_grid(animals: Sequence[str], rows: Sequence[Row], pages_back: int = 0) -> Grid:
    rows = [row for row in rows if row.is_known]
    every_day = sorted({row.day for row in rows}, key=lambda day: (len(day), day))
    end = max(len(every_day) - pages_back * DAYS_ON_A_PAGE, 0)
    days = every_day[max(end - DAYS_ON_A_PAGE, 0) : end]
    of_animal = defaultdict(list)
    for row in rows:
        of_animal[row.animal].append(row)
    missing = _missing(animals, rows, every_day)

    def cell(animal: str, day: str) -> tuple[str, str]:
        statuses = {row.status for row in of_animal[animal] if row.day == day}
        if (animal, day) in missing and statuses <= {"false_start", "other_program"}:
            return "missing", "–"
        return next(((s, mark) for s, mark in MARKS.items() if s in statuses), ("none", ""))

    lines = [Line(a, [cell(a, day) for day in days], of_animal[a]) for a in animals]
    on_page = sorted((animal, day) for animal, day in missing if day in days)
    return Grid(days, lines, on_page, end > DAYS_ON_A_PAGE)


def curve_points(rows: Sequence[Row], width: float, height: float) -> list[tuple[float, float]]:
    """Accuracy by session, in a box whose top is 100% correct and whose bottom is none."""
    scores = [row.accuracy for row in rows if row.accuracy is not None]
    step = width / max(len(scores), 1)
    return [(round((n + 0.5) * step, 1), round((1 - s) * height, 1)) for n, s in enumerate(scores)]


def _missing(
    animals: Sequence[str], rows: Sequence[Row], days: Sequence[str]
) -> set[tuple[str, str]]:
    if not rows:
        return set()
    # By the day alone: a slot's label, or a time point, could sort the rats into their groups.
    sessions = pd.DataFrame(
        [(row.animal, row.day, row.status) for row in rows], columns=["animal", "slot", "status"]
    ).assign(task="any", timepoint="any")
    sessions["status"] = sessions["status"].replace("flagged", "ok")
    gaps = missing_sessions(sessions, pd.DataFrame({"animal": animals}))
    return {
        (animal, day)
        for animal, expected in zip(gaps["animal"], gaps["expected"], strict=True)
        for day in (days if expected == "any session" else [expected])
    }
