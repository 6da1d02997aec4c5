"""The hierarchical part of the behaviour stage: one analysis for each [[hierarchical]] section."""

from dataclasses import fields
from functools import partial

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.request import McmcRequest
from behaviour.fitting.tables import fit_tables, stack
from behaviour.modelling.calls import Tables
from behaviour.modelling.data import prepare_data
from behaviour.modelling.executor import Executor
from behaviour.modelling.mcmc import HierarchicalFits, sample_all
from behaviour.statistics.formula import crossed, parse_formula
from behaviour.statistics.layout import testable_factors
from behaviour.statistics.variables import choices, require_columns
from flows.engine.stage import Problem, Run, StageResult
from flows.errors import USER_ERRORS, describe
from flows.stages.fits.executor import StepExecutor
from flows.stages.fits.plan import study_sessions, study_specs
from flows.stages.hierarchical import report
from flows.stages.statistics.plan import with_covariates
from flows.stages.statistics.sources import with_design, with_named_columns
from flows.study.settings.by_task import task_options
from flows.study.settings.hierarchical import Hierarchical

UNIT_TABLES = ("fits", "fit_sessions", "parameters")


def run_stage(run: Run) -> StageResult:
    result, analyses = StageResult(), []
    if not len(run.tables.get("trials", ())):
        return result
    for asked in run.study.settings.hierarchical:
        try:
            analyses.append((asked, _plan(run, result, asked)))
        except USER_ERRORS as error:
            result.problems.append(Problem(f"hierarchical fit {asked.name}", describe(error)))
    sample_all([fits for _, fits in analyses], StepExecutor(run, result))
    parts = [_finish(run, result, asked, fits) for asked, fits in analyses if fits.fitted]
    earlier = {name: run.tables[name] for name in UNIT_TABLES if name in run.tables}
    result.tables = stack([earlier, *parts]) if parts else {}
    return result


def _plan(run: Run, result: StageResult, asked: Hierarchical) -> HierarchicalFits:
    source, executor = study_sessions(run, _task_name(run, asked)), StepExecutor(run, result)
    task, options = source.task, task_options(run.study.settings, source.task.name)
    names = asked.models or [options.main_model or task.models.main]
    specs = study_specs(task, options, run.study.root, names)
    result.also_read += [file for spec in specs.values() for file in spec.files]
    data = prepare_data(source, [spec.model for spec in specs.values()], executor)
    pools_animals = options.fitted_alike and options.main_unit == "animal"
    unit = asked.unit or ("animal" if pools_animals else "timepoint")
    shared = [each.name for each in fields(McmcRequest) if each.name != "formula"]
    request = McmcRequest(**{name: getattr(asked, name) for name in shared})
    add_predictors = partial(_with_predictors, run, asked, executor)
    clusters = run.study.settings.design.clusters
    return HierarchicalFits(
        data, specs, unit, request, add_predictors, executor, asked.name, clusters
    )


def _task_name(run: Run, asked: Hierarchical) -> str:
    names = sorted(run.tables["trials"]["task"].unique())
    if asked.task is None and len(names) > 1:
        raise InputError(f"The study has the tasks {', '.join(names)}. Name one as its `task`.")
    if asked.task not in (None, *names):
        raise InputError(f"The study has no {asked.task} task. {choices(asked.task or '', names)}")
    return asked.task or names[0]


def _with_predictors(
    run: Run, asked: Hierarchical, executor: Executor, rows: pd.DataFrame
) -> tuple[pd.DataFrame, str]:
    """The units' rows with the study's design, and the formula."""
    rows = with_design(run, rows)
    for covariate in asked.covariates:
        rows = with_covariates(run, rows, covariate)
    formula, design = asked.formula, run.study.settings.design.factors
    widest = formula or crossed(design, "factor({})") or "1"
    rows = with_named_columns(run, rows, parse_formula(widest, rows.columns))
    if formula is None:
        factors, notes = testable_factors(rows, design, "these sessions")
        formula = crossed(factors, "factor({})") or "1"
        for note in notes:
            executor.note(note)
    require_columns(rows, parse_formula(formula, rows.columns).columns)
    return rows, formula


def _finish(run: Run, result: StageResult, asked: Hierarchical, fits: HierarchicalFits) -> Tables:
    compare = len(fits.jobs) > 1 if asked.compare is None else asked.compare
    tables = fits.summary_tables | fits.examine(compare=compare, simulate=True)
    if asked.bayes_factors and len(weighed := fits.posterior_bayes_factors):
        tables["posterior_bayes_factors"] = weighed
    files = {m: f"hierarchical/{asked.name}/{fits.file_names[m]}.nc" for m in fits.draws_files}
    result.files |= {files[model]: path for model, path in fits.draws_files.items()}
    rows = tables["posterior_fits"]
    tables["posterior_fits"] = rows.assign(file=rows["model"].map(files))
    report.describe(run, result, asked, fits, tables)
    del tables["traces"]
    labels = {"analysis": asked.name, "task": fits.data.task.name}
    tables = {name: table.assign(**labels) for name, table in tables.items()}
    # No role: these estimates are drawn toward their own group, and no test may take them.
    fitted = [each for of_model in fits.fitted.values() for each in of_model]
    for name, table in fit_tables(fitted, [None] * len(fitted)).items():
        table["fit_id"] += f":{asked.name}"
        tables[name] = table if name == "fit_sessions" else table.assign(analysis=asked.name)
    return tables
