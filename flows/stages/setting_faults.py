"""Faults in study.toml that show only beside the data. Any of them stops a run from publishing."""

from typing import Any

from behaviour.statistics.variables import choices
from behaviour.tasks.registry import TASKS
from flows.engine.record import RunRecord
from flows.engine.stage import Run
from flows.errors import SettingError
from flows.stages.sessions.tables import session_factors
from flows.study.settings.by_task import task_options

# Each kind of declared analysis: where it stands in the settings, and the table of its results.
DECLARED = {
    ("statistics", "analyses"): "anova",
    ("statistics", "correlations"): "correlations",
    ("hierarchical",): "posterior_fits",
    ("voxelwise",): "voxelwise",
}


def check_factors(run: Run) -> None:
    """A misspelt factor would be missing from every model. Without sessions, it may yet come."""
    if "sessions" not in run.tables:
        return
    settings = run.study.settings
    known = [*run.tables["animals"], *run.tables["timepoints"], "session"]
    known += session_factors(run.tables["sessions"])
    # A condition that changes from trial to trial is a factor of the fits alone.
    trials = run.tables.get("trials", ())
    named = [task_options(settings, task).conditions or () for task in TASKS]
    known += [name for conditions in named for name in conditions if name in trials]
    if settings.statistics.compulsivity.table:
        known += ["compulsivity", "mean_shocks"]
    for factor in settings.design.factors:
        if factor not in known:
            raise SettingError(
                f"study.toml: `design.factors` names {factor!r}, which is no factor of the "
                f"animals, time points or sessions. {choices(factor, known)}"
            )


def check_edited_analyses(run: Run, earlier: RunRecord | None, record: RunRecord) -> None:
    """An analysis that had results, and fails now that it was edited, must not lose them."""
    if earlier is None:
        return
    for place, table in DECLARED.items():
        before, now = _declared(earlier, place), _declared(record, place)
        for name in [name for name in now if name in before and now[name] != before[name]]:
            had = name in set(run.study.result_table(table).get("analysis", ()))
            has = table in run.tables and name in set(run.tables[table]["analysis"])
            reasons = [
                f"{p.subject}: {p.reason}" for p in record.problems if p not in earlier.problems
            ]
            if had and not has and reasons:
                raise SettingError(
                    f"study.toml: the analysis {name!r} has no results as edited. {reasons[0]}"
                )


def check_fits_survive(earlier: RunRecord | None, record: RunRecord) -> None:
    """An edit after which nothing can be fitted is a slip, and must not remove the last fits."""
    before = earlier.stages.get("behaviour") if earlier else None
    now = record.stages.get("behaviour")
    if before is None or now is None or before.made_from.settings == now.made_from.settings:
        return
    new = [problem for problem in now.problems if problem not in before.problems]
    if new and "parameters" in before.tables and "parameters" not in now.tables:
        raise SettingError(
            f"study.toml: as edited, nothing can be fitted. {new[0].subject}: {new[0].reason}"
        )


def _declared(record: RunRecord, place: tuple[str, ...]) -> dict[str, Any]:
    found: Any = record.settings
    for key in place:
        found = found.get(key, {})
    return {analysis["name"]: analysis for analysis in found}
