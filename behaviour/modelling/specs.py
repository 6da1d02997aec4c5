"""Models with their settings, in a form that can be sent to another process and fingerprinted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from behaviour.errors import InputError
from behaviour.models import own
from behaviour.models.catalogue import MODELS, model_file, own_model
from behaviour.models.model import Model
from behaviour.tasks.record import Task


@dataclass(frozen=True)
class ModelSettings:
    """What a user may change in any model. Settings of parameters that it lacks are ignored."""

    start_value: float | None = None
    grids: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    priors: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def applied_to(self, model: Model) -> Model:
        return model.configured(start_value=self.start_value, grids=self.grids, priors=self.priors)

    def only_for(self, model: Model) -> "ModelSettings":
        return ModelSettings(
            self.start_value,
            {name: grid for name, grid in self.grids.items() if name in model.names},
            {name: prior for name, prior in self.priors.items() if name in model.names},
        )


@dataclass(frozen=True)
class ModelFile:
    """A user's own model. Its functions cannot be pickled, so each process runs its file."""

    name: str
    path: Path
    also_read: tuple[Path, ...]  # what the file imports or reads
    settings: ModelSettings
    # Our own modules of models, whose rules and parameters it may import.
    built_on: tuple[Path, ...] = tuple(sorted(Path(own.__file__).parent.glob("*.py")))


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """A model, and the task's model without learning, both with the user's settings."""

    source: Model | ModelFile
    baseline: Model

    @cached_property
    def model(self) -> Model:
        if isinstance(self.source, Model):
            return self.source
        return self.source.settings.applied_to(own_model(self.source.name, self.source.path))

    @property
    def files(self) -> tuple[Path, ...]:
        """The user's files that the model was made from."""
        return () if isinstance(self.source, Model) else (self.source.path, *self.source.also_read)

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self.source, "baseline": self.baseline}


def model_specs(
    task: Task,
    models: Iterable[str | Model],
    settings: ModelSettings | None = None,
    folder: Path = Path(),
) -> dict[str, ModelSpec]:
    """The task's models, by name. A file in a name is looked for in `folder`."""
    settings = settings or ModelSettings()
    if settings.start_value is not None and not 0 <= settings.start_value <= 1:
        raise InputError(f"The start value must be between 0 and 1, not {settings.start_value:g}.")
    baseline, specs = settings.applied_to(task.models.get(task.models.baseline)), {}
    for asked in dict.fromkeys(models):
        path = folder / file if isinstance(asked, str) and (file := model_file(asked)) else None
        model = task.models.get(asked, path)
        if model.layout != task.layout:
            every = (*MODELS.values(), *task.models.own)
            raise InputError(
                f"{model.name} is another task's model, and these sessions are of the {task.name} "
                f"task. Choose from: {', '.join(m.name for m in every if m.layout == task.layout)}."
            )
        if model.name in specs:
            raise InputError(f"Two of the models are named {model.name}. Give each its own name.")
        source: Model | ModelFile = settings.applied_to(model)
        if path:
            also_read = own.load_file(path).also_read
            source = ModelFile(model.name, path, also_read, settings.only_for(model))
        specs[model.name] = ModelSpec(source, baseline)
    _check_names(settings, [*MODELS.values(), *task.models.own, *(s.model for s in specs.values())])
    return specs


def _check_names(settings: ModelSettings, models: Iterable[Model]) -> None:
    known = dict.fromkeys(["carry_over", *(name for model in models for name in model.names)])
    if unknown := [name for name in (*settings.grids, *settings.priors) if name not in known]:
        raise InputError(f"No model has a parameter {unknown[0]!r}. They have: {', '.join(known)}.")
