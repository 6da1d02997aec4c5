"""The tasks that the program knows. To add one, write its record and list it in TASKS."""

from collections.abc import Iterator

import pandas as pd

from behaviour.errors import InputError
from behaviour.models.catalogue import get_model
from behaviour.models.model import Model
from behaviour.tasks.record import Task
from behaviour.tasks.reversal.task import REVERSAL
from behaviour.tasks.reward.task import REWARD
from behaviour.tasks.value.task import CHOICE_VALUE, PAVLOVIAN

TASKS: dict[str, Task] = {task.name: task for task in (REVERSAL, REWARD, PAVLOVIAN, CHOICE_VALUE)}

# A task's functions may count on these columns, even where they are empty.
_ALWAYS = ("timepoint", "choice", "reward", "correct", "correct_side", "block", "response_time")


def get_task(name: str) -> Task:
    """The record of the task with this name, such as "reversal" or "reward"."""
    if name not in TASKS:
        raise InputError(f"There is no task {name!r}. Choose from: {', '.join(TASKS)}.")
    return TASKS[name]


def by_task(trials: pd.DataFrame) -> Iterator[tuple[Task, pd.DataFrame]]:
    """Each task's rows of a table of trials, without the columns that only other tasks fill."""
    for name, rows in trials.groupby("task"):
        task = get_task(str(name))
        kept = [*_ALWAYS, *(column.name for column in task.own_columns if column.required)]
        if task.has_reversals:
            kept.append("reversal")
        yield task, rows.loc[:, rows.notna().any().to_numpy() | rows.columns.isin(kept)]


def task_of_model(model: str | Model) -> Task:
    """The task that a model, or the model of this name, is for."""
    own = tuple(each for task in TASKS.values() for each in task.models.own)
    model = get_model(model, also=own)
    for task in TASKS.values():
        if task.layout == model.layout:
            return task
    raise InputError(f"No task has the `layout` of {model.name}. Use that of one of its models.")
