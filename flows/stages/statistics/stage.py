"""The statistics stage: mixed models and correlations of the tables that other stages made."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.readers.user_columns import disagree
from behaviour.statistics.analysis import MixedModels
from behaviour.statistics.compulsivity import compulsivity_groups
from behaviour.statistics.variables import choices
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.stages.sessions.tables import session_factors
from flows.stages.statistics.defaults import default_analyses, default_correlations
from flows.stages.statistics.methods import methods_paragraphs
from flows.stages.statistics.plan import CorrelationJob, ModelJob, correlation_job, model_jobs
from flows.stages.statistics.report import FinishedCorrelations, FinishedModels, add_sections
from flows.stages.statistics.sources import animal_table, own_table
from flows.stages.statistics.steps import run_correlations, run_models
from flows.study.settings.statistics import Correlation, ModelAnalysis
from flows.study.tables.catalogue import TABLES

Asked = ModelAnalysis | Correlation
Job = ModelJob | CorrelationJob


def run_stage(run: Run) -> StageResult:
    """Run every analysis. One that is at fault becomes a problem, and the others still run."""
    result, settings = StageResult(), run.study.settings.statistics
    if settings.compulsivity.table:
        _add_compulsivity(run, settings.compulsivity.table, result)
        run = replace(run, tables=run.tables | result.tables)
    _check_factors(run, result)
    jobs: list[Job] = []
    for asked in _wanted(run):
        try:
            if isinstance(asked, ModelAnalysis):
                jobs += model_jobs(run, asked)
            else:
                jobs.append(correlation_job(run, asked))
        except InputError as error:
            result.problems.append(Problem(f"analysis {asked.name}", str(error)))
    finished = _run_jobs(run, jobs, result)
    models = [(job, value) for job, value in finished if isinstance(job, ModelJob)]
    pairs = [(job, value) for job, value in finished if isinstance(job, CorrelationJob)]
    result.problems += _unfitted(run, models)
    result.tables |= _joined_tables(models, pairs)
    add_sections(run, result, models, pairs)
    result.methods += methods_paragraphs(run, models, pairs)
    return result


def _add_compulsivity(run: Run, file: str, result: StageResult) -> None:
    settings = run.study.settings.statistics.compulsivity
    try:
        groups = compulsivity_groups(
            own_table(run, file, ["session", "shocks"]),
            last_sessions=settings.last_sessions,
            n_groups=settings.groups,
        )
        listed = run.tables["animals"].set_index("animal").reindex(groups["animal"])
        for name in listed.columns.intersection(["compulsivity", "mean_shocks"]):
            if (differs := disagree(groups[name], listed[name])).any():
                raise InputError(
                    f"The animals table has a column {name} too, and differs for "
                    f"{groups['animal'][differs].iloc[0]}. Rename that column."
                )
        result.tables["compulsivity"] = groups
    except InputError as error:
        result.problems.append(Problem(f"compulsivity groups from {file}", str(error)))


def _check_factors(run: Run, result: StageResult) -> None:
    """Report a misspelt factor, which would otherwise just be missing from every model."""
    if not default_analyses(run):
        return
    known = [*animal_table(run), *run.tables["timepoints"], "session"]
    known += session_factors(run.tables["sessions"]) if "sessions" in run.tables else []
    for factor in run.study.settings.design.factors:
        if factor not in known:
            reason = f"{factor!r} is no factor of the animals, time points or sessions."
            result.problems.append(Problem("design.factors", f"{reason} {choices(factor, known)}"))


def _wanted(run: Run) -> list[Asked]:
    """The declared analyses, and the default ones whose names those have not taken."""
    settings = run.study.settings.statistics
    declared: list[Asked] = [*settings.analyses, *settings.correlations]
    defaults: list[Asked] = []
    if settings.keep_defaults or not settings.analyses:
        defaults += default_analyses(run)
    if settings.keep_defaults or not settings.correlations:
        defaults += default_correlations(run)
    taken = {asked.name.casefold() for asked in declared}
    return declared + [asked for asked in defaults if asked.name.casefold() not in taken]


def _run_jobs(run: Run, jobs: list[Job], result: StageResult) -> list[tuple[Job, Any]]:
    """Each job that succeeded, with what its step returned."""
    finished = []
    outcomes = run.runner.run("test the outcomes", [_step(run, job) for job in jobs])
    for job, done in zip(jobs, outcomes, strict=True):
        name = job.asked.name
        result.files |= {f"analyses/{name}/{file}": path for file, path in done.files.items()}
        if done.error:
            result.problems.append(Problem(f"analysis {name}", done.error))
        else:
            finished.append((job, done.value))
    return finished


def _step(run: Run, job: Job) -> Step:
    function: Callable[..., MixedModels | pd.DataFrame]
    arguments: dict[str, Any]
    if isinstance(job, ModelJob):
        function, arguments = run_models, {"rows": job.rows, "analysis": job.analysis}
    else:
        function, arguments = run_correlations, {"x": job.x, "y": job.y, "animals": job.animals}
        arguments |= {"method": job.asked.method, "control": job.control, "clusters": job.clusters}
    folder = run.study.derivatives / "statistics" / job.asked.name
    return Step(f"analyse {job.asked.name}", function, arguments, writes_to=folder)


def _unfitted(run: Run, models: FinishedModels) -> list[Problem]:
    """A problem for each declared analysis in which no outcome could be fitted.

    The default analyses get none, since a study's first days always give them too little data.
    """
    declared = [asked.name for asked in run.study.settings.statistics.analyses]
    return [
        Problem(f"analysis {job.asked.name}", str(found.models["reason"].iloc[0]))
        for job, found in models
        if job.asked.name in declared and not found.formulas
    ]


def _joined_tables(models: FinishedModels, pairs: FinishedCorrelations) -> dict[str, pd.DataFrame]:
    parts = defaultdict(list)
    for job, found in models:
        for name, table in found.tables.items():
            parts[name].append(table.assign(analysis=job.asked.name))
    for pair, table in pairs:
        labels = dict(zip(("x.timepoint", "y.timepoint"), pair.timepoints, strict=True))
        labels |= {"analysis": pair.asked.name, "control": pair.asked.control}
        parts["correlations"].append(table.assign(**labels))
    return {
        name: pd.concat(
            [TABLES[name].conform(part if len(part) else part[[]]) for part in parts[name]],
            ignore_index=True,
        )
        for name in TABLES
        if name in parts
    }
