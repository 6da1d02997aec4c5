"""A task is one record of everything that the rest of the program needs to know about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict

from behaviour.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from behaviour.models.model import Model

Tables = Mapping[str, "DataFrame"]

TASK_NAMES = ("reversal", "reward", "pavlovian", "choice-value")
DEFAULT_TASK = "reversal"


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


@dataclass(frozen=True)
class Drawing:
    """`function(**arguments)` is a matplotlib figure. `name` must be safe as a file's name."""

    name: str
    caption: str
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    folded: bool = False


@dataclass(frozen=True)
class Account:
    """A section of the report in a task's own words, and a paragraph for its methods."""

    title: str
    text: str
    drawings: Sequence[Drawing] = ()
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


@dataclass(frozen=True, kw_only=True)
class Task:
    """Getting one imports neither numba nor matplotlib; calling its functions may.

    Functions are given the trials of many sessions at once, each session's together and in order,
    with `session_id` and those of `trial_columns` that the files have.
    """

    name: str
    title: str = "Reversal learning"
    choices: tuple[str, str]
    trial_columns: tuple[str, ...]
    own_columns: tuple[TrialColumn, ...] = ()
    # The own column that marks trials with an outcome and no choice: a flag that is 1 on them, or
    # a number that they lack.
    watched: str | None = None
    # Whether a choice's outcome is shown. If not, its `reward` may be missing.
    choices_rewarded: bool = True
    # The own column that names the correct choice, from which `correct` follows.
    instructed_by: str | None = None

    # Its quality limits and other settings: a record in which every field has a default.
    settings: type[BaseModel] = NoSettings
    # (trials, settings=None) -> session_id, block (missing for a whole session), measure, value
    measures: Callable[..., "DataFrame"]
    # The measures that are tested by default; all of them if empty.
    tested_measures: tuple[str, ...] = ()
    # (trials, settings) -> session_id, flag and reason, for each flag raised
    quality_flags: Callable[["DataFrame", Any], "DataFrame"]
    flags: tuple[str, ...] = ()
    # The flags that exclude a session unless the study says otherwise.
    excluding_flags: tuple[str, ...] = ()
    # (trials, settings) -> True for the trials that are analysed, such as those answered in time
    usable: Callable[["DataFrame", Any], "Series"] | None = None

    # The models that a study fits by default, and the one that goes on to its statistics.
    models: tuple[str, ...]
    main_model: str
    main_method: Literal["grid", "map", "em"] = "map"
    main_unit: Literal["session", "timepoint", "animal"] = "timepoint"
    # Further (method, unit) pairs by which every model is fitted.
    also_fitted: tuple[tuple[str, str], ...] = (("grid", "session"), ("map", "session"))
    # The model that learns nothing, which every fit is set against.
    baseline: str = "no-learning"
    # The model whose per-session grid fits repeat the analysis as it was first published.
    thesis_model: str | None = None
    # Whether the main model is also fitted with a prior for each group, against a shared one.
    compares_priors: bool = False
    # (trials) -> the record of the version of the task that they are of, if its models differ
    version: Callable[["DataFrame"], "Task"] | None = None
    # (model) -> a warning, if its estimates would mislead on this version of the task
    misfit: Callable[["Model"], str | None] = lambda _: None
    # (model, parameters, *, n_sessions, seed, schedule) -> trials
    simulate: Callable[..., "DataFrame"]

    # (trials, settings) -> tables by name, each with `session_id`
    tables: Callable[["DataFrame", Any], Tables] | None = None
    # (model, estimates, trials, settings, random) -> tables by name, for one fit of the main model
    fit_tables: Callable[..., Tables] | None = None
    # (tables) -> sections. The tables hold this task's rows only, with the animals' `group`.
    describe: Callable[[Tables], Sequence[Account]] | None = None
    analyses: tuple[TaskAnalysis, ...] = ()

    # (model, parameters, trials, *, rule, seed, repeats) -> the same sessions played by the model,
    # numbered from 1 in `session`, one repeat after another
    simulate_like: Callable[..., "DataFrame | None"] | None = None
    # The measures on which simulated and real sessions are compared, with their axis labels.
    checked_measures: dict[str, str] = field(default_factory=dict)

    # The rest is for tasks with reversals.
    # (trials, n) -> each session up to its nth reversal
    truncate: Callable[["DataFrame", int], "DataFrame"] | None = None
    # (trials) -> the rule that they followed, or None
    find_rule: Callable[["DataFrame"], Any] | None = None
    # The checked measures that a simulation merely copies if it has no rule to follow.
    rule_measures: tuple[str, ...] = ()
    # (trials, runs) -> `offset`, `n` and `value`: how choices change around a reversal
    choice_curve: Callable[["DataFrame", Any], "DataFrame"] | None = None
    # (curves) -> a figure of those curves, real against simulated
    plot_curves: Callable[["DataFrame"], Any] | None = None

    @property
    def has_reversals(self) -> bool:
        return self.truncate is not None

    def as_run_in(self, trials: "DataFrame") -> "Task":
        return self.version(trials) if self.version else self


def get_task(name: str) -> Task:
    # Import statements, since those are how a study's steps learn which code they depend on.
    if name == "reversal":
        from behaviour.tasks.reversal.task import REVERSAL

        return REVERSAL
    if name == "reward":
        from behaviour.tasks.reward.task import REWARD

        return REWARD
    if name in ("pavlovian", "choice-value"):
        from behaviour.tasks.value.task import CHOICE_VALUE, PAVLOVIAN

        return PAVLOVIAN if name == "pavlovian" else CHOICE_VALUE
    raise InputError(f"There is no task {name!r}. Choose from: {', '.join(TASK_NAMES)}.")
