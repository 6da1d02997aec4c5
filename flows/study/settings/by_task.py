"""What study.toml says of one task, in one shape for all tasks.

The settings of reversal learning are written under [sessions] and [fitting], and those of every
other task under [tasks.NAME]. No other module needs to know that.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from behaviour.models.parameters import steps
from behaviour.tasks.record import DEFAULT_TASK
from flows.study.settings.fitting import FittingSettings, Steps
from flows.study.settings.study import Settings
from flows.study.settings.tasks import TaskSettings

_REVERSAL_ONLY = {
    "sessions": ("exclude_flags", "first_sessions", "up_to_reversal", "quality"),
    "fitting": tuple(key for key in FittingSettings.model_fields if key != "recovery_simulations"),
}


@dataclass(frozen=True)
class TaskOptions:
    """The fields mean what the keys of [tasks.NAME] do. None leaves a choice to the task."""

    section: str  # where its rules for sessions are written, for messages
    fitting_section: str  # and where its models are
    stated: dict[
        str, Any
    ]  # the task's own settings, such as quality limits, as far as they are set
    exclude_flags: tuple[str, ...]
    first_sessions: int
    up_to_reversal: int
    models: tuple[str, ...] | None
    main_model: str | None
    main_method: str | None
    main_unit: str
    also_fitted: tuple[tuple[str, str], ...]  # the (method, unit) pairs for every model
    # Whether every model is fitted in the main model's way too, and the main model on the grid.
    fitted_alike: bool
    conditions: tuple[str, ...] | None
    one_pass: bool
    start_value: float
    grids: Mapping[str, Steps | tuple[float, ...]]
    priors: Mapping[str, tuple[float, float]]
    columns: Mapping[str, str]
    compare_priors_by: tuple[str, ...] | None

    def grid_values(self) -> dict[str, tuple[float, ...]]:
        return {
            name: steps(grid.first, grid.last, grid.step) if isinstance(grid, Steps) else grid
            for name, grid in self.grids.items()
        }


def task_options(settings: Settings, task: str) -> TaskOptions:
    """The settings that hold for the task of this name."""
    shared = ("models", "main_model", "main_method", "conditions", "one_pass", "grids", "priors")
    if task == DEFAULT_TASK:
        sessions, fitting = settings.sessions, settings.fitting
        units = {"grid": fitting.grid, "map": fitting.map, "em": fitting.em}
        return TaskOptions(
            section="sessions",
            fitting_section="fitting",
            stated=sessions.quality.model_dump(exclude_unset=True),
            exclude_flags=sessions.exclude_flags,
            first_sessions=sessions.first_sessions,
            up_to_reversal=sessions.up_to_reversal,
            main_unit=fitting.main_unit,
            also_fitted=tuple((method, unit) for method in units for unit in units[method]),
            fitted_alike=False,
            start_value=fitting.start_value,
            columns={},
            compare_priors_by=None,
            **{key: getattr(fitting, key) for key in shared},
        )
    own = settings.tasks.get(task, TaskSettings())
    return TaskOptions(
        section=f"tasks.{task}",
        fitting_section=f"tasks.{task}",
        stated=own.own,
        exclude_flags=own.exclude_flags or (),
        first_sessions=own.first_sessions,
        up_to_reversal=0,
        main_unit=own.main_unit or "timepoint",
        also_fitted=own.also_fitted or (),
        fitted_alike=True,
        start_value=0.0,
        columns=own.columns,
        compare_priors_by=own.compare_priors_by,
        **{key: getattr(own, key) for key in shared},
    )


def idle_settings(settings: Settings, tasks: Collection[str]) -> list[tuple[str, str]]:
    """Each setting of reversal learning in a study of other `tasks` only, and where it belongs."""
    if DEFAULT_TASK in tasks or not tasks:
        return []
    usual = Settings(preset=settings.preset)
    reason = f"It applies to reversal learning only. Set it under [tasks.{min(tasks)}] instead."
    return [
        (f"`{section}.{key}`", reason)
        for section, keys in _REVERSAL_ONLY.items()
        for key in keys
        if getattr(getattr(settings, section), key) != getattr(getattr(usual, section), key)
    ]
