"""The hierarchical part of the behaviour stage. A step for each model samples; others follow it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from behaviour.fitting.hierarchical.cautions import failure_message
from behaviour.fitting.tables import Fitted, fit_tables, stack
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step, StepResult
from flows.errors import USER_ERRORS, describe
from flows.stages.hierarchical import report, steps
from flows.stages.hierarchical.figures import file_names
from flows.stages.hierarchical.plan import Plan, make_plan

UNIT_TABLES = ("fits", "fit_sessions", "parameters")
# A draw holds a number for each effect, and a few copies of it are alive at once.
_GB_PER_UNIT_DRAW = 6e-7


@dataclass
class _Fit:
    """One model of one analysis, and what its steps have given so far."""

    plan: Plan
    model: str
    chains: Path | None = None
    units: list[Fitted] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.model} in {self.plan.asked.name}"

    @property
    def place(self) -> str:
        return f"hierarchical/{self.plan.asked.name}/{file_names(list(self.plan.jobs))[self.model]}"


def run_stage(run: Run) -> StageResult:
    result, plans = StageResult(), []
    if not len(run.tables.get("trials", ())):
        return result
    for asked in run.study.settings.hierarchical:
        try:
            plans.append(make_plan(run, asked))
        except USER_ERRORS as error:
            result.problems.append(Problem(f"hierarchical fit {asked.name}", describe(error)))
    if not plans:
        return result
    fits = _sample(run, result, [_Fit(plan, model) for plan in plans for model in plan.jobs])
    fits = _summarise(run, result, fits)
    _examine(run, result, fits)
    parts = [
        _finish(run, result, plan, own)
        for plan in plans
        if (own := [fit for fit in fits if fit.plan is plan])
    ]
    earlier = {name: run.tables[name] for name in UNIT_TABLES if name in run.tables}
    result.tables = stack([earlier, *parts]) if parts else {}
    return result


def _step(
    run: Run,
    fit: _Fit,
    verb: str,
    function: Callable[..., Any],
    arguments: Mapping[str, Any],
    **tuning: Any,
) -> Step:
    job, asked = fit.plan.jobs[fit.model], fit.plan.asked
    return Step(
        f"{verb} {fit.title}",
        function,
        {"job": job, **arguments} | ({"chains": fit.chains} if fit.chains else {}),
        writes_to=run.study.derivatives / fit.place,
        isolated=fit.chains is None,
        memory_gb=0.5 + _GB_PER_UNIT_DRAW * len(job.units) * asked.chains * asked.draws,
        tuning=tuning,
    )


def _run(
    run: Run, result: StageResult, title: str, planned: list[tuple[_Fit, Step]]
) -> list[tuple[_Fit, StepResult]]:
    """The steps that succeeded. Their tables are added to their fits."""
    succeeded = []
    outcomes = run.runner.run(title, [step for _, step in planned])
    for (fit, step), done in zip(planned, outcomes, strict=True):
        if done.error:
            result.problems.append(Problem(step.name, done.error))
        else:
            fit.tables |= steps.read_tables(done.files)
            succeeded.append((fit, done))
    return succeeded


def _sample(run: Run, result: StageResult, fits: list[_Fit]) -> list[_Fit]:
    threads = max(1, (run.study.settings.workers or os.cpu_count() or 1) // len(fits))
    planned = []
    for fit in fits:
        arguments = {"sampling": fit.plan.sampling}
        step = _step(
            run, fit, "sample", steps.sample_job, arguments, threads=threads, title=fit.title
        )
        planned.append((fit, step))
    for fit, done in _run(run, result, "sample posteriors", planned):
        fit.chains = done.files[steps.CHAINS]
    return [fit for fit in fits if fit.chains]


def _summarise(run: Run, result: StageResult, fits: list[_Fit]) -> list[_Fit]:
    planned = []
    for fit in fits:
        arguments = {"contrasts": fit.plan.asked.contrasts}
        planned.append((fit, _step(run, fit, "summarise", steps.summarise_job, arguments)))
    for fit, done in _run(run, result, "summarise posteriors", planned):
        summaries = zip(fit.plan.units, done.value, strict=True)
        fit.units = [Fitted(unit, fit.model, "mcmc", summary) for unit, summary in summaries]
        file, row = f"{fit.place}.nc", fit.tables["posterior_fits"]
        result.files[file], row["file"] = done.files[steps.DRAWS], file
        if not row["converged"].item():
            message = failure_message(fit.model, row["reason"].item())
            result.problems.append(Problem(f"hierarchical fit {fit.plan.asked.name}", message))
    return [fit for fit in fits if fit.units]


def _examine(run: Run, result: StageResult, fits: list[_Fit]) -> None:
    planned = []
    for fit in fits:
        asked = fit.plan.asked
        if len(fit.plan.jobs) > 1 if asked.compare is None else asked.compare:
            how = {"left_out": asked.leave_out, "seed": asked.seed}
            planned.append((fit, _step(run, fit, "assess", steps.assess_job, how)))
        cases = {"cases": fit.plan.cases(fit.units), "seed": asked.seed}
        planned.append((fit, _step(run, fit, "simulate from", steps.check_job, cases)))
    _run(run, result, "compare and check posteriors", planned)


def _finish(run: Run, result: StageResult, plan: Plan, fits: list[_Fit]) -> dict[str, pd.DataFrame]:
    from behaviour.fitting.hierarchical.comparison import compare

    name, tables = plan.asked.name, stack(fit.tables for fit in fits)
    if "posterior_loo" in tables:
        tables["posterior_comparison"] = compare(
            tables["posterior_comparison"], tables["posterior_loo"]
        )
    report.describe(run, result, plan, tables)
    del tables["traces"]
    tables = {key: each.assign(analysis=name, task=plan.task.name) for key, each in tables.items()}
    # No role: these estimates are drawn toward their own group, and no test may take them.
    fitted = [each for fit in fits for each in fit.units]
    for key, table in fit_tables(fitted, [None] * len(fitted)).items():
        table["fit_id"] += f":{name}"
        tables[key] = table if key == "fit_sessions" else table.assign(analysis=name)
    return tables
