"""One task's sessions, made ready to fit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, by_session, lacks_rewards, used_rows
from behaviour.fitting.conditions import with_histories
from behaviour.fitting.histories import (
    MAX_CONDITIONS,
    RUN_IN_CHOICES,
    after_gaps,
    order_notes,
    scoring_only,
    with_run_ins,
)
from behaviour.fitting.replay import FittedAnimal, fitted_animals
from behaviour.fitting.tables import Fitted
from behaviour.fitting.units import KEYS, Unit, make_units
from behaviour.modelling.executor import Executor
from behaviour.models.model import Model
from behaviour.models.trial import Layout
from behaviour.protocols.schema import RICH_FACTOR
from behaviour.readers.user_columns import as_text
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
    # Those that the user names instead. One that is no factor is a column of the trials.
    conditions: Sequence[str] | None = None
    rules: Mapping[str, Any] = field(default_factory=dict)  # of reversal, by session ID
    up_to_reversal: int | None = None
    one_pass: bool = True  # whether an animal's conditions are fitted together, in their true order

    @property
    def trial_conditions(self) -> list[str]:
        """The conditions that change from trial to trial, as a laser does."""
        named = self.conditions or ()
        return [name for name in named if name not in self.factors and name in self.trials]


@dataclass(frozen=True)
class FitData:
    """The part of `source` that models can be fitted to."""

    source: TaskSessions
    whole: pd.DataFrame  # the trials that a model plays again in a check
    trials: pd.DataFrame  # those that are fitted: `whole`, up to a reversal if that is asked for
    choices: dict[str, Choices]  # by session ID
    layout: Layout
    links_sessions: bool  # whether any of the models carries what it learned to the next session
    _units: dict[str, list[Unit]] = field(default_factory=dict, repr=False)

    @property
    def task(self) -> Task:
        return self.source.task

    def units(self, kind: str) -> list[Unit]:
        """What gets a fit of its own: each "session", "timepoint" or "animal"."""
        if kind not in self._units:
            units = self._pooled(kind, self.choices)
            shares_animal = len({tuple(map(each.columns.get, KEYS)) for each in units}) < len(units)
            takes_turns = self.source.one_pass and kind != "session" and shares_animal
            if takes_turns or self.source.trial_conditions:
                units = self._in_one_pass(kind)
            self._units[kind] = units
        return self._units[kind]

    def conditions(self, kind: str) -> list[str]:
        """The factors and the trials' columns that keep units of this kind apart."""
        if self.source.conditions is not None:
            return list(self.source.conditions)
        return [] if kind == "animal" else list(self.source.usual_conditions)

    def one_pass_notes(self, kind: str) -> list[str]:
        """What a user should know of how the conditions of these units take turns."""
        units, notes = self.units(kind), []
        sizes = Counter(tuple(map(unit.columns.get, KEYS)) for unit in units if not unit.history)
        if self.source.one_pass and kind != "session" and max(sizes.values(), default=0) > 1:
            apart = (
                "or a change of the rich stimulus, " if RICH_FACTOR in self.source.factors else ""
            )
            notes.append(
                "Some animals' conditions are fitted apart, each as if the others had not "
                f"happened: they have sessions of unknown order, {apart}or over {MAX_CONDITIONS} "
                f"conditions (by {', '.join(self.conditions(kind))}). Date the sessions, or name "
                "fewer `conditions`."
            )
        if not any(unit.history for unit in units):
            return notes
        if kind != "session" and self._after_gaps:
            notes.append(
                f"After an excluded or missing day ({len(self._after_gaps)} in all), trials are "
                f"learned from but not scored until each option has been chosen {RUN_IN_CHOICES} "
                "times."
            )
        factors = [name for name in self.conditions(kind) if name in self.source.factors]
        return notes + order_notes(self.source.sessions, factors)

    def _pooled(self, kind: str, choices: Mapping[str, Choices]) -> list[Unit]:
        source = self.source
        conditions = [name for name in self.conditions(kind) if name not in source.trial_conditions]
        return make_units(
            source.sessions, choices, kind, factors=source.factors, conditions=conditions
        )

    @cached_property
    def _after_gaps(self) -> set[str]:
        sessions = self.source.sessions
        fitted = sessions[sessions["session_id"].isin(self.choices)]
        return after_gaps(fitted) if self.links_sessions else set()

    def _in_one_pass(self, kind: str) -> list[Unit]:
        fitted, sessions = dict(self.choices), self.source.sessions
        if kind != "session" and self._after_gaps:
            sessions = sessions[sessions["session_id"].isin(fitted)]
            for _, ids in sessions.groupby(list(KEYS), dropna=False)["session_id"]:
                own = with_run_ins([fitted[name] for name in ids], ids.isin(self._after_gaps))
                fitted |= dict(zip(ids, own, strict=True))
        # The trials after a cut are not scored, but the animal did learn from them.
        lived = {
            name: np.concatenate([fitted[name], scoring_only(each[len(fitted[name]) :], False)])
            for name, each in by_session(self.whole, self.layout).items()
            if name in fitted
        }
        new_task_with = [RICH_FACTOR] if RICH_FACTOR in self.conditions(kind) else []
        units = self._pooled(kind, fitted)
        return with_histories(
            units, self.source.sessions, lived, *self._trial_conditions(), new_task_with
        )

    def _trial_conditions(self) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        """Their levels, and by session the level of each trial that was not omitted."""
        if not (names := self.source.trial_conditions):
            return pd.DataFrame(), {}
        trials = self.whole[used_rows(self.whole, self.layout)]
        labels = trials[names].apply(as_text)
        codes = labels.groupby(names, dropna=False).ngroup().to_numpy()
        if codes.max() >= MAX_CONDITIONS:
            raise InputError(
                f"The trials have {codes.max() + 1} different values of {' and '.join(names)}, "
                f"and one fit takes up to {MAX_CONDITIONS} conditions. Group them into fewer."
            )
        rows_of = trials.groupby("session_id").indices
        levels = labels.iloc[np.unique(codes, return_index=True)[1]]
        return levels, {str(name): codes[rows] for name, rows in rows_of.items()}

    def model_columns(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Without the columns that no model reads, so that an edit to one repeats no work."""
        layout = self.task.layout
        wanted = ["session_id", *self.task.trial_columns, layout.x, layout.y]
        return trials[[name for name in trials if name in wanted]]

    def animals(self, fitted: Sequence[Fitted]) -> list[FittedAnimal]:
        """One model's fits by one method, with what it takes to play their sessions again."""
        trials, cut = self.model_columns(self.whole), self.task.cut_at(self.source.up_to_reversal)
        return fitted_animals(fitted, trials, self.source.rules, self.task.replay, cut)


def prepare_data(source: TaskSessions, models: Sequence[Model], executor: Executor) -> FitData:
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
    return FitData(
        source, whole, analysed, choices, layout, any(each.links_sessions for each in models)
    )


def order_refusal(model: Model, unit: Unit) -> str | None:
    """Why the model cannot be fitted to the unit, if it needs an order that is not known."""
    if unit.is_ordered or not model.links_sessions:
        return None
    return str(Reason("order_unknown", animal=unit.columns["animal"]))
