"""The sections that a task writes for itself."""

from collections.abc import Mapping

import pandas as pd

from behaviour.statistics.variables import with_levels
from behaviour.tasks.record import DEFAULT_TASK, Task
from flows.engine.stage import Run, StageResult
from flows.report.content import Block, Section, Text, listing
from flows.stages.figures import Plot, draw
from flows.stages.fits.extras import animal_factors
from flows.stages.fits.inputs import TaskData


def titled(run: Run, task: Task, title: str) -> str:
    """A section's title, with its task's unless reversal learning is all that there is."""
    is_plain = (run.tables["trials"]["task"] == DEFAULT_TASK).all()
    return title if is_plain else f"{task.title}: {title[0].lower()}{title[1:]}"


def describe_task(
    run: Run, result: StageResult, data: TaskData, fit_tables: Mapping[str, pd.DataFrame]
) -> None:
    task = data.task
    if not task.describe:
        return
    groups = _groups(run)
    tables = {
        name: rows.assign(group=rows["animal"].map(groups)) if "animal" in rows else rows
        for name, table in {**run.tables, **fit_tables, "trials": data.trials}.items()
        if "task" in table and len(rows := table[table["task"] == task.name])
    }
    if "parameters" in tables:
        tables["parameters"] = tables["parameters"].query("role == 'main'")
    sections = task.describe(tables)
    plots = [
        Plot(each.name, each.caption, each.function, each.arguments, each.folded)
        for section in sections
        for each in section.plots
    ]
    drawn = iter(draw(run, result, f"draw the {task.name} task", plots))
    for section in sections:
        blocks: list[Block] = [Text(text=section.text), *(next(drawn) for _ in section.plots)]
        blocks += [listing(table, caption) for caption, table in section.listings.items()]
        result.sections.append(Section(title=titled(run, task, section.title), blocks=blocks))
        result.methods += [section.methods] * bool(section.methods)


def _groups(run: Run) -> pd.Series:
    """Each animal's levels of the design's factors, as one label."""
    animals = run.tables["animals"].set_index("animal")
    labels = [
        with_levels(animals[name]).astype("str").fillna(f"no {name}")
        for name in animal_factors(run)
    ]
    if not labels:
        return pd.Series("all", index=animals.index, dtype="str")
    return labels[0].str.cat(labels[1:], sep=", ") if labels[1:] else labels[0]
