"""The analyses and correlations of a study that declares none."""

from collections.abc import Iterator

from behaviour.statistics.formula import DESIGN, crossed
from behaviour.statistics.variables import with_levels
from behaviour.tasks.record import Task
from behaviour.tasks.registry import TASKS, get_task
from flows.engine.stage import Run
from flows.stages.statistics.sources import TASK_TABLES, animal_table, long_tables
from flows.study.settings.statistics import Correlation, ModelAnalysis, Outcomes


def default_analyses(run: Run) -> list[ModelAnalysis]:
    """Each long table by the design's factors and by compulsivity, and each task's own analyses."""
    factors = run.study.settings.design.factors
    analyses = []
    for name, outcomes in [*_usual_outcomes(run).items(), *_diffusion_outcomes(run)]:
        if factors:
            analyses.append(ModelAnalysis(name=name, **dict(outcomes)))
        if "compulsivity" in run.tables and "compulsivity" not in factors:
            is_repeated = len(_timepoints(run, outcomes)) > 1
            formula = "compulsivity * timepoint" if is_repeated else "compulsivity"
            analyses.append(
                ModelAnalysis(name=f"{name}-compulsivity", formula=formula, **dict(outcomes))
            )
    analyses += [
        ModelAnalysis(
            name=task.prefix + own.name,
            table=own.table,
            task=task.name,
            outcomes=own.outcomes,
            formula=own.formula,
            where=dict(own.where),
            contrasts=own.contrasts,
            note=own.note or None,
        )
        for task in _tasks(run)
        for own in task.analyses
        if (factors or own.formula != DESIGN) and _has_rows(run, own.table, task)
    ]
    return sorted(analyses, key=lambda each: (*TASKS, None).index(each.task))


def default_correlations(run: Run) -> list[Correlation]:
    """Each task's parameters with its measures and with the scans, at each time point of both."""
    usual, settings = _usual_outcomes(run), run.study.settings
    groups = [factor for factor in settings.design.factors if factor in animal_table(run)]
    control = crossed(groups) if settings.statistics.correlate_within_groups else None
    return [
        # Built without checks, as a time point from the data can have any name.
        Correlation.model_construct(
            name=f"{name}-{y.table}{_suffix(timepoint, timepoints)}",
            control=control or None,
            x=x.model_copy(update={"timepoint": timepoint}),
            y=y.model_copy(update={"timepoint": timepoint}),
        )
        for name, x in usual.items()
        if x.table == "parameters" and (timepoints := _timepoints(run, x))
        for y in usual.values()
        if y.table != "parameters" and y.task in (None, x.task)
        for timepoint in timepoints
        if timepoint in _timepoints(run, y)
    ]


def _usual_outcomes(run: Run) -> dict[str, Outcomes]:
    """The outcomes of each long table that has rows, by the name of their analysis."""
    usual = {}
    for task in _tasks(run):
        if _has_rows(run, "parameters", task, role="main"):
            usual[f"{task.prefix}parameters"] = Outcomes(table="parameters", task=task.name)
        if _has_rows(run, "measures", task):
            # A measure is absent where the files lack what it needs, such as response times.
            tested = [
                m for m in task.tested_measures if _has_rows(run, "measures", task, measure=m)
            ]
            usual[f"{task.prefix}measures"] = Outcomes(
                table="measures", task=task.name, outcomes=tuple(tested)
            )
    scans = [name for name in long_tables() if name not in TASK_TABLES]
    return usual | {name: Outcomes(table=name) for name in scans if len(run.tables.get(name, ()))}


def _diffusion_outcomes(run: Run) -> Iterator[tuple[str, Outcomes]]:
    if not len(rows := run.tables.get("parameters", ())):
        return
    models = rows.loc[rows["role"] == "diffusion", ["task", "model"]].drop_duplicates()
    for task, names in models.groupby("task")["model"]:
        for number, model in enumerate(names, 1):
            suffix = f"-{number}" if number > 1 else ""
            name = f"{get_task(str(task)).prefix}diffusion{suffix}"
            where = {"role": "diffusion", "model": model}
            yield name, Outcomes(table="parameters", task=str(task), where=where)


def _tasks(run: Run) -> list[Task]:
    tables = [run.tables[name] for name in TASK_TABLES if name in run.tables]
    names = {name for table in tables for name in table["task"].unique()}
    return [task for name, task in TASKS.items() if name in names]


def _has_rows(run: Run, table: str, task: Task, **where: str) -> bool:
    if not len(rows := run.tables.get(table, ())):
        return False
    wanted = {"task": task.name, **where}
    return bool((rows[list(wanted)] == list(wanted.values())).all(axis="columns").any())


def _timepoints(run: Run, outcomes: Outcomes) -> list[str]:
    rows = run.tables[outcomes.table]
    if outcomes.task:
        rows = rows[rows["task"] == outcomes.task]
    if outcomes.table == "parameters":
        rows = rows[rows["role"] == outcomes.where.get("role", "main")]
    order = list(run.tables["timepoints"]["timepoint"])
    return list(with_levels(rows["timepoint"], order).cat.categories)


def _suffix(timepoint: str, timepoints: list[str]) -> str:
    """What tells one time point's analysis from the others, in letters that suit a folder."""
    if len(timepoints) == 1:
        return ""
    is_plain = timepoint.isascii() and timepoint.isalnum()
    return f"-{timepoint}" if is_plain else f"-timepoint{timepoints.index(timepoint) + 1}"
