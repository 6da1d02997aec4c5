"""The fits stage: for each task, every model on every unit, then their comparison and checks."""

from collections.abc import Mapping, Sequence

import pandas as pd

from behaviour.fitting.comparison import compare_models, compare_pairs
from behaviour.fitting.tables import Fitted, fit_tables, stack
from behaviour.fitting.units import Unit
from behaviour.tasks.record import TASK_NAMES
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.errors import USER_ERRORS
from flows.stages.fits.accounts import describe_task
from flows.stages.fits.checks import by_cause, check_fits, check_response_times, grouped_problems
from flows.stages.fits.extras import FEWEST_FOR_A_PRIOR, group_priors, own_fit_tables
from flows.stages.fits.inputs import TaskData, task_data
from flows.stages.fits.plan import Job, Plan, make_plan
from flows.stages.fits.report import describe_fits
from flows.stages.fits.steps import fit_population, fit_unit


def run_stage(run: Run) -> StageResult:
    result, parts = StageResult(), []
    trials = run.tables.get("trials", pd.DataFrame())
    for name in sorted(trials["task"].unique(), key=TASK_NAMES.index) if len(trials) else ():
        try:
            parts.append(_fit_task(run, result, task_data(run, name)))
        except USER_ERRORS as error:
            result.problems.append(Problem(f"model fits of the {name} task", str(error)))
    result.tables |= stack(parts)
    return result


def _fit_task(run: Run, result: StageResult, data: TaskData) -> dict[str, pd.DataFrame]:
    plan = _plan(run, data)
    if data.refusal:
        result.problems.append(Problem("model fits", data.refusal))
    fitted = _fit(run, result, plan, {kind: data.units(kind) for kind in {j[2] for j in plan.jobs}})
    tables = _tables(plan, fitted) if any(fitted.values()) else {}
    if main := fitted[plan.main]:
        tables |= check_fits(run, result, plan, data, main)
        tables |= check_response_times(run, result, plan, data, fitted)
        tables |= own_fit_tables(run, result, plan, data, main)
        tables |= group_priors(run, result, plan, data, main)
    describe_task(run, result, data, tables)
    if main:
        describe_fits(run, result, plan, tables, data)
    return tables


def _plan(run: Run, data: TaskData) -> Plan:
    """Empirical Bayes learns its prior from the animals, and a study's first days have too few."""
    own, task = data.own, data.task
    by_default = own.main_method is None and task.models.method == "em"
    if by_default and len(data.units(own.main_unit or "timepoint")) < FEWEST_FOR_A_PRIOR:
        own = own.model_copy(update={"main_method": "map"})
    return make_plan(task, run.study.settings.fitting, run.study.root, own)


def _tables(plan: Plan, fitted: Mapping[Job, Sequence[Fitted]]) -> dict[str, pd.DataFrame]:
    roles = [plan.role(job) for job, of_job in fitted.items() for _ in of_job]
    tables = fit_tables([each for of_job in fitted.values() for each in of_job], roles)
    models = {name: spec.model for name, spec in plan.specs.items()}
    tables["model_comparison"] = compare_models(tables["fits"])
    tables["model_pairs"] = compare_pairs(tables["fits"], models)
    return tables


def _steps(plan: Plan, job: Job, units: Sequence[Unit]) -> list[Step]:
    model, method, kind = job
    spec = plan.specs[model]
    if method == "em":
        name = f"fit {model} by em to every {plan.task.name} {kind}"
        arguments = {"spec": spec, "units": [unit.choices for unit in units]}
        # It would hold up a batch of small fits. With none, a running worker spares it a start.
        among_small = any(other != "em" for _, other, _ in plan.jobs)
        return [Step(name, fit_population, arguments, isolated=among_small)]
    return [
        Step(
            f"fit {model} by {method} to {unit.id}",
            fit_unit,
            {"spec": spec, "method": method, "choices": unit.choices},
        )
        for unit in units
    ]


def _fit(
    run: Run, result: StageResult, plan: Plan, units: Mapping[str, Sequence[Unit]]
) -> dict[Job, list[Fitted]]:
    """The fits that succeeded. Each cause of failure becomes one problem."""
    planned = [
        (index, job, step)
        for job in plan.jobs
        for index, step in enumerate(_steps(plan, job, units[job[2]]))
    ]
    # Unit by unit, so that every batch has its share of the slow models.
    planned.sort(key=lambda each: each[0])
    results = run.runner.run(f"fit {plan.task.name} models", [step for _, _, step in planned])
    fitted: dict[Job, list[Fitted]] = {job: [] for job in plan.jobs}
    result.problems += grouped_problems([step for _, _, step in planned], results)
    for (index, job, _), done in zip(planned, results, strict=True):
        model, method, kind = job
        if done.error:
            continue
        if method == "em":
            pairs = list(zip(units[kind], done.value, strict=True))
            fitted[job] = [Fitted(u, model, method, s) for u, s in pairs if isinstance(s, dict)]
            refused = [(f"fit {model} by em to {u.id}", s) for u, s in pairs if isinstance(s, str)]
            result.problems += by_cause(refused)
        else:
            fitted[job].append(Fitted(units[kind][index], model, method, done.value))
    return fitted
