"""One task's sessions, made ready to fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, by_session, lacks_rewards
from behaviour.fitting.replay import FittedAnimal, fitted_animals
from behaviour.fitting.tables import Fitted
from behaviour.fitting.units import Unit, make_units
from behaviour.modelling.executor import Executor
from behaviour.models.model import Model
from behaviour.reasons import Reason
from behaviour.tasks.record import Task


@dataclass(frozen=True)
class TaskSessions:
    """The sessions of one task, with what their protocols and the user say about them."""

    task: Task
    # A row for each: session_id, animal, task, timepoint, session and the `factors`. An animal's
    # are in order of time.
    sessions: pd.DataFrame
    trials: pd.DataFrame  # of whole sessions
    settings: Any  # the task's own
    factors: Sequence[str] = ()  # with the covariates, whose columns hold floats
    usual_conditions: Sequence[str] = ()  # the factors that keep sessions apart by default
    conditions: Sequence[str] | None = None  # those that the user names instead
    rules: Mapping[str, Any] = field(default_factory=dict)  # of reversal, by session ID
    up_to_reversal: int | None = None


@dataclass(frozen=True)
class FitData:
    """The part of `source` that models can be fitted to."""

    source: TaskSessions
    whole: pd.DataFrame  # the trials that a model plays again in a check
    trials: pd.DataFrame  # those that are fitted: `whole`, up to a reversal if that is asked for
    choices: dict[str, Choices]  # by session ID
    _units: dict[str, list[Unit]] = field(default_factory=dict, repr=False)

    @property
    def task(self) -> Task:
        return self.source.task

    def units(self, kind: str) -> list[Unit]:
        """What gets a fit of its own: each "session", "timepoint" or "animal"."""
        if kind not in self._units:
            source, conditions = self.source, self.source.conditions
            if conditions is None:
                conditions = () if kind == "animal" else source.usual_conditions
            self._units[kind] = make_units(
                source.sessions, self.choices, kind, factors=source.factors, conditions=conditions
            )
        return self._units[kind]

    def model_columns(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Without the columns that no model reads, so that an edit to one repeats no work."""
        layout = self.task.layout
        wanted = ["session_id", *self.task.trial_columns, layout.x, layout.y]
        return trials[[name for name in trials if name in wanted]]

    def animals(self, fitted: Sequence[Fitted]) -> list[FittedAnimal]:
        """One model's fits by one method, with what it takes to play their sessions again."""
        trials, cut = self.model_columns(self.whole), self.task.cut_at(self.source.up_to_reversal)
        return fitted_animals(fitted, trials, self.source.rules, self.task.replay, cut)


def prepare_data(source: TaskSessions, models: Iterable[Model], executor: Executor) -> FitData:
    """Leave out the trials and sessions that `models` cannot use, and tell `executor` which."""
    task, trials = source.task, source.trials
    if source.up_to_reversal is not None and not task.truncate:
        raise InputError("These sessions have no reversals. Leave out --up-to-reversal.")
    if "included" in trials:
        trials = trials[trials["included"].astype("boolean").fillna(True)]
    if task.usable and not (usable := task.usable(trials, source.settings)).all():
        executor.note(f"Left out {(~usable).sum():,} trials outside the {task.name} task's limits.")
        trials = trials[usable]
    if trials.empty:
        raise InputError(f"No trial lies within the {task.name} task's limits.")
    layout = replace(task.layout, feedback=any(each.data_layout.feedback for each in models))
    if (lacking := lacks_rewards(trials, layout)).any():
        reason = "A learning model needs the choices' rewards, and most are missing."
        if lacking.all():
            raise InputError(reason)
        executor.fail((f"fit {name}", reason) for name in trials["session_id"][lacking].unique())
        trials = trials[~lacking]
    whole = analysed = trials.reset_index(drop=True)
    if task.truncate and source.up_to_reversal is not None:
        analysed = task.truncate(whole, source.up_to_reversal)
    choices = by_session(analysed, layout)
    if not choices:
        raise InputError("There are no choices to fit: every trial is omitted or forced.")
    for name in analysed["session_id"].unique():
        if name not in choices:
            executor.note(f"{name} has no free choice, so it is not fitted.")
    return FitData(source, whole, analysed, choices)


def order_refusal(model: Model, unit: Unit) -> str | None:
    """Why the model cannot be fitted to the unit, if it needs an order that is not known."""
    if unit.is_ordered or not model.links_sessions:
        return None
    return str(Reason("order_unknown", animal=unit.columns["animal"]))
