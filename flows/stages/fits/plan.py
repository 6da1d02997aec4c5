"""Which fits the settings ask for."""

from dataclasses import dataclass
from pathlib import Path

from behaviour.errors import InputError
from behaviour.models.catalogue import BASELINE, get_model, model_file
from behaviour.models.parameters import PARAMETERS, steps
from behaviour.tasks.record import Task
from flows.errors import StudyError
from flows.stages.fits.spec import ModelSpec
from flows.study.settings.fitting import FittingSettings, Steps

Job = tuple[str, str, str]  # model, method, unit


@dataclass(frozen=True)
class Plan:
    task: Task
    specs: dict[str, ModelSpec]
    jobs: tuple[Job, ...]
    main: Job
    thesis: Job | None  # the published method, if it is fitted and is not the main one

    def role(self, job: Job) -> str | None:
        return "main" if job == self.main else "thesis" if job == self.thesis else None


def make_plan(task: Task, settings: FittingSettings, root: Path) -> Plan:
    models = task.models if settings.models is None else settings.models
    main = (settings.main_model or task.main_model, settings.main_method, settings.main_unit)
    jobs = [(model, "grid", unit) for unit in settings.grid for model in models]
    for method, units in (("map", settings.map), ("em", settings.em)):
        jobs += [(model, method, unit) for unit in units for model in (*models, main[0])]
    jobs = list(dict.fromkeys([*jobs, main]))
    thesis = (task.thesis_model, "grid", "session")
    try:
        specs = _specs([model for model, _, _ in jobs], settings, root)
    except InputError as error:
        raise StudyError(f"study.toml, [fitting]: {error}") from None
    return Plan(
        task, specs, tuple(jobs), main, thesis if thesis in jobs and thesis != main else None
    )


def _specs(names: list[str], settings: FittingSettings, root: Path) -> dict[str, ModelSpec]:
    grids = {
        name: steps(grid.first, grid.last, grid.step) if isinstance(grid, Steps) else grid
        for name, grid in settings.grids.items()
    }
    specs, known = {}, dict.fromkeys(PARAMETERS)
    for name in dict.fromkeys(names):
        path = root / file if (file := model_file(name)) else None
        # Only its own settings, so that changing another model's grid does not refit this one.
        own = dict.fromkeys([*get_model(name, path).names, *BASELINE.names])
        specs[name] = ModelSpec(
            name,
            path,
            settings.start_value or None,
            tuple((each, grids[each]) for each in own if each in grids),
            tuple((each, settings.priors[each]) for each in own if each in settings.priors),
        )
        known |= dict.fromkeys(specs[name].model.names)
    if unknown := [name for name in (*grids, *settings.priors) if name not in known]:
        raise InputError(f"No model has a parameter {unknown[0]!r}. They have: {', '.join(known)}.")
    return specs
