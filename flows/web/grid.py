"""The grid of rats by days, and each rat's learning curve."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from behaviour.sessions.schedule import ANY_SESSION, missing_sessions
from flows.web.blind import BlindSession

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
class GridLine:
    animal: str
    cells: list[tuple[str, str]]
    """The status and the mark of each day."""
    rows: list[BlindSession]


@dataclass(frozen=True)
class SessionGrid:
    days: list[str]
    lines: list[GridLine]
    missing: list[tuple[str, str]]
    """Each animal and day on this page that lacks a session."""
    has_earlier: bool
    tasks: dict[str, list[str]]
    """The tasks of each day, if the study has several."""


def make_grid(
    animals: Sequence[str], rows: Sequence[BlindSession], pages_back: int = 0
) -> SessionGrid:
    rows = [row for row in rows if row.is_known]
    every_day = sorted({row.day for row in rows}, key=lambda day: (len(day), day))
    end = max(len(every_day) - pages_back * DAYS_ON_A_PAGE, 0)
    days = every_day[max(end - DAYS_ON_A_PAGE, 0) : end]
    of_animal = defaultdict(list)
    for row in rows:
        of_animal[row.animal].append(row)
    missing = _missing(animals, rows)

    def cell(animal: str, day: str) -> tuple[str, str]:
        on_day = [row for row in of_animal[animal] if row.day == day]
        tried = {row.task for row in on_day if row.status not in ("false_start", "other_program")}
        if missing.get((animal, day), set()) - tried and "" not in tried:
            return "missing", "–"
        statuses = {row.status for row in on_day}
        return next(((s, mark) for s, mark in MARKS.items() if s in statuses), ("none", ""))

    lines = [GridLine(a, [cell(a, day) for day in days], of_animal[a]) for a in animals]
    on_page = sorted((animal, day) for animal, day in missing if day in days)
    done = {(row.day, row.task) for row in rows if row.task}
    tasks = {day: sorted(task for when, task in done if when == day) for day in days}
    are_several = len({task for _, task in done}) > 1
    return SessionGrid(days, lines, on_page, end > DAYS_ON_A_PAGE, tasks if are_several else {})


def scored_by_task(rows: Sequence[BlindSession]) -> dict[str, list[BlindSession]]:
    """An animal's scored sessions of each task, with the task that it did last coming last."""
    tasks = defaultdict(list)
    for row in rows:
        if row.accuracy is not None:
            tasks[row.task].append(row)
    return dict(sorted(tasks.items(), key=lambda item: time_key(item[1][-1])))


def time_key(row: BlindSession) -> tuple[int, str, str]:
    return len(row.day), row.day, row.time


def curve_points(
    rows: Sequence[BlindSession], width: float, height: float
) -> list[tuple[float, float]]:
    """Accuracy by session of the latest task, in a box whose top is 100% and whose bottom is 0."""
    latest = next(reversed(scored_by_task(rows).values()), [])
    scores = [row.accuracy for row in latest if row.accuracy is not None]
    step = width / max(len(scores), 1)
    return [(round((n + 0.5) * step, 1), round((1 - s) * height, 1)) for n, s in enumerate(scores)]


def _missing(
    animals: Sequence[str], rows: Sequence[BlindSession]
) -> dict[tuple[str, str], set[str]]:
    """The tasks that each animal lacks on each day."""
    if not rows:
        return {}
    # By the day alone: a session's label, or a time point, could sort the rats into their groups.
    sessions = pd.DataFrame(
        [(row.animal, row.task or None, row.day, row.status) for row in rows],
        columns=["animal", "task", "occasion", "status"],
    ).assign(timepoint="any")
    gaps = missing_sessions(sessions, pd.DataFrame({"animal": animals}))
    days_of, missing = sessions.groupby("task")["occasion"].unique(), defaultdict(set)
    for animal, task, expected in gaps[["animal", "task", "expected"]].itertuples(index=False):
        for day in days_of[task] if expected == ANY_SESSION else [expected]:
            missing[animal, day].add(task)
    return dict(missing)
