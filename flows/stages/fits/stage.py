"""The fits stage: every model on every unit, then their comparison and checks."""

from collections.abc import Mapping, Sequence

import pandas as pd

from behaviour.fitting.choices import Choices, by_session
from behaviour.fitting.comparison import compare_models, compare_pairs
from behaviour.fitting.tables import Fitted, fit_tables, stack
from behaviour.fitting.units import Unit, make_units, split_fittable
from behaviour.tasks.record import get_task
from flows.stages.fits.checks import check_fits
from flows.stages.fits.plan import Job, Plan, make_plan
from flows.stages.fits.report import describe_fits
from flows.stages.fits.steps import fit_population, fit_unit
from flows.stages.sessions.tables import session_factors
from flows.stages.stage import Problem, Run, StageResult
from flows.study.steps.step import Step


def run_stage(run: Run) -> StageResult:
    result = StageResult()
    trials = run.tables.get("trials", pd.DataFrame())
    if trials.empty:
        return result
    included = trials[trials["included"].to_numpy(dtype=bool)]
    result.tables |= stack(
        _fit_task(run, result, str(name), of_task) for name, of_task in included.groupby("task")
    )
    return result


def _fit_task(
    run: Run, result: StageResult, task: str, trials: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    plan = make_plan(get_task(task), run.study.settings.fitting, run.study.root)
    trials, refusal = split_fittable(trials)
    if refusal:
        result.problems.append(Problem("model fits", refusal))
    choices = by_session(trials, plan.task.choices)
    fitted = _fit(run, result, plan, _units(run, plan, choices))
    if not any(fitted.values()):
        return {}
    roles = [plan.role(job) for job, of_job in fitted.items() for _ in of_job]
    tables = fit_tables([each for of_job in fitted.values() for each in of_job], roles)
    models = {name: spec.model for name, spec in plan.specs.items()}
    tables["model_comparison"] = compare_models(tables["fits"])
    tables["model_pairs"] = compare_pairs(tables["fits"], models)
    if fitted[plan.main]:
        tables |= check_fits(run, result, plan, fitted[plan.main])
        describe_fits(run, result, plan, tables, choices)
    return tables


def _units(run: Run, plan: Plan, choices: Mapping[str, Choices]) -> dict[str, list[Unit]]:
    sessions, conditions = run.tables["sessions"], run.study.settings.fitting.conditions
    factors = session_factors(sessions)
    return {
        kind: make_units(sessions, choices, kind, factors=factors, conditions=conditions)
        for kind in {kind for _, _, kind in plan.jobs}
    }


def _steps(plan: Plan, job: Job, units: Sequence[Unit]) -> list[Step]:
    model, method, kind = job
    spec = plan.specs[model]
    if method == "em":
        name = f"fit {model} by em to every {plan.task.name} {kind}"
        arguments = {"spec": spec, "units": [unit.choices for unit in units]}
        return [Step(name, fit_population, arguments, isolated=True)]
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
    results = run.runner.run("fit models", [step for _, _, step in planned])
    fitted: dict[Job, list[Fitted]] = {job: [] for job in plan.jobs}
    failed: dict[str, list[str]] = {}
    for (index, job, step), done in zip(planned, results, strict=True):
        model, method, kind = job
        if done.error:
            failed.setdefault(done.error, []).append(step.name)
        elif method == "em":
            summaries = zip(units[kind], done.value, strict=True)
            fitted[job] = [Fitted(unit, model, method, summary) for unit, summary in summaries]
        else:
            fitted[job].append(Fitted(units[kind][index], model, method, done.value))
    for error, names in failed.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        result.problems.append(Problem(names[0] + more, error))
    return fitted
