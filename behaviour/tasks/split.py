"""One table of several tasks' trials, as a table for each task."""

from collections.abc import Iterator

import pandas as pd

from behaviour.tasks.record import Task, get_task

_ALWAYS = ("choice", "reward", "correct", "correct_side", "block", "response_time")


def by_task(trials: pd.DataFrame) -> Iterator[tuple[Task, pd.DataFrame]]:
    """Each task's rows, without the columns that only other tasks fill."""
    for name, rows in trials.groupby("task"):
        task = get_task(str(name))
        kept = [*_ALWAYS, "timepoint", *["reversal"] * task.has_reversals]
        kept += [column.name for column in task.own_columns if column.required]
        yield task, rows.loc[:, rows.notna().any().to_numpy() | rows.columns.isin(kept)]
