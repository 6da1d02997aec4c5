"""The [tasks.NAME] sections of study.toml."""

from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from behaviour.names import suggestion
from behaviour.tasks.record import DEFAULT_TASK, Task
from behaviour.tasks.registry import get_task
from flows.study.settings.fitting import Method, Steps, Unit
from flows.study.settings.section import Section


class TaskSettings(Section):
    """What differs between tasks. Unset, each is the task's own default.

    Any further key is one of the task's own settings, such as a quality limit.
    """

    model_config = ConfigDict(extra="allow")

    exclude_flags: tuple[str, ...] | None = None
    first_sessions: int = Field(0, ge=0)
    models: tuple[str, ...] | None = None
    main_model: str | None = None
    main_method: Method | None = None
    main_unit: Unit | None = None
    also_fitted: tuple[tuple[Method, Unit], ...] | None = None
    conditions: tuple[str, ...] | None = None
    one_pass: bool = True
    grids: dict[str, Steps | tuple[float, ...]] = Field(default_factory=dict)
    priors: dict[str, tuple[float, float]] = Field(default_factory=dict)
    columns: dict[str, str] = Field(default_factory=dict)
    compare_priors_by: tuple[str, ...] | None = None

    @property
    def own(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def _checked(sections: dict[str, TaskSettings]) -> dict[str, TaskSettings]:
    for name, section in sections.items():
        if name == DEFAULT_TASK:
            raise ValueError(f"the settings of {name} learning go under [sessions] and [fitting]")
        _check(get_task(name), section)
    return sections


def _check(task: Task, section: TaskSettings) -> None:
    known = [*TaskSettings.model_fields, *task.settings.model_fields]
    for key in section.own.keys() - set(known):
        raise ValueError(
            f"`{key}` is not a setting of the {task.name} task.{suggestion(key, known)}"
        )
    for flag in set(section.exclude_flags or ()) - set(task.flags):
        raise ValueError(f"{flag!r} is not a flag of the {task.name} task: {', '.join(task.flags)}")
    try:
        task.settings.model_validate(section.own)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join([task.name, *map(str, fault["loc"])])
        raise ValueError(f"`{key}`: {fault['msg'].removeprefix('Value error, ')}") from None


TaskSections = Annotated[dict[str, TaskSettings], AfterValidator(_checked)]
