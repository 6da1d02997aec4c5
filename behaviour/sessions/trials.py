"""The table of trials that stands alone: each row repeats its session's keys and factors."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel

from behaviour.errors import InputError
from behaviour.sessions.order import ORDER_COLUMNS
from behaviour.tasks.record import Task
from behaviour.tasks.registry import TASKS

SESSION_KEYS = ("session_id", "animal", "task", "timepoint", "session")
# As JSON, the settings that the protocols of a row's task gave, or why they clash. It is a column
# because pandas drops a frame's `attrs` in a merge or a concat.
SETTINGS_COLUMN = "protocol_settings"
_EVERY_TASKS_COLUMNS = (
    "trial", "source_trial", "choice", "reward", "correct", "correct_side", "block", "reversal",
    "correction", "forced", "included", "response_time", "initiation_time", "collection_time",
    "left_stimulus", "right_stimulus", "chosen_stimulus",
)  # fmt: skip


def reserved_columns() -> set[str]:
    """The names that a table of trials may have for columns of our own."""
    tasks = TASKS.values()
    of_tasks = [name for task in tasks for name in task.trial_columns]
    of_tasks += [column.name for task in tasks for column in task.own_columns]
    return {*SESSION_KEYS, *ORDER_COLUMNS, SETTINGS_COLUMN, *_EVERY_TASKS_COLUMNS, *of_tasks}


def with_session_columns(
    trials: pd.DataFrame, sessions: pd.DataFrame, after: Sequence[str] = ()
) -> pd.DataFrame:
    """The trials of `sessions`, in their order, with the keys in place of `record`.

    The columns of `sessions` that `after` names follow the trials' own.
    """
    place = pd.Index(sessions["record"]).get_indexer(trials["record"])
    rows = np.flatnonzero(place >= 0)
    rows = rows[np.argsort(place[rows], kind="stable")]
    parts = [
        sessions[list(SESSION_KEYS)].iloc[place[rows]],
        trials.drop(columns="record").iloc[rows],
        sessions[list(after)].iloc[place[rows]],
    ]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis="columns")


def factor_columns(trials: pd.DataFrame) -> list[str]:
    """The sessions' factors: the columns of labels that are not ours, and change in no session."""
    reserved = reserved_columns()
    labels = trials.select_dtypes(["str", "object", "category"]).columns
    candidates = [name for name in labels if name not in reserved]
    levels = trials.groupby("session_id")[candidates].nunique(dropna=False)
    return [name for name in candidates if (levels[name] <= 1).all()]


def settings_of(trials: pd.DataFrame, task: Task) -> BaseModel:
    """The task's settings: those of the protocols that read these trials, or else its defaults."""
    if SETTINGS_COLUMN not in trials:
        return task.settings()
    own = trials[SETTINGS_COLUMN]
    texts = (own[trials["task"] == task.name] if "task" in trials else own).dropna().unique()
    if len(texts) > 1:
        raise InputError(
            f"These trials were read with different settings ({texts[0]} and {texts[1]}). Analyse "
            "them apart, or read them in one call."
        )
    stated = json.loads(texts[0]) if len(texts) else {}
    if isinstance(stated, str):
        raise InputError(stated)
    return task.settings.model_validate(stated)
