"""The fits stage: for each task, every model on every unit, then their comparison and checks."""

import pandas as pd

from behaviour.fitting.tables import stack
from behaviour.fitting.units import KEYS, MIN_EM_UNITS
from behaviour.modelling.calls import Tables
from behaviour.modelling.data import prepare_data
from behaviour.modelling.fits import Fits, usual_method
from behaviour.models.trial import SIDES
from behaviour.statistics.variables import require_columns
from behaviour.tasks.registry import TASKS
from flows.engine.stage import Problem, Run, StageResult
from flows.errors import USER_ERRORS, SettingError
from flows.stages.fits.executor import StepExecutor
from flows.stages.fits.plan import (
    animal_factors,
    diffusion_jobs,
    make_plan,
    study_sessions,
    study_specs,
)
from flows.stages.fits.report import describe_fits, describe_task
from flows.study.settings.by_task import task_options


def run_stage(run: Run) -> StageResult:
    result, parts = StageResult(), []
    trials = run.tables.get("trials", pd.DataFrame(columns=["task"]))
    for name in sorted(trials["task"].unique(), key=list(TASKS).index):
        try:
            parts.append(_fit_task(run, result, name))
        except SettingError:
            raise
        except USER_ERRORS as error:
            result.problems.append(Problem(f"model fits of the {name} task", str(error)))
    result.tables |= stack(parts)
    return result


def _fit_task(run: Run, result: StageResult, name: str) -> Tables:
    options, executor = task_options(run.study.settings, name), StepExecutor(run, result)
    source = study_sessions(run, name)
    specs = study_specs(source.task, options, run.study.root)
    result.also_read += [file for spec in specs.values() for file in spec.files]
    data = prepare_data(source, [spec.model for spec in specs.values()], executor)
    method = options.main_method or usual_method(data, options.main_unit, executor)
    fits = Fits(data, make_plan(data.task, options, specs, method), executor)
    tables: Tables = {}
    if fits.fitted(fits.plan.jobs):
        tables |= fits.estimate_tables
        tables |= {"model_comparison": fits.model_comparison, "model_pairs": fits.model_pairs}
    if fits.main:
        tables |= _check_fits(run, fits) | fits.compare_priors(_groups_to_compare(run, fits))
    describe_task(run, result, data, tables)
    if fits.main:
        describe_fits(run, result, fits, tables)
    return tables


def _check_fits(run: Run, fits: Fits) -> Tables:
    """The checks of the main fits, and the task's own tables, each with its rows' keys."""
    task = fits.data.task
    tables: Tables = {}
    # `trial_values` speaks of left and right. Other tasks have tables of their own.
    has_sides = task.choices == SIDES
    if has_sides or task.replay:
        tables |= fits.checks(values=has_sides, simulations=task.replay is not None)
    simulations = run.study.settings.fitting.recovery_simulations
    if simulations and not task.replay:
        fits.executor.note("`recovery_simulations` does not apply to this task.")
    elif simulations:
        tables |= {name: t.assign(task=task.name) for name, t in fits.recover(simulations).items()}
    tables |= fits.count_response_times(diffusion_jobs(fits.plan)) | fits.task_tables()
    sessions = fits.data.source.sessions.set_index("session_id")
    units = fits.fits.set_index("fit_id")
    for name, table in tables.items():
        if "session_id" in table:
            keys = sessions[[*KEYS, "session"]]
            tables[name] = table.drop(columns=list(KEYS), errors="ignore").join(keys, "session_id")
        elif name == "response_times":
            tables[name] = table.join(units[list(KEYS)], on="fit_id")
    return tables


def _groups_to_compare(run: Run, fits: Fits) -> pd.DataFrame:
    """Each animal's groups. Unless it is asked for, a factor with a small group is passed over."""
    animals, task = run.tables["animals"].set_index("animal"), fits.data.task
    if (asked := task_options(run.study.settings, task.name).compare_priors_by) is not None:
        require_columns(animals, asked)
        return animals[list(dict.fromkeys(asked))]
    fitted = animals.loc[[fit.unit.columns["animal"] for fit in fits.main]]
    usual = animal_factors(run) if task.models.compares_priors else []
    sizes = {factor: fitted[factor].dropna().astype("str").value_counts() for factor in usual}
    return animals[
        [factor for factor, n in sizes.items() if len(n) > 1 and n.min() >= MIN_EM_UNITS]
    ]
