"""What an analysis of a task's tables takes from its sessions: their order, and their choices."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from behaviour.fitting.histories import order_notes
from behaviour.fitting.units import Unit
from behaviour.modelling.data import prepare_data
from behaviour.modelling.effects import ValuesToTest, values_to_test
from behaviour.modelling.specs import ModelSpec
from behaviour.statistics.formula import Formula
from behaviour.tasks.registry import get_task
from flows.engine.stage import Run, StageResult
from flows.stages.fits.executor import StepExecutor
from flows.stages.fits.plan import study_sessions, study_specs
from flows.stages.sessions.tables import session_factors
from flows.study.settings.by_task import task_options
from flows.study.settings.statistics import ModelAnalysis
from flows.study.tables.schema import ANALYSED

_AFRESH = (
    "These fits start each session afresh. If the animals remember the day before, that order "
    "makes false effects here: test pooled fits of a model with +carry instead."
)


def tested_values(
    run: Run, asked: ModelAnalysis, rows: pd.DataFrame, formula: Formula
) -> ValuesToTest:
    """The rows of an analysis, with pseudo-values for parameters that need the population."""
    is_of_fits = asked.table == "parameters" and "fits" in run.tables
    if not is_of_fits or asked.value not in (None, "estimate"):
        return ValuesToTest(rows, False, [])
    n_trials = run.tables["fits"].set_index("fit_id")["n_trials"]
    # The fits stage has already reported whatever could not be fitted.
    executor = StepExecutor(run, StageResult())
    find_units = partial(_find_units, run, str(asked.task), executor)
    how = asked.parameter_tests or run.study.settings.statistics.parameter_tests
    estimates = run.tables["parameters"].join(n_trials, on="fit_id")
    return values_to_test(
        rows.reset_index(drop=True), estimates, formula, how, find_units, executor, asked.name
    )


def order_cautions(
    run: Run, asked: ModelAnalysis, rows: pd.DataFrame, formula: Formula
) -> list[str]:
    """On each of the formula's session factors that is confounded with the order of days."""
    if asked.task is None or "sessions" not in run.tables:
        return []
    sessions = run.tables["sessions"]
    is_used = sessions["status"].isin(ANALYSED) & sessions["animal"].isin(rows["animal"])
    sessions = sessions[is_used & (sessions["task"] == asked.task)]
    notes = order_notes(sessions, [f for f in session_factors(sessions) if f in formula.columns])
    if notes and asked.table == "parameters" and _start_afresh(run, asked.task, rows):
        notes.append(_AFRESH)
    return notes


def _start_afresh(run: Run, task: str, rows: pd.DataFrame) -> bool:
    """Whether any of these fits carries nothing from one session to the next."""
    fits = run.tables["fits"][run.tables["fits"]["fit_id"].isin(rows["fit_id"])]
    options = task_options(run.study.settings, task)
    specs = study_specs(get_task(task), options, run.study.root, list(fits["model"].unique()))
    links = all(spec.model.links_sessions for spec in specs.values())
    return not links or bool((fits["unit"] == "session").any())


def _find_units(
    run: Run, task: str, executor: StepExecutor, model: str, kind: str
) -> tuple[ModelSpec, Sequence[Unit]]:
    source = study_sessions(run, task)
    specs = study_specs(source.task, task_options(run.study.settings, task), run.study.root)
    data = prepare_data(source, [spec.model for spec in specs.values()], executor)
    return specs[model], data.units(kind)
