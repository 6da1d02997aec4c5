"""What a study fits for one task: the sessions, the models, and the ways of fitting them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from behaviour.errors import InputError
from behaviour.modelling.data import TaskSessions
from behaviour.modelling.fits import FitPlan, Job
from behaviour.modelling.specs import ModelSettings, ModelSpec, model_specs
from behaviour.protocols.load import task_settings
from behaviour.readers.user_columns import as_text
from behaviour.statistics.variables import choices, numbers
from behaviour.tasks.record import Task
from behaviour.tasks.registry import by_task
from flows.engine.stage import Run
from flows.errors import SettingError
from flows.stages.sessions.factors import session_conditions
from flows.stages.sessions.tables import session_factors
from flows.study.intake import study_protocols
from flows.study.settings.by_task import TaskOptions, task_options


def study_sessions(run: Run, name: str) -> TaskSessions:
    """The analysed sessions of the task with this name."""
    options, protocols = task_options(run.study.settings, name), study_protocols(run.study)
    every = run.tables["trials"]
    ((task, trials),) = by_task(every[every["task"] == name])
    if options.up_to_reversal:  # A check plays whole sessions, and cuts them as the real ones were.
        trials = trials.drop(columns="included")
    else:
        trials = trials[trials["included"].to_numpy(dtype=bool)]
    for column, source in options.columns.items():
        if column not in (task.layout.x, task.layout.y) or column in task.trial_columns:
            raise InputError(f"No model of the {name} task takes a column {column!r}.")
        trials = trials.assign(**{column: _model_column(run, trials, source)})
    sessions = run.tables["sessions"]
    sessions = sessions[sessions["task"] == name]
    factors = [
        factor
        for factor in session_factors(sessions)
        if sessions[factor].notna().any() or factor in (options.conditions or ())
    ]
    usual = session_conditions(sessions, run.study.settings)
    rule_of = {protocol.name: protocol.reversal_rule for protocol in protocols}
    return TaskSessions(
        task.as_run_in(trials),
        sessions,
        trials,
        task_settings(task, sessions["protocol"].dropna(), protocols, options.stated),
        factors=factors,
        usual_conditions=[factor for factor in usual if factor in factors],
        conditions=options.conditions,
        rules=dict(
            zip(sessions["session_id"], map(rule_of.get, sessions["protocol"]), strict=True)
        ),
        up_to_reversal=options.up_to_reversal or None,
        one_pass=options.one_pass,
    )


def study_specs(
    task: Task, options: TaskOptions, root: Path, names: Sequence[str] | None = None
) -> dict[str, ModelSpec]:
    """The models of these names, or all that the settings ask for, with the study's settings."""
    if names is None:
        names = [*_compared(task, options), options.main_model or task.models.main]
    with _naming_section(options):
        settings = ModelSettings(options.start_value or None, options.grid_values(), options.priors)
        return model_specs(task, names, settings, root)


def make_plan(
    task: Task, options: TaskOptions, specs: Mapping[str, ModelSpec], method: str
) -> FitPlan:
    """`method` is that of the main fits."""
    main = Job(options.main_model or task.models.main, method, options.main_unit)
    ways = [main[1:], *options.also_fitted] if options.fitted_alike else options.also_fitted
    jobs = []
    for how, unit in ways:
        jobs += [Job(model, how, unit) for model in _compared(task, options)]
        if options.fitted_alike or how != "grid":
            jobs.append(Job(main.model, how, unit))
    # A diffusion model has no grid, and is tested as the main model is.
    timed = [model for model, spec in specs.items() if spec.model.response]
    jobs = [job for job in jobs if not (job.model in timed and job.method == "grid")]
    diffusion = [Job(model, "map" if method == "grid" else method, main.unit) for model in timed]
    jobs = list(dict.fromkeys([*jobs, main, *diffusion]))
    roles = dict.fromkeys(diffusion, "diffusion")
    if (thesis := Job(task.models.thesis or "", "grid", "session")) in jobs:
        roles[thesis] = "thesis"
    with _naming_section(options):
        return FitPlan(specs, tuple(jobs), main, roles | {main: "main"})


def thesis_job(plan: FitPlan) -> Job | None:
    """The published method, if it is fitted and is not the main one."""
    return next((job for job, role in (plan.roles or {}).items() if role == "thesis"), None)


def diffusion_jobs(plan: FitPlan) -> list[Job]:
    """Of each diffusion model, the fits that are checked and tested."""
    return [job for job in plan.roles or () if plan.specs[job.model].model.response]


def animal_factors(run: Run) -> list[str]:
    """The design's factors that belong to the animals."""
    return [name for name in run.study.settings.design.factors if name in run.tables["animals"]]


def _compared(task: Task, options: TaskOptions) -> Sequence[str]:
    return task.models.compared if options.models is None else options.models


@contextmanager
def _naming_section(options: TaskOptions) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise SettingError(f"study.toml, [{options.fitting_section}]: {error}") from None


def _model_column(run: Run, trials: pd.DataFrame, source: str) -> pd.Series:
    """For each trial, a number about its session, time point or animal. `a=b` is 1 where a is b."""
    name, _, level = (part.strip() for part in source.partition("="))
    keys = {"sessions": "session_id", "timepoints": "timepoint", "animals": "animal"}
    table = next((table for table in keys if name in run.tables[table]), None)
    if table is None:
        known = [*session_factors(run.tables["sessions"]), *run.tables["timepoints"]]
        raise InputError(
            f"`columns` names {name!r}, which the sessions, time points and animals lack. "
            + choices(name, [*known, *run.tables["animals"]])
        )
    values = trials[keys[table]].map(run.tables[table].set_index(keys[table], drop=False)[name])
    if len(lacking := trials["session_id"][values.isna()]):
        raise InputError(
            f"`columns` needs {name} for every session, and {lacking.iloc[0]} lacks it."
        )
    if not level:
        return pd.Series(numbers(values.rename(name)), index=trials.index)
    labels = as_text(values)
    if not (is_level := labels.str.casefold() == level.casefold()).any():
        raise InputError(f"{name} is never {level!r}. {choices(level, list(labels.unique()))}")
    return is_level.astype(float)
