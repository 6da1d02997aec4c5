"""A task is one record of everything that the rest of the program needs to know about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from behaviour.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

TASK_NAMES = ("reversal",)


@dataclass(frozen=True)
class Task:
    """Getting one imports neither numba nor matplotlib; calling its functions may."""

    name: str
    trial_columns: tuple[str, ...]
    choices: tuple[str, str]
    measures: Callable[["DataFrame"], "DataFrame"]
    # (trials, limits) -> a row for each session and flag
    quality_flags: Callable[["DataFrame", Any], "DataFrame"]
    # (trials, n) -> the part of each session that is analysed
    truncate: Callable[["DataFrame", int], "DataFrame"]
    # The models that a study fits by default, and the one that goes on to its statistics.
    models: tuple[str, ...]
    main_model: str
    # The model whose per-session grid fits repeat the analysis as it was first published.
    thesis_model: str
    # (model, parameters, *, n_sessions, seed, schedule) -> trials
    simulate: Callable[..., "DataFrame"]
    # (model, parameters, trials, *, rule, seed, repeats) -> the same sessions played by the model
    simulate_like: Callable[..., "DataFrame | None"]
    # (trials) -> the rule that they followed, or None
    find_rule: Callable[["DataFrame"], Any]
    # The measures on which simulated and real sessions are compared, with their axis labels.
    checked_measures: dict[str, str]
    # Those of them that a simulation merely copies if it has no rule to follow.
    rule_measures: tuple[str, ...]
    # (trials, runs) -> `offset`, `n` and `value`: how choices change around the task's key event
    choice_curve: Callable[["DataFrame", Any], "DataFrame"]
    # (curves) -> a figure of those curves, real against simulated
    plot_curves: Callable[["DataFrame"], Any]


def get_task(name: str) -> Task:
    if name == "reversal":
        from behaviour.tasks.reversal.task import REVERSAL

        return REVERSAL
    raise InputError(f"There is no task {name!r}. Choose from: {', '.join(TASK_NAMES)}.")
