"""Checks of the main fits: per-trial values, simulated behaviour, and recovery."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from behaviour.fitting.replay import FittedAnimal
from behaviour.fitting.tables import Fitted, stack_columns
from behaviour.fitting.units import KEYS
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step, StepResult
from flows.stages.fits.check_steps import check_case, count_response_times, recover_model
from flows.stages.fits.inputs import TaskData, study_cases
from flows.stages.fits.plan import Job, Plan


def folder_for(run: Run, name: str) -> Path:
    """An animal's ID need not be safe as a folder's name."""
    return run.study.derivatives / "fits" / hashlib.sha256(name.encode()).hexdigest()[:16]


def grouped_problems(steps: Sequence[Step], results: Sequence[StepResult]) -> list[Problem]:
    pairs = zip(steps, results, strict=True)
    return by_cause((step.name, done.error) for step, done in pairs if done.error)


def by_cause(failures: Iterable[tuple[str, str]]) -> list[Problem]:
    """One problem for each reason, from pairs of what failed and why."""
    failed: dict[str, list[str]] = {}
    for name, reason in failures:
        failed.setdefault(reason, []).append(name)
    return [
        Problem(names[0] + f" and {len(names) - 1} more" * (len(names) > 1), reason)
        for reason, names in failed.items()
    ]


def check_response_times(
    run: Run,
    result: StageResult,
    plan: Plan,
    data: TaskData,
    fitted: Mapping[Job, Sequence[Fitted]],
) -> dict[str, pd.DataFrame]:
    """The times that each diffusion model expects, beside the observed ones."""
    steps = [
        Step(
            f"count the response times of {case.name} by {job[0]}",
            count_response_times,
            {"spec": plan.specs[job[0]], "case": case},
        )
        for job in plan.diffusion
        for case in study_cases(run, data, fitted[job])
    ]
    done = run.runner.run("check response times", steps)
    result.problems += grouped_problems(steps, done)
    return stack_columns({"response_times": each.value} for each in done if not each.error)


def check_fits(
    run: Run, result: StageResult, plan: Plan, data: TaskData, main: Sequence[Fitted]
) -> dict[str, pd.DataFrame]:
    if not plan.task.replay:
        return {}
    sessions, settings, cases = data.sessions, run.study.settings, study_cases(run, data, main)
    tables = _simulate(run, result, plan, cases)
    keys = sessions[["session_id", *KEYS, "session"]]
    for name in tables.keys() & {"trial_values", "predicted_measures"}:
        tables[name] = tables[name].merge(keys, on="session_id", how="left")
    if settings.fitting.recovery_simulations:
        tables |= _recover(run, result, plan, cases)
    return tables


def _simulate(
    run: Run, result: StageResult, plan: Plan, cases: Sequence[FittedAnimal]
) -> dict[str, pd.DataFrame]:
    steps = [
        Step(
            f"check the fit of {case.name}",
            check_case,
            {"spec": plan.specs[plan.main[0]], "case": case},
            writes_to=folder_for(run, case.name),
        )
        for case in cases
    ]
    done = list(zip(cases, run.runner.run("check fits", steps), strict=True))
    result.problems += [Problem(f"check of {case.name}", d.error) for case, d in done if d.error]
    checked = [each for _, each in done if not each.error]
    values = [
        pq.ParquetFile(path).read(use_threads=False)
        for each in checked
        for path in each.files.values()
    ]
    tables = stack_columns(each.value for each in checked)
    return {"trial_values": pa.concat_tables(values).to_pandas(), **tables} if values else tables


def _recover(
    run: Run, result: StageResult, plan: Plan, cases: Sequence[FittedAnimal]
) -> dict[str, pd.DataFrame]:
    rivals = [plan.specs[model] for model, *how in plan.jobs if tuple(how) == plan.main[1:]]
    common = {
        "rivals": rivals,
        "method": plan.main[1],
        "cases": cases,
        "simulations": run.study.settings.fitting.recovery_simulations,
    }
    steps = [
        Step(
            f"recover {spec.name} in {plan.task.name}",
            recover_model,
            {"spec": spec, **common},
            isolated=True,
        )
        for spec in rivals
    ]
    done = run.runner.run("recover models", steps)
    result.problems += [Problem("recovery", e) for e in dict.fromkeys(d.error for d in done) if e]
    tables = stack_columns(each.value for each in done if not each.error)
    return {name: table.assign(task=plan.task.name) for name, table in tables.items()}
