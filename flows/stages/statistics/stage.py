"""The statistics stage."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.compulsivity import compulsivity_groups
from behaviour.statistics.variables import choices
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.stages.sessions.tables import session_factors
from flows.stages.statistics import plan
from flows.stages.statistics.defaults import default_analyses, default_correlations
from flows.stages.statistics.methods import methods_paragraphs
from flows.stages.statistics.plan import CorrelationJob, ModelJob
from flows.stages.statistics.report import Frames, add_sections
from flows.stages.statistics.sources import animal_table, own_table
from flows.stages.statistics.steps import run_correlations, run_models
from flows.study.settings.statistics import Correlation, ModelAnalysis
from flows.study.tables.catalogue import TABLES

Asked = ModelAnalysis | Correlation
Job = ModelJob | CorrelationJob


def run_stage(run: Run) -> StageResult:
    result, settings = StageResult(), run.study.settings.statistics
    if settings.compulsivity.table:
        _add_compulsivity(run, settings.compulsivity.table, result)
        run = replace(run, tables=run.tables | result.tables)
    _check_factors(run, result)
    jobs: list[Job] = []
    for asked in _wanted(run):
        try:
            if isinstance(asked, ModelAnalysis):
                jobs += plan.model_jobs(run, asked)
            else:
                jobs.append(plan.correlation_job(run, asked))
        except InputError as error:
            result.problems.append(Problem(f"analysis {asked.name}", str(error)))
    finished = _run_jobs(run, jobs, result)
    result.tables |= _joined_tables(finished)
    models = [(job, frames) for job, frames in finished if isinstance(job, ModelJob)]
    pairs = [(job, frames) for job, frames in finished if isinstance(job, CorrelationJob)]
    add_sections(run, result, models, pairs)
    result.methods += methods_paragraphs(run, models, pairs)
    return result


def _add_compulsivity(run: Run, file: str, result: StageResult) -> None:
    settings = run.study.settings.statistics.compulsivity
    try:
        result.tables["compulsivity"] = compulsivity_groups(
            own_table(run, file, ["session", "shocks"]),
            last_sessions=settings.last_sessions,
            n_groups=settings.groups,
        )
    except InputError as error:
        result.problems.append(Problem(f"compulsivity groups from {file}", str(error)))


def _check_factors(run: Run, result: StageResult) -> None:
    """A misspelt factor would otherwise just be missing from every model."""
    if not default_analyses(run):
        return
    known = [*animal_table(run), *run.tables["timepoints"], "session"]
    known += session_factors(run.tables["sessions"]) if "sessions" in run.tables else []
    for factor in run.study.settings.design.factors:
        if factor not in known:
            reason = f"{factor!r} is no factor of the animals, time points or sessions."
            result.problems.append(Problem("design.factors", f"{reason} {choices(factor, known)}"))


def _wanted(run: Run) -> list[Asked]:
    """A declared analysis takes the place of a default one with its name."""
    settings = run.study.settings.statistics
    declared: list[Asked] = [*settings.analyses, *settings.correlations]
    defaults: list[Asked] = []
    if settings.keep_defaults or not settings.analyses:
        defaults += default_analyses(run)
    if settings.keep_defaults or not settings.correlations:
        defaults += default_correlations(run)
    taken = {asked.name.casefold() for asked in declared}
    return declared + [asked for asked in defaults if asked.name.casefold() not in taken]


def _run_jobs(run: Run, jobs: list[Job], result: StageResult) -> list[tuple[Job, Frames]]:
    finished = []
    outcomes = run.runner.run("test the outcomes", [_step(run, job) for job in jobs])
    for job, done in zip(jobs, outcomes, strict=True):
        name, frames = job.asked.name, {}
        for file, path in done.files.items():
            if path.suffix == ".parquet":
                frames[path.stem] = pd.read_parquet(path)
            else:
                result.files[f"analyses/{name}/{file}"] = path
        if error := done.error or _reason_for_no_fit(run, job, frames):
            result.problems.append(Problem(f"analysis {name}", error))
        if not done.error:
            finished.append((job, frames))
    return finished


def _reason_for_no_fit(run: Run, job: Job, frames: Frames) -> str | None:
    """A study's first days give the default analyses too little data, which is nobody's fault."""
    declared = [asked.name for asked in run.study.settings.statistics.analyses]
    if job.asked.name in declared and frames["models"]["reason"].notna().all():
        return str(frames["models"]["reason"].iloc[0])
    return None


def _step(run: Run, job: Job) -> Step:
    function: Callable[..., None]
    arguments: dict[str, Any]
    if isinstance(job, ModelJob):
        function, arguments = run_models, {"rows": job.rows, "analysis": job.analysis}
    else:
        function, arguments = run_correlations, {"x": job.x, "y": job.y, "animals": job.animals}
        arguments |= {"method": job.asked.method, "control": job.control}
    folder = run.study.derivatives / "statistics" / job.asked.name
    return Step(f"analyse {job.asked.name}", function, arguments, writes_to=folder)


def _joined_tables(finished: list[tuple[Job, Frames]]) -> Frames:
    parts = defaultdict(list)
    for job, frames in finished:
        labels: dict[str, str | None] = {"analysis": job.asked.name}
        if isinstance(job, CorrelationJob):
            labels |= dict(zip(("x.timepoint", "y.timepoint"), job.timepoints, strict=True))
            labels["control"] = job.asked.control
        for name in frames.keys() & TABLES.keys():
            frame = frames[name]
            parts[name].append(
                TABLES[name].conform(frame.assign(**labels) if len(frame) else frame[[]])
            )
    return {name: pd.concat(parts[name], ignore_index=True) for name in TABLES if name in parts}
