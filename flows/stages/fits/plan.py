"""Which fits the settings ask for."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from behaviour.errors import InputError
from behaviour.models.catalogue import MODELS, get_model, model_file
from behaviour.models.parameters import steps
from behaviour.tasks.record import DEFAULT_TASK, Task
from flows.errors import StudyError
from flows.stages.fits.spec import ModelSpec
from flows.study.settings.fitting import FittingSettings, Steps
from flows.study.settings.tasks import TaskSettings

Job = tuple[str, str, str]  # model, method, unit


@dataclass(frozen=True)
class Plan:
    task: Task
    specs: dict[str, ModelSpec]
    jobs: tuple[Job, ...]
    main: Job
    thesis: Job | None  # the published method, if it is fitted and is not the main one
    diffusion: tuple[Job, ...]  # of each diffusion model, the fits that are checked and tested

    def role(self, job: Job) -> str | None:
        roles = dict.fromkeys(self.diffusion, "diffusion") | {self.main: "main"}
        return "thesis" if job == self.thesis else roles.get(job)


def make_plan(
    task: Task, settings: FittingSettings, root: Path, own: TaskSettings | None = None
) -> Plan:
    """`own` is the task's section of study.toml. Reversal learning's is `settings` itself."""
    is_default = task.name == DEFAULT_TASK
    jobs, main = (
        _reversal_jobs(task, settings) if is_default else _jobs(task, own or TaskSettings())
    )
    try:
        specs = model_specs(task, [model for model, _, _ in jobs], settings, root, own)
        timed = [name for name, spec in specs.items() if spec.model.response]
        if main[0] in timed and main[1] == "grid":
            raise InputError(f"{main[0]} has no grid. Choose map or em as the `main_method`.")
    except InputError as error:
        section = "fitting" if is_default else f"tasks.{task.name}"
        raise StudyError(f"study.toml, [{section}]: {error}") from None
    diffusion = [(name, main[1].replace("grid", "map"), main[2]) for name in timed]
    jobs = [job for job in jobs if not (job[0] in timed and job[1] == "grid")]
    jobs = list(dict.fromkeys([*jobs, *diffusion]))
    thesis = (task.models.thesis or "", "grid", "session")
    repeats = thesis in jobs and thesis != main
    return Plan(task, specs, tuple(jobs), main, thesis if repeats else None, tuple(diffusion))


def _reversal_jobs(task: Task, settings: FittingSettings) -> tuple[list[Job], Job]:
    models = task.models.compared if settings.models is None else settings.models
    main = (settings.main_model or task.models.main, settings.main_method, settings.main_unit)
    jobs: list[Job] = [(model, "grid", unit) for unit in settings.grid for model in models]
    for method, units in (("map", settings.map), ("em", settings.em)):
        jobs += [(model, method, unit) for unit in units for model in (*models, main[0])]
    return [*jobs, main], main


def _jobs(task: Task, own: TaskSettings) -> tuple[list[Job], Job]:
    models = task.models.compared if own.models is None else own.models
    how = (own.main_method or task.models.method, own.main_unit or "timepoint")
    main = (own.main_model or task.models.main, *how)
    ways = (how, *(() if own.also_fitted is None else own.also_fitted))
    return [(model, *way) for way in ways for model in (*models, main[0])], main


def model_specs(
    task: Task,
    names: Iterable[str],
    settings: FittingSettings,
    root: Path,
    own: TaskSettings | None = None,
) -> dict[str, ModelSpec]:
    """The task's models of these names, with its grids, priors and start value."""
    if task.name != DEFAULT_TASK:  # whose parameters can have the same names on other scales
        settings = FittingSettings(grids=own.grids, priors=own.priors) if own else FittingSettings()
    grids = {
        name: steps(grid.first, grid.last, grid.step) if isinstance(grid, Steps) else grid
        for name, grid in settings.grids.items()
    }
    baseline, specs = get_model(task.models.baseline), {}
    known = dict.fromkeys(name for model in MODELS.values() for name in model.names)
    for name in dict.fromkeys(names):
        path = root / file if (file := model_file(name)) else None
        model = get_model(name, path)
        if model.layout != baseline.layout:
            usable = [each.name for each in MODELS.values() if each.layout == baseline.layout]
            raise InputError(f"{name} is another task's model. Choose from: {', '.join(usable)}.")
        # Only its own settings, so that changing another model's grid does not refit this one.
        used = dict.fromkeys([*model.names, *baseline.names])
        specs[name] = ModelSpec(
            name,
            path,
            settings.start_value or None,
            tuple((each, grids[each]) for each in used if each in grids),
            tuple((each, settings.priors[each]) for each in used if each in settings.priors),
            task.models.baseline,
        )
        known |= dict.fromkeys(specs[name].model.names)
    if unknown := [name for name in (*grids, *settings.priors) if name not in known]:
        raise InputError(f"No model has a parameter {unknown[0]!r}. They have: {', '.join(known)}.")
    return specs
