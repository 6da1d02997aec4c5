"""The conventional measures of sessions, for every task."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.sessions.factors import renamed_factor
from behaviour.sessions.inclusion import without_marked_trials
from behaviour.sessions.trials import SESSION_KEYS, factor_columns, settings_of
from behaviour.tasks.record import DEFAULT_TASK
from behaviour.tasks.registry import by_task


def measures(
    trials: pd.DataFrame,
    *,
    up_to_reversal: int | None = None,
    every_trial: bool = False,
    on_note: Callable[[str], None] | None = None,
) -> pd.DataFrame:
    """The conventional measures of each session and block, as the `measures` command prints them.

    Parameters
    ----------
    trials
        A row per trial, such as `read_sessions(...).trials` or a study's `trials` table. With no
        `task` column, the task is reversal learning.
    up_to_reversal
        Use each session only as far as this reversal.
    every_trial
        Also use the trials that are not `included`, and those outside a task's limits.
    on_note
        Takes each sentence on a quality flag, or on trials that were left out. By default they
        are raised as one warning.

    Returns
    -------
    DataFrame
        A row per measure: the session's keys, `block` (missing for the whole session), `measure`,
        `value` and the session's factors. Times are in seconds.

    Examples
    --------
    >>> found = behaviour.read_sessions("exports/", protocol="ours.toml")  # doctest: +SKIP
    >>> behaviour.measures(found.trials).query("measure == 'win_stay'")  # doctest: +SKIP
    """
    trials = _checked(trials)
    tasks = [task for task, _ in by_task(trials)]
    if up_to_reversal is not None and not any(task.truncate for task in tasks):
        raise InputError("These sessions have no reversals. Leave out --up-to-reversal.")
    if up_to_reversal is not None and up_to_reversal < 1:
        raise InputError(f"--up-to-reversal must be 1 or more, not {up_to_reversal}.")
    used = trials if every_trial else without_marked_trials(trials)
    notes, tables = [], []
    if len(used) < len(trials):
        notes.append(f"Left out {len(trials) - len(used):,} trials that are not `included`.")
    for task, own in by_task(used):
        settings = settings_of(trials, task)
        flags = task.quality_flags(own, settings)
        notes += [f"Flagged {row.session_id}: {row.reason}." for row in flags.itertuples()]
        if task.usable and not every_trial and not (usable := task.usable(own, settings)).all():
            notes.append(
                f"Left out {(~usable).sum()} trials outside the {task.name} task's limits."
            )
            own = own[usable]
        if task.truncate and up_to_reversal is not None:
            own = task.truncate(own, up_to_reversal)
        tables.append(task.measures(own, settings))
    if not tables:
        raise InputError("No trial is `included`, so there is nothing to measure.")
    if on_note:
        for note in notes:
            on_note(note)
    elif notes:
        warnings.warn("\n".join(notes), stacklevel=2)
    return _with_sessions(pd.concat(tables, ignore_index=True), trials)


def _checked(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials with a `task`, each session's together and in order."""
    needed = ("session_id", "trial", "choice", "reward")
    if lacking := [name for name in needed if name not in getattr(trials, "columns", ())]:
        raise InputError(
            f"The trials lack the columns {', '.join(lacking)}. `behaviour.read_sessions` gives "
            "them, as its `.trials`."
        )
    if "task" not in trials:
        trials = trials.assign(task=DEFAULT_TASK)
    repeated = trials.duplicated(["session_id", "trial"])
    if repeated.any():
        session, trial = trials.loc[repeated, ["session_id", "trial"]].iloc[0]
        raise InputError(
            f"The session {session!r} has trial {trial} twice. Give each session an ID of its own."
        )
    order = np.lexsort((trials["trial"], pd.factorize(trials["session_id"])[0]))
    return trials.iloc[order].reset_index(drop=True)


def _with_sessions(table: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """Each row repeats its session's keys and factors, so that it needs no join."""
    keys, factors = [key for key in SESSION_KEYS if key in trials], factor_columns(trials)
    names = {name: renamed_factor(name, [*table, *factors]) for name in factors if name in table}
    sessions = trials[keys + factors].drop_duplicates("session_id").rename(columns=names)
    joined = table.merge(sessions, on="session_id", how="left")
    return joined[[*keys, *joined.columns.drop(keys)]]
