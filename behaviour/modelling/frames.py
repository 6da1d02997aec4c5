"""A data frame of trials, as a notebook or a command has it, turned into one task's sessions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import session_numbers
from behaviour.fitting.histories import MAX_CONDITIONS
from behaviour.fitting.units import KEYS, ORDER_COLUMNS
from behaviour.modelling.data import TaskSessions
from behaviour.modelling.executor import Executor
from behaviour.models.model import Model
from behaviour.readers.sessions import SESSION_COLUMNS, FoundSessions
from behaviour.sessions.trials import factor_columns, reserved_columns, settings_of
from behaviour.tasks.record import DEFAULT_TASK, Task
from behaviour.tasks.registry import by_task, get_task, task_of_model

# They say when a session was run, and so differ between any two.
_TIME_COLUMNS = ("started", "date")
# Nor are these conditions: remarks, and what a merge with `FoundSessions.sessions` brings.
_NO_FACTORS = (*_TIME_COLUMNS, *SESSION_COLUMNS, "note", "notes", "comment", "comments")


def task_sessions(
    given: pd.DataFrame | FoundSessions,
    models: Sequence[str | Model],
    conditions: Sequence[str] | None,
    executor: Executor,
    formula: str | None = None,
) -> TaskSessions:
    """The sessions in a table of trials. Without a `task` column, the `models` tell the task.

    Unless `conditions` are given, the `formula`'s columns that change within an animal join them.
    """
    table = given.trials if isinstance(given, FoundSessions) else given
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise InputError("Give the result of read_sessions, or a data frame with a row per trial.")
    table = table.reset_index([name for name in table.index.names if name and name not in table])
    task = _task_of(table, models)
    settings = settings_of(table, task)
    ((_, trials),) = by_task(_with_keys(table, task))
    if isinstance(given, FoundSessions):
        named = [name for name in given.factors if name in trials]
        covariates = [name for name in named if trials[name].dtype.kind == "f"]
        factors = [name for name in named if name not in covariates]
    else:
        factors = [name for name in factor_columns(trials) if name not in _NO_FACTORS]
        covariates = _covariates(trials, task)
    described = ["session_id", *KEYS, "session", *ORDER_COLUMNS, *factors, *covariates]
    sessions = trials.drop_duplicates("session_id").filter(described).reset_index(drop=True)
    sessions = sessions.astype(dict.fromkeys(covariates, float))
    dated = given.sessions if isinstance(given, FoundSessions) else trials
    sessions["started"] = _session_days(dated).reindex(sessions["session_id"]).array
    if conditions is None and (tested := _changing_predictors(trials, formula, factors)):
        conditions = [*factors, *tested]
    for name in covariates if conditions is None else ():
        if sessions.groupby(list(KEYS), dropna=False)[name].nunique().max() > 1:
            executor.note(
                f"{name} holds numbers, so it is a covariate and does not keep sessions apart. If "
                f"it is a condition such as a dose, pass conditions={[*factors, name]}."
            )
    return TaskSessions(
        task.as_run_in(trials),
        sessions,
        trials,
        settings,
        factors=[*factors, *covariates],
        usual_conditions=factors,
        conditions=conditions,
        rules=_rules(given) if isinstance(given, FoundSessions) else {},
    )


def _session_days(table: pd.DataFrame) -> pd.Series:
    """By session ID, where the table has them. They show which days an animal missed."""
    firsts = table.drop_duplicates("session_id").set_index("session_id")
    column = next((name for name in _TIME_COLUMNS if name in firsts), None)
    if column is None or pd.api.types.is_numeric_dtype(firsts[column]):
        return pd.Series(pd.NaT, index=firsts.index)
    # The day by the box's clock, whatever its time zone.
    return pd.to_datetime(firsts[column].astype("str").str[:10], format="%Y-%m-%d", errors="coerce")


def _changing_predictors(
    trials: pd.DataFrame, formula: str | None, factors: Sequence[str]
) -> list[str]:
    """The formula's columns, other than factors, that take a few levels within an animal."""
    if formula is None:
        return []
    from behaviour.statistics.formula import parse_formula

    ours = {*factors, *reserved_columns()}
    names = parse_formula(formula, trials.columns).columns
    names = [name for name in names if name in trials and name not in ours]
    of_animal = trials.groupby(list(KEYS), dropna=False)
    return [
        name
        for name in names
        if of_animal[name].nunique().max() > 1 and trials[name].nunique() <= MAX_CONDITIONS
    ]


def _task_of(trials: pd.DataFrame, models: Sequence[str | Model]) -> Task:
    if "task" not in trials:
        return task_of_model(models[0]) if models else get_task(DEFAULT_TASK)
    if len(names := trials["task"].astype("str").fillna("").unique()) > 1:
        raise InputError(
            f"These trials are of several tasks ({', '.join(names)}). Fit one at a time."
        )
    return get_task(names[0])


def _with_keys(trials: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The trials in order, with every column that names a session, and `trial`."""
    if missing := [name for name in ("choice", "reward") if name not in trials]:
        raise InputError(f"The trials need a column {missing[0]}. `read_sessions` gives one.")
    _refuse_unnamed_animals(trials)
    for name in trials.columns.intersection(["animal", "session_id", "session", "trial"]):
        if trials[name].isna().any() and not (name == "session" and "session_id" in trials):
            raise InputError(f"The column {name} is empty in {trials[name].isna().sum()} trials.")
    trials = trials.reset_index(drop=True)
    trials.attrs = {}
    trials = trials.assign(
        animal=trials.get("animal", "animal"), task=task.name, timepoint=trials.get("timepoint")
    ).astype({"animal": "str", "timepoint": "str"})
    which = session_numbers(trials)
    firsts = trials.iloc[np.unique(which, return_index=True)[1]].reset_index(drop=True)
    numbers = _session_order(firsts)
    trials = trials.assign(
        session_id=_session_ids(firsts, numbers).array.take(which),
        session=numbers.array.take(which),
    )
    # Days that were read one by one and then joined are each number 1.
    is_tied = firsts.assign(session=numbers).duplicated([*KEYS, "session"], keep=False)
    if is_tied.any():
        known = trials.get("order_known", pd.Series(True, trials.index)).ne(False).fillna(True)
        trials["order_known"] = known & ~is_tied.to_numpy()[which]
    # A time point's sessions take the places that they have among the others, in their own order.
    places = np.empty(len(firsts), dtype=np.int64)
    for rows in firsts.groupby(list(KEYS), dropna=False).indices.values():
        places[rows[np.argsort(numbers.to_numpy()[rows], kind="stable")]] = rows
    if "trial" not in trials:
        trials["trial"] = trials.groupby(which).cumcount() + 1
    trials = trials.iloc[np.lexsort((trials["trial"], places[which]))]
    if (repeats := trials.duplicated(["session_id", "trial"])).any():
        row = trials[repeats].iloc[0]
        raise InputError(
            f"{row['session_id']} has more than one trial {row['trial']}. If these are several "
            "sessions, tell them apart with a column `session`."
        )
    return _with_correct(trials.reset_index(drop=True))


def _refuse_unnamed_animals(trials: pd.DataFrame) -> None:
    """Under another heading, the IDs would pass for a factor, and all animals for one."""
    from behaviour.readers.user_tables import animal_headings

    found = [*animal_headings(trials.columns), *trials.columns.intersection(["animal_x"])]
    if "animal" not in trials and found:
        raise InputError(f"Rename the column {found[0]!r} to `animal`, or use `read_sessions`.")


def _session_order(firsts: pd.DataFrame) -> pd.Series:
    """Each session's number: its own, or else its place by date or in the table."""
    if "session" in firsts:
        numbers = pd.to_numeric(firsts["session"], errors="coerce")
        if (numbers % 1 == 0).fillna(False).all():
            return numbers.astype("int64")
    times = firsts.filter(_TIME_COLUMNS).select_dtypes("datetime").dropna(axis="columns")
    in_order = firsts.loc[times.sort_values(list(times), kind="stable").index]
    return (in_order.groupby(list(KEYS), dropna=False).cumcount() + 1).sort_index()


def _session_ids(firsts: pd.DataFrame, numbers: pd.Series) -> pd.Series:
    if "session_id" in firsts:
        ids = firsts["session_id"].astype("str")
        return ids if ids.is_unique else firsts["animal"] + "_" + ids
    labels = firsts.get("session", numbers).astype("str")
    return firsts["animal"] + ("_" + firsts["timepoint"]).fillna("") + "_session-" + labels


def _with_correct(trials: pd.DataFrame) -> pd.DataFrame:
    """The checks compare accuracy, which a table may state only through the better side."""
    if "correct" in trials or "correct_side" not in trials:
        return trials
    known = trials["choice"].notna() & trials["correct_side"].notna()
    return trials.assign(correct=(trials["choice"] == trials["correct_side"]).where(known))


def _covariates(trials: pd.DataFrame, task: Task) -> list[str]:
    """The columns of numbers that are not ours, and change in no session."""
    ours = {*reserved_columns(), task.layout.x, task.layout.y}
    names = [name for name in trials.select_dtypes(["number", "bool"]) if name not in ours]
    values = trials.groupby("session_id")[names].nunique(dropna=False)
    return [name for name in names if (values[name] <= 1).all()]


def _rules(found: FoundSessions) -> dict[str, Any]:
    rule_of = {protocol.name: protocol.reversal_rule for protocol in found.protocols}
    sessions = found.sessions
    return dict(zip(sessions["session_id"], map(rule_of.get, sessions["protocol"]), strict=True))
