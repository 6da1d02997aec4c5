"""A task is one record of everything that the rest of the program needs to know about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict

from behaviour.definitions import Definition
from behaviour.errors import InputError
from behaviour.fitting.replay import Replay
from behaviour.models.catalogue import get_model
from behaviour.models.model import Model
from behaviour.models.trial import Layout
from behaviour.plots.style import Plot

Tables = Mapping[str, pd.DataFrame]

# The task of a file or protocol that names none.
DEFAULT_TASK = "reversal"

# What a task's functions may read of the trials, besides `session_id` and its own columns.
_COMMON_COLUMNS = (
    *("trial", "source_trial", "forced", "choice", "reward", "correct", "correct_side", "block"),
    *("reversal", "correction", "response_time"),
    *("left_stimulus", "right_stimulus", "chosen_stimulus"),
)


class NoSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True)
class TrialColumn:
    """A column of the trials that a task adds. Readers find it by this name, or by a protocol."""

    name: str
    kind: Literal["text", "number", "flag"]  # a flag is 1 or 0
    description: str
    required: bool = True
    levels: tuple[str, ...] = ()  # all that a text may be, if that is limited
    bounds: tuple[float, float] | None = None  # of a number
    # "watched": it marks the trials with an outcome and no choice, as a flag that is 1 on them or
    # a number that they lack. "instruction": it names the correct choice.
    role: Literal["watched", "instruction"] | None = None


@dataclass(frozen=True)
class TaskModels:
    """A task's learning models, by the names that `get_model` takes."""

    compared: tuple[str, ...]  # those that a study fits by default
    main: str  # the one that goes on to the statistics
    baseline: str  # the one that learns nothing, which every fit is set against
    method: Literal["grid", "map", "em"] = "map"
    # Models that the task defines itself, and that the catalogue therefore lacks.
    own: tuple[Model, ...] = ()
    # The model whose per-session grid fits repeat the analysis as it was first published.
    thesis: str | None = None
    # Whether the main model is also fitted with a prior for each group, against a shared one.
    compares_priors: bool = False
    # (model) -> a warning, if its estimates would mislead on this version of the task
    misfit: Callable[[Model], str | None] = lambda _: None

    def get(self, model: str | Model, path: Path | None = None) -> Model:
        return get_model(model, path, also=self.own)


@dataclass(frozen=True)
class TaskTable:
    """A table of a task's own.

    With `per="session"`, `make(trials, settings)` returns rows that have a `session_id`. With
    `per="fit"`, `make(model, estimates, trials, settings, random)` returns the rows of one fit of
    the main model. `key` tells apart the rows of one session or fit. The columns that name the
    animal, the session and the fit are added for it.
    """

    name: str
    description: str
    per: Literal["session", "fit"]
    make: Callable[..., pd.DataFrame]
    columns: tuple[Definition, ...]
    key: tuple[str, ...] = ()


@dataclass(frozen=True)
class TaskSection:
    """A section of the report in a task's own words, and a paragraph for its methods."""

    title: str
    text: str
    plots: Sequence[Plot] = ()
    listings: Tables = field(default_factory=dict)  # by caption
    methods: str = ""


@dataclass(frozen=True)
class TaskAnalysis:
    """A mixed model that a study with this task gets by default.

    `outcomes` are columns of one of the task's own tables. In `formula`, `{design}` stands for the
    study's factors, crossed and in brackets: "{design} * previous_stimulus * previous_reward".
    """

    name: str
    table: str
    outcomes: tuple[str, ...]
    formula: str = "{design}"
    where: Mapping[str, Any] = field(default_factory=dict)
    contrasts: tuple[str, ...] = ()
    note: str = ""  # what the analysis is, for the report


def _cannot_simulate(*_: Any, **__: Any) -> pd.DataFrame:
    raise InputError("This task has no simulator.")


@dataclass(frozen=True, kw_only=True)
class Task:
    """A behavioural task. Importing one loads neither numba nor matplotlib.

    Its functions are given the trials of many sessions at once, each session's together and in
    order, with `session_id` and those of `trial_columns` that the files have.
    """

    name: str
    title: str
    models: TaskModels
    # (trials, settings=None) -> session_id, block (missing for a whole session), measure, value
    measures: Callable[..., pd.DataFrame]
    measure_definitions: tuple[Definition, ...]
    # (trials, settings) -> session_id, flag and reason, for each flag raised
    quality_flags: Callable[[pd.DataFrame, Any], pd.DataFrame]
    flag_definitions: tuple[Definition, ...]

    own_columns: tuple[TrialColumn, ...] = ()
    # Its quality limits and other settings: a record in which every field has a default.
    settings: type[BaseModel] = NoSettings
    # The measures that are tested by default; all of them if empty.
    tested_measures: tuple[str, ...] = ()
    # (trials, settings) -> True for the trials that are analysed, such as those answered in time
    usable: Callable[[pd.DataFrame, Any], pd.Series] | None = None
    # (trials, n) -> each session up to its nth reversal. Only a task with reversals has this.
    truncate: Callable[..., pd.DataFrame] | None = None
    # (trials) -> the record of the version of the task that they are of, if its models differ
    version: Callable[[pd.DataFrame], "Task"] | None = None
    # (model, parameters, *, n_sessions, seed, schedule) -> one animal's trials
    simulate: Callable[..., pd.DataFrame] = _cannot_simulate
    replay: Replay | None = None
    own_tables: tuple[TaskTable, ...] = ()
    # (tables) -> sections. The tables hold this task's rows only, with the animals' `group`.
    describe: Callable[[Tables], Sequence[TaskSection]] | None = None
    analyses: tuple[TaskAnalysis, ...] = ()

    @property
    def layout(self) -> Layout:
        """How its trials reach a model. All its models share this."""
        return self.models.get(self.models.baseline).layout

    @property
    def choices(self) -> tuple[str, str]:
        return self.layout.choices

    @property
    def choices_rewarded(self) -> bool:
        """Whether a choice's outcome is shown."""
        return self.layout.feedback

    @property
    def watched(self) -> str | None:
        return self._column_for("watched")

    @property
    def instructed_by(self) -> str | None:
        return self._column_for("instruction")

    @property
    def trial_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*_COMMON_COLUMNS, *(each.name for each in self.own_columns)]))

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.flag_definitions)

    @property
    def has_reversals(self) -> bool:
        return self.truncate is not None

    @property
    def prefix(self) -> str:
        """What the names of its analyses start with. Those of the default task have no prefix."""
        return "" if self.name == DEFAULT_TASK else f"{self.name}-"

    @property
    def tables(self) -> Callable[[pd.DataFrame, Any], Tables] | None:
        """A function from trials and settings to its own tables of sessions, if it has any."""
        makers = {table.name: table.make for table in self.own_tables if table.per == "session"}
        return partial(_make_tables, makers) if makers else None

    @property
    def checked_labels(self) -> dict[str, str]:
        """The labels of the measures on which real and simulated sessions are compared."""
        labels = {each.name: each.axis_label for each in self.measure_definitions}
        return {name: labels[name] for name in self.replay.compared} if self.replay else {}

    def cut_at(self, reversal: int | None) -> Callable[[pd.DataFrame], pd.DataFrame] | None:
        """A function that keeps each session up to this reversal; None if all of it is kept."""
        return partial(self.truncate, n=reversal) if self.truncate and reversal else None

    def as_run_in(self, trials: pd.DataFrame) -> "Task":
        return self.version(trials) if self.version else self

    def _column_for(self, role: str) -> str | None:
        return next((column.name for column in self.own_columns if column.role == role), None)


def _make_tables(
    makers: Mapping[str, Callable[..., pd.DataFrame]], trials: pd.DataFrame, settings: Any
) -> Tables:
    return {name: make(trials, settings) for name, make in makers.items()}
