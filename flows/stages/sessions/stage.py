"""The sessions stage."""

from collections.abc import Callable, Mapping

import pandas as pd

from behaviour.fitting.tables import stack
from behaviour.tasks.record import DEFAULT_TASK
from behaviour.tasks.split import by_task
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.errors import StudyError
from flows.stages.sessions import factors, inclusion, roster, schedule
from flows.stages.sessions.inclusion import Rules
from flows.stages.sessions.reading import Found, read_raw_files
from flows.stages.sessions.report import describe_sessions
from flows.stages.sessions.steps import FACTOR, flag_sessions, measure_sessions
from flows.study.intake import study_protocols
from flows.study.settings.fitting import FittingSettings
from flows.study.settings.study import Settings
from flows.study.tables.catalogue import TABLES
from flows.study.tables.schema import ANALYSED

NEEDS_A_PERSON = ("failed", "conflict", "unknown_animal")
REVERSAL_ONLY = {
    "sessions": ("exclude_flags", "first_sessions", "up_to_reversal", "quality"),
    "fitting": tuple(key for key in FittingSettings.model_fields if key != "recovery_simulations"),
}
KEYS = ["session_id", "animal", "task", "timepoint", "session"]


def run_stage(run: Run) -> StageResult:
    found = read_raw_files(run)
    if found.files.empty:
        return StageResult()
    failed = found.files[found.files["status"] == "failed"]
    result = StageResult(problems=list(map(Problem, failed["file"], failed["reason"])))
    if found.sessions.empty:
        result.tables["files"] = found.files.assign(sessions=0, copies=0)
        return result
    sessions, factor_names = place_sessions(run, found)
    rules = inclusion.study_rules(run.study, sessions)
    result.tables |= analyse_sessions(run, found, sessions, factor_names)
    result.tables["files"] = _files_table(found, sessions)
    result.tables["missing_sessions"] = schedule.missing_sessions(sessions, run.tables["animals"])
    result.problems += _problems(result.tables["sessions"]) + _idle_settings(run, rules)
    describe_sessions(run, result, rules)
    return result


def place_sessions(run: Run, found: Found) -> tuple[pd.DataFrame, list[str]]:
    """Every session once, with its animal, time point, number and factors; and their names."""
    settings, animals = run.study.settings, run.tables["animals"]
    sessions = roster.with_animals(roster.without_copies(found.sessions), animals, run.decisions)
    of_animal = [name for name in found.factors if name in animals]
    sessions = factors.check_against_animals(sessions, of_animal, animals)
    sessions = schedule.with_timepoints(sessions, settings.timepoints, animals)
    sessions = schedule.with_numbers(roster.with_slots(sessions, settings.sessions))
    from_table = factors.read_factor_table(run.study, sessions, animals)
    from_files = [name for name in found.factors if name not in animals]
    factors.check_factor_names(
        [*from_files, *from_table.columns], run.tables["timepoints"], animals
    )
    return sessions.join(from_table.add_prefix(FACTOR)), [*from_files, *from_table.columns]


def analyse_sessions(
    run: Run, found: Found, sessions: pd.DataFrame, factor_names: list[str]
) -> dict[str, pd.DataFrame]:
    """The `sessions`, `trials` and `measures` tables, and the tasks' own."""
    rules = inclusion.study_rules(run.study, sessions)
    candidates = sessions.loc[sessions["status"] == "ok", ["file", "record", *KEYS]]
    trials = candidates.merge(found.trials, on=["file", "record"]).drop(columns=["file", "record"])
    if "included" in trials:  # what a file itself leaves out
        trials = trials[trials.pop("included").fillna(1) == 1]
    flags = _by_task(run, "flags", flag_sessions, trials, rules).get("flags")
    flags = pd.concat([flags, roster.same_trials_flags(sessions)], ignore_index=True)
    sessions = inclusion.apply_rules(
        sessions, flags, run.study.settings.sessions.min_choices, rules
    )
    analysed = sessions.loc[sessions["status"].isin(ANALYSED), KEYS]
    trials = trials[trials["session_id"].isin(analysed["session_id"])].reset_index(drop=True)
    trials = inclusion.with_included(trials, rules)
    measured = _by_task(run, "measures", measure_sessions, trials[trials["included"]], rules)
    declared = [column.name for column in TABLES["sessions"].columns]
    own = {name: sessions[FACTOR + name] for name in factor_names}
    return {
        "sessions": sessions[declared].assign(**own),
        "trials": trials,
        "measures": pd.DataFrame(),
        **{name: analysed.merge(table, on="session_id") for name, table in measured.items()},
    }


def _by_task(
    run: Run,
    name: str,
    function: Callable[..., None],
    trials: pd.DataFrame,
    rules: Mapping[str, Rules],
) -> dict[str, pd.DataFrame]:
    """The tables that `function` writes for each task's trials, joined by name."""
    steps = [
        Step(
            f"compute {task.name} {name}",
            function,
            {
                "task": task.name,
                "trials": of_task.drop(columns=KEYS[1:]),
                "settings": rules[task.name].settings,
            },
            writes_to=run.study.derivatives / name / task.name,
        )
        for task, of_task in by_task(trials)
    ]
    results = run.runner.run(f"compute {name}", steps)
    if errors := [result.error for result in results if result.error]:
        raise StudyError(f"The sessions' {name} could not be computed. {errors[0]}")
    return stack(
        {path.stem: pd.read_parquet(path) for path in result.files.values()} for result in results
    )


def _idle_settings(run: Run, rules: Mapping[str, Rules]) -> list[Problem]:
    """A setting of reversal learning, in a study of other tasks, was meant for one of those."""
    tasks = {*rules, *(protocol.task for protocol in study_protocols(run.study))}
    if DEFAULT_TASK in tasks or not rules:
        return []
    settings = run.study.settings
    usual = Settings(preset=settings.preset)
    idle = [
        f"`{section}.{key}`"
        for section, keys in REVERSAL_ONLY.items()
        for key in keys
        if getattr(getattr(settings, section), key) != getattr(getattr(usual, section), key)
    ]
    reason = f"It applies to reversal learning only. Set it under [tasks.{min(rules)}] instead."
    return [Problem(f"study.toml, {key}", reason) for key in idle]


def _files_table(found: Found, sessions: pd.DataFrame) -> pd.DataFrame:
    def count_in(table: pd.DataFrame) -> pd.Series:
        return found.files["file"].map(table["file"].value_counts()).fillna(0)

    held = count_in(found.sessions)
    return found.files.assign(sessions=held, copies=held - count_in(sessions))


def _problems(sessions: pd.DataFrame) -> list[Problem]:
    """One for each cause, since one slip can hold back hundreds of sessions."""
    waiting = sessions[sessions["status"].isin(NEEDS_A_PERSON)]
    if waiting.empty and not sessions["status"].isin(ANALYSED).any():
        reason = sessions["reason"].mode().iloc[0]
        return [Problem("sessions", f"None can be analysed. The commonest reason: {reason}")]
    return [
        Problem(
            ids.iloc[0] + (f" and {len(ids) - 1} more" if len(ids) > 1 else ""),
            str(reason),
        )
        for reason, ids in waiting["session_id"].groupby(waiting["reason"], sort=False)
    ]
