"""The grid of rats by days, and each rat's learning curve."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from behaviour.sessions.attendance import NO_DAY, day_order
from flows.study.tables.schema import ANALYSED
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
    missing: dict[str, list[str]]
    """The animals that lack a session on each of this page's days, newest first."""
    stopped: dict[str, str]
    """The last day of each animal that has finished or stopped while the others go on."""
    not_started: list[str]
    has_earlier: bool
    tasks: dict[str, list[str]]
    """The tasks of each day, if the study has several."""


def make_grid(
    animals: Sequence[str],
    rows: Sequence[BlindSession],
    absences: pd.DataFrame,
    pages_back: int = 0,
) -> SessionGrid:
    """`rows` are in order, and `absences` is the result of `attendance.absences`."""
    rows = [row for row in rows if row.is_known]
    every_day = sorted({row.day for row in rows}, key=day_order)
    end = max(len(every_day) - pages_back * DAYS_ON_A_PAGE, 0)
    days = every_day[max(end - DAYS_ON_A_PAGE, 0) : end]
    of_animal = defaultdict(list)
    for row in rows:
        of_animal[row.animal].append(row)
    missing = {(gap.animal, gap.day) for gap in absences.itertuples() if gap.is_missing}
    has_left = {
        gap.animal for gap in absences.itertuples() if gap.day in days and not gap.is_missing
    }

    def cell(animal: str, day: str) -> tuple[str, str]:
        statuses = {row.status for row in of_animal[animal] if row.day == day}
        if (animal, day) in missing and not statuses & {"conflict", "failed"}:
            return "missing", "–"
        return next(((s, mark) for s, mark in MARKS.items() if s in statuses), ("none", ""))

    lines = [GridLine(a, [cell(a, day) for day in days], of_animal[a]) for a in animals]
    lacking = {day: [a for a in animals if (a, day) in missing] for day in reversed(days)}
    done = {(row.day, row.task) for row in rows if row.task}
    tasks = {day: sorted(task for when, task in done if when == day) for day in days}
    are_several = len({task for _, task in done}) > 1
    return SessionGrid(
        days,
        lines,
        missing={day: own for day, own in lacking.items() if own},
        stopped={a: of_animal[a][-1].day for a in animals if a in has_left},
        not_started=[animal for animal in animals if not of_animal[animal]],
        has_earlier=end > DAYS_ON_A_PAGE,
        tasks=tasks if are_several else {},
    )


def scored_by_task(rows: Sequence[BlindSession]) -> dict[str, list[BlindSession]]:
    """An animal's scored sessions of each task, with the task that it did last coming last."""
    tasks = defaultdict(list)
    for row in rows:
        if row.accuracy is not None and row.status in ANALYSED and not row.day.endswith(NO_DAY):
            tasks[row.task].append(row)
    return dict(sorted(tasks.items(), key=lambda item: item[1][-1].order))


def curve_points(
    rows: Sequence[BlindSession], width: float, height: float
) -> list[tuple[float, float]]:
    """Accuracy by session of the latest task, in a box whose top is 100% and whose bottom is 0."""
    latest = next(reversed(scored_by_task(rows).values()), [])
    scores = [row.accuracy for row in latest if row.accuracy is not None]
    step = width / max(len(scores), 1)
    return [(round((n + 0.5) * step, 1), round((1 - s) * height, 1)) for n, s in enumerate(scores)]
