"""What a [[hierarchical]] section asks for, checked before anything is sampled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.request import Sampling, Structure
from behaviour.fitting.replay import FittedAnimal
from behaviour.fitting.tables import Fitted
from behaviour.fitting.units import KEYS, Unit
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.variables import choices, require_columns
from behaviour.tasks.record import DEFAULT_TASK, Task
from flows.engine.stage import Run
from flows.stages.fits.inputs import study_cases, task_data
from flows.stages.fits.plan import model_specs
from flows.stages.hierarchical.steps import Job
from flows.stages.statistics.plan import crossed, testable_factors, with_covariates
from flows.stages.statistics.sources import with_design
from flows.study.settings.hierarchical import Hierarchical


@dataclass(frozen=True)
class Plan:
    """`units` are those that have a value in every column of the formula."""

    asked: Hierarchical
    task: Task
    jobs: dict[str, Job]  # by model
    units: list[Unit]
    notes: list[str]
    cases: Callable[[Sequence[Fitted]], list[FittedAnimal]]

    @property
    def sampling(self) -> Sampling:
        asked = self.asked
        return Sampling(asked.chains, draws=asked.draws, retries=asked.retries, seed=asked.seed)


def make_plan(run: Run, asked: Hierarchical) -> Plan:
    from behaviour.fitting.hierarchical.analysis import check_varying, fittable
    from behaviour.fitting.hierarchical.summaries import read_contrasts

    data, fitting = task_data(run, _task_name(run, asked)), run.study.settings.fitting
    chosen = fitting.main_model if data.task.name == DEFAULT_TASK else data.own.main_model
    names = asked.models or [chosen or data.task.models.main]
    specs = model_specs(data.task, names, fitting, run.study.root, data.own)
    models = [spec.model for spec in specs.values()]
    check_varying(models, asked.varying)
    pools_animals = (data.own.main_unit or "timepoint") == "animal"
    kind = asked.unit or ("animal" if pools_animals else "timepoint")
    units, left_out = fittable(models, data.units(kind))
    rows, formula, notes = _design(run, asked, units)
    structure = Structure(formula, asked.priors, asked.varying)
    jobs = {name: Job(spec, units, rows, structure) for name, spec in specs.items()}
    first, *_ = (job.prepare() for job in jobs.values())
    read_contrasts(first.hierarchy.design, asked.contrasts)
    notes += [*left_out, *first.hierarchy.notes]
    return Plan(asked, data.task, jobs, first.units, notes, partial(study_cases, run, data))


def _task_name(run: Run, asked: Hierarchical) -> str:
    names = sorted(run.tables["trials"]["task"].unique())
    if asked.task is None and len(names) > 1:
        raise InputError(f"The study has the tasks {', '.join(names)}. Name one as its `task`.")
    if asked.task not in (None, *names):
        raise InputError(f"The study has no {asked.task} task. {choices(asked.task or '', names)}")
    return asked.task or names[0]


def _design(
    run: Run, asked: Hierarchical, units: Sequence[Unit]
) -> tuple[pd.DataFrame, str, list[str]]:
    """A row for each unit, the formula, and notes on the factors that it leaves out."""
    from behaviour.fitting.hierarchical.analysis import unit_rows

    rows = with_design(run, unit_rows(units))
    for covariate in asked.covariates:
        rows = with_covariates(run, rows, covariate)
    formula, notes = asked.formula, list[str]()
    if formula is None:
        factors, notes = testable_factors(rows, run.study.settings.design.factors, "these sessions")
        formula = crossed(factors, "factor({})") or "1"
    named = parse_formula(formula, rows.columns).columns
    require_columns(rows, named)
    # Without the other columns, an edit to one of them does not start the sampler again.
    used = rows.columns.intersection([*KEYS, "session", "litter", "cohort", *named])
    return rows[used], formula, notes
