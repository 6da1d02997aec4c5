"""A task's choices, in the units that are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, by_session
from behaviour.fitting.replay import FittedAnimal, fitted_animals
from behaviour.fitting.tables import Fitted
from behaviour.fitting.units import Unit, make_units, split_fittable
from behaviour.models.catalogue import get_model
from behaviour.statistics.variables import choices as options
from behaviour.statistics.variables import numbers
from behaviour.tasks.record import DEFAULT_TASK, Task, get_task
from behaviour.tasks.split import by_task
from flows.engine.stage import Run
from flows.stages.sessions.tables import session_factors
from flows.study.intake import study_protocols
from flows.study.settings.design import ONLY_TIMEPOINT
from flows.study.settings.tasks import TaskSettings


@dataclass(frozen=True)
class TaskData:
    """`trials` are the included ones of the sessions that can be fitted; `refusal` names the rest.

    `sessions` has only the factors that this task's sessions have.
    """

    task: Task
    own: TaskSettings
    sessions: pd.DataFrame
    trials: pd.DataFrame
    choices: dict[str, Choices]
    conditions: tuple[str, ...] | None
    refusal: str | None

    def units(self, kind: str) -> list[Unit]:
        factors = session_factors(self.sessions)
        if kind != "animal":
            how = {"factors": factors, "conditions": self.conditions}
            return make_units(self.sessions, self.choices, kind, **how)  # type: ignore[arg-type]
        # The sessions table is in order of time within each animal.
        as_one = self.sessions.assign(timepoint=ONLY_TIMEPOINT, session=range(len(self.sessions)))
        pooled = make_units(
            as_one, self.choices, "timepoint", factors=factors, conditions=self.conditions or ()
        )
        return [replace(unit, id=f"{unit.id}-animal", kind=kind) for unit in pooled]


def task_data(run: Run, name: str) -> TaskData:
    task, settings = get_task(name), run.study.settings
    own, layout = settings.tasks.get(name, TaskSettings()), get_model(task.models.baseline).layout
    conditions = settings.fitting.conditions if name == DEFAULT_TASK else own.conditions
    sessions = run.tables["sessions"]
    sessions = sessions[sessions["task"] == name]
    unused = [f for f in session_factors(sessions) if sessions[f].isna().all()]
    sessions = sessions.drop(columns=[f for f in unused if f not in (conditions or ())])
    trials = _trials_of(run, name)
    trials, refusal = split_fittable(trials[trials["included"].to_numpy(dtype=bool)], layout)
    for column, source in own.columns.items():
        if column not in (layout.x, layout.y) or column in task.trial_columns:
            raise InputError(f"No model of the {name} task takes a column {column!r}.")
        trials = trials.assign(**{column: _model_column(run, trials, source)})
    task = task.as_run_in(trials)
    return TaskData(task, own, sessions, trials, by_session(trials, layout), conditions, refusal)


def study_cases(run: Run, data: TaskData, fitted: Sequence[Fitted]) -> list[FittedAnimal]:
    """One model's fits by one method, with what it takes to play their sessions again."""
    if not data.task.has_reversals:
        return fitted_animals(fitted, data.trials, {}, data.task.replay)
    rule_of = {each.name: each.reversal_rule for each in study_protocols(run.study)}
    protocols = data.sessions.set_index("session_id")["protocol"]
    rules = {str(session): rule_of.get(protocol) for session, protocol in protocols.items()}
    cut = run.study.settings.sessions.up_to_reversal
    return fitted_animals(
        fitted, _trials_of(run, data.task.name), rules, data.task.replay, data.task.cut_at(cut)
    )


def _trials_of(run: Run, name: str) -> pd.DataFrame:
    trials = run.tables["trials"]
    for _, own in by_task(trials[trials["task"] == name]):
        return own
    raise InputError(f"The study has no analysed session of the {name} task.")


def _model_column(run: Run, trials: pd.DataFrame, source: str) -> pd.Series:
    """For each trial, a number about its session, time point or animal. `a=b` is 1 where a is b."""
    name, _, level = (part.strip() for part in source.partition("="))
    keys = {"sessions": "session_id", "timepoints": "timepoint", "animals": "animal"}
    table = next((table for table in keys if name in run.tables[table]), None)
    if table is None:
        known = [*session_factors(run.tables["sessions"]), *run.tables["timepoints"]]
        raise InputError(
            f"`columns` names {name!r}, which the sessions, time points and animals lack. "
            + options(name, [*known, *run.tables["animals"]])
        )
    values = trials[keys[table]].map(run.tables[table].set_index(keys[table], drop=False)[name])
    if len(lacking := trials["session_id"][values.isna()]):
        raise InputError(
            f"`columns` needs {name} for every session, and {lacking.iloc[0]} lacks it."
        )
    if not level:
        return pd.Series(numbers(values.rename(name)), index=trials.index)
    labels = values.astype("str")
    if not (is_level := labels.str.casefold() == level.casefold()).any():
        raise InputError(f"{name} is never {level!r}. {options(level, list(labels.unique()))}")
    return is_level.astype(float)
