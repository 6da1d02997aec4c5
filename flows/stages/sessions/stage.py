"""The sessions stage: it applies `behaviour.sessions` with a study's animals and settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from behaviour.fitting.tables import stack
from behaviour.protocols.load import task_settings
from behaviour.readers.stacking import factor_names
from behaviour.readers.user_columns import disagree
from behaviour.readers.user_tables import explain_unknown, match_animals
from behaviour.reasons import Reason
from behaviour.sessions import attendance, conflicts, factors, inclusion, schedule
from behaviour.sessions.copies import is_counted
from behaviour.sessions.factors import FACTOR
from behaviour.sessions.inclusion import InclusionRules
from behaviour.sessions.order import with_order
from behaviour.sessions.replacing import replacements
from behaviour.sessions.status import is_ok, set_aside
from behaviour.sessions.trials import SESSION_KEYS, with_session_columns
from behaviour.tasks.record import Task
from behaviour.tasks.registry import by_task, get_task
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.errors import StudyError
from flows.stages.sessions.factors import read_factor_table
from flows.stages.sessions.reading import RawSessions, read_raw_files
from flows.stages.sessions.report import describe_sessions
from flows.study.folder import Study
from flows.study.intake import study_protocols
from flows.study.raw_files import arrival_times
from flows.study.settings.by_task import idle_settings, task_options
from flows.study.settings.design import ONLY_TIMEPOINT
from flows.study.tables.catalogue import TABLES
from flows.study.tables.schema import ANALYSED
from flows.study.timepoints import ages_in_days, timepoints_holding, uses_ages

NEEDS_A_PERSON = ("failed", "conflict", "unknown_animal")


@dataclass(frozen=True)
class SettledSessions:
    """Each session once, with its final status and the rules' working columns, and its trials."""

    sessions: pd.DataFrame
    trials: pd.DataFrame
    factors: list[str]
    rules: dict[str, InclusionRules]


def run_stage(run: Run) -> StageResult:
    raw = read_raw_files(run)
    if raw.files.empty:
        return StageResult()
    failed = raw.files[raw.files["status"] == "failed"]
    result = StageResult(problems=list(map(Problem, failed["file"], failed["reason"])))
    if raw.sessions.empty:
        result.tables = {"files": raw.files, **_decisions_table(raw, raw.sessions)}
        if failed.empty:
            result.problems.append(Problem("sessions", "Every file is withdrawn or replaced."))
        return result
    settled = settle_sessions(run, raw)
    sessions = settled.sessions
    declared = [column.name for column in TABLES["sessions"].columns]
    result.tables = {
        "sessions": sessions[declared].assign(**{n: sessions[FACTOR + n] for n in settled.factors}),
        "trials": settled.trials,
        **_measure(run, settled),
        "files": raw.files,
        "missing_sessions": attendance.missing_sessions(sessions, find_absences(run, sessions)),
        **_decisions_table(raw, sessions),
    }
    result.problems += (
        _offers(run, raw, sessions) + _problems(sessions) + _idle_settings(run, settled.rules)
    )
    describe_sessions(run, result, settled.rules)
    return result


def settle_sessions(run: Run, raw: RawSessions) -> SettledSessions:
    """Decide whose each session is, when it was, and whether it is analysed."""
    settings, animals = run.study.settings, run.tables["animals"]
    sessions = with_animals(run, raw.sessions[is_counted(raw.sessions)])
    sessions = factors.set_aside_unlike_animals_table(sessions, animals, disagree)
    sessions = with_occasions(run, sessions)
    sessions = factors.set_aside_changed_traits(with_conflicts(run, sessions, raw.trials))
    sessions = with_order(sessions, [timepoint.name for timepoint in settings.timepoints])
    sessions, names = _with_factor_table(run, schedule.with_numbers(sessions))
    rules = rules_by_task(run.study, sessions)
    sessions, trials = with_rules(run, sessions, raw.trials, rules)
    return SettledSessions(sessions, trials, names, rules)


def with_occasions(run: Run, sessions: pd.DataFrame) -> pd.DataFrame:
    """Add each session's time point, its day, and the occasion that it claims."""
    settings = run.study.settings
    sessions = conflicts.occasions_by_day(
        _with_timepoints(run, sessions), settings.sessions.per_day
    )
    return attendance.with_days(sessions, [timepoint.name for timepoint in settings.timepoints])


def with_conflicts(run: Run, sessions: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """Set aside the sessions that cannot all be right."""
    if run.decisions.renamed:
        sessions = conflicts.set_aside_renamed_copies(sessions, trials)
    short = run.study.settings.sessions.false_start_choices
    return conflicts.set_aside_conflicts(sessions, trials, short)


def find_absences(run: Run, sessions: pd.DataFrame) -> pd.DataFrame:
    """The days that the study's animals lack, for `status` and for the lab's grid alike."""
    animals = run.tables["animals"]
    known = sessions[sessions["animal"].isin(animals["animal"])]
    return attendance.absences(known, run.decisions.exclusions, attendance.dead_animals(animals))


def with_rules(
    run: Run, sessions: pd.DataFrame, trials: pd.DataFrame, rules: Mapping[str, InclusionRules]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sessions with their flags and final statuses, and the trials of the analysed ones."""
    settings = run.study.settings
    trials = with_session_columns(trials, sessions[is_ok(sessions)])
    trials = inclusion.without_marked_trials(trials)
    flags = _for_each_task(run, "flags", lambda task: task.quality_flags, trials, rules)
    flags = pd.concat([*flags, conflicts.same_trials_flags(sessions)], ignore_index=True)
    sessions = inclusion.apply_rules(sessions, trials, flags, settings.sessions.min_choices, rules)
    analysed = sessions.loc[sessions["status"].isin(ANALYSED), "session_id"]
    trials = trials[trials["session_id"].isin(analysed)].reset_index(drop=True)
    return sessions, inclusion.with_included(trials, rules)


def with_animals(run: Run, sessions: pd.DataFrame) -> pd.DataFrame:
    """Apply people's decisions, and set aside the sessions of animals that the study lacks."""
    animals, written = run.tables["animals"], inclusion.renamed_animals(sessions)
    animal = written.map(match_animals(written.unique(), animals)).astype("str")
    sessions = sessions.assign(written_animal=sessions["animal"], animal=animal.fillna(written))
    sessions = inclusion.apply_decisions(sessions, run.decisions.exclusions)
    unknown = {name: explain_unknown(name, animals) for name in set(written[animal.isna()])}
    return set_aside(sessions, animal.isna(), "unknown_animal", detail=written.map(unknown))


def _with_timepoints(run: Run, sessions: pd.DataFrame) -> pd.DataFrame:
    timepoints, animals = run.study.settings.timepoints, run.tables["animals"]
    if not timepoints:
        return schedule.with_written_timepoints(sessions, ONLY_TIMEPOINT)
    animal, day = sessions["animal"], sessions["started"].dt.normalize()
    holds = timepoints_holding(timepoints, animal, day, animals)
    lacks_age = ages_in_days(animal, day, animals).isna() & uses_ages(timepoints)
    return schedule.with_listed_timepoints(sessions, holds, lacks_age)


def _with_factor_table(run: Run, sessions: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The sessions with the factor table's columns, and the names of all their factors."""
    animals = run.tables["animals"]
    from_table = read_factor_table(run.study, sessions, animals)
    names = [name for name in factor_names(sessions) if name not in animals] + list(from_table)
    ours = [column.name for column in TABLES["sessions"].columns]
    factors.check_factor_names(names, {*ours, *run.tables["timepoints"], *animals})
    return sessions.join(from_table.add_prefix(FACTOR)), names


def rules_by_task(study: Study, sessions: pd.DataFrame) -> dict[str, InclusionRules]:
    """The rules of each task that these sessions have."""
    protocols, rules = study_protocols(study), {}
    for name, used in sessions["protocol"].groupby(sessions["task"]):
        task, options = get_task(str(name)), task_options(study.settings, str(name))
        rules[task.name] = InclusionRules(
            task,
            task_settings(task, used.unique(), protocols, options.stated),
            options.section,
            options.exclude_flags,
            options.first_sessions,
            options.up_to_reversal,
        )
    return rules


def _measure(run: Run, settled: SettledSessions) -> dict[str, pd.DataFrame]:
    """The `measures` table, and the tasks' own tables."""
    trials, rules = settled.trials[settled.trials["included"]], settled.rules
    measures = _for_each_task(run, "measures", lambda task: task.measures, trials, rules)
    own = _for_each_task(run, "tables", lambda task: task.tables, trials, rules)
    tables = stack([*({"measures": table} for table in measures), *own])
    keys = settled.sessions[list(SESSION_KEYS)]
    joined = {name: keys.merge(table, on="session_id") for name, table in tables.items()}
    return {"measures": pd.DataFrame()} | joined


def _for_each_task(
    run: Run,
    name: str,
    function_of: Callable[[Task], Callable[..., Any] | None],
    trials: pd.DataFrame,
    rules: Mapping[str, InclusionRules],
) -> list[Any]:
    """What each task's function makes of that task's trials and settings."""
    steps = [
        Step(
            f"compute {task.name} {name}",
            _call,
            {
                "function": function,
                "trials": of_task.drop(columns=list(SESSION_KEYS[1:])),
                "settings": rules[task.name].settings,
            },
        )
        for task, of_task in by_task(trials)
        if (function := function_of(task))
    ]
    results = run.runner.run(f"compute {name}", steps)
    if errors := [result.error for result in results if result.error]:
        raise StudyError(f"The sessions' {name} could not be computed. {errors[0]}")
    return [result.value for result in results]


def _call(function: Callable[..., Any], trials: pd.DataFrame, settings: Any) -> Any:
    """Tasks' functions take these two by position, under names of their own."""
    return function(trials, settings)


def _idle_settings(run: Run, rules: Mapping[str, InclusionRules]) -> list[Problem]:
    """A setting of a task that the study does not have was meant for one that it has."""
    tasks = {*rules, *(protocol.task for protocol in study_protocols(run.study))} if rules else ()
    idle = idle_settings(run.study.settings, tasks)
    return [Problem(f"study.toml, {key}", reason) for key, reason in idle]


def _decisions_table(raw: RawSessions, sessions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The table `session_decisions`, if there are any."""
    if not raw.decisions:
        return {}
    reached: dict[int, list[str | None]] = {}
    for at, decisions in sessions.get("decisions", pd.Series()).dropna().items():
        for decision in decisions:
            reached.setdefault(decision.line, []).append(sessions.at[at, "session_id"])
    rows = [
        (decision.line, decision.action, decision.target, session_id)
        for decision in sorted(raw.decisions, key=lambda decision: decision.line)
        for session_id in reached.get(decision.line, [None])
    ]
    columns = [column.name for column in TABLES["session_decisions"].columns]
    return {"session_decisions": pd.DataFrame(rows, columns=columns)}


def _offers(run: Run, raw: RawSessions, sessions: pd.DataFrame) -> list[Problem]:
    """One withdrawal can settle hundreds of conflicts. The newer file is the one offered."""
    found = replacements(raw.sessions, sessions)
    turn = {file: turn for turn, file in enumerate(arrival_times(run.study) if found else ())}
    pairs = {(each.file, each.replaced) for each in found}
    return [
        Problem(old, str(Reason("could_replace", path=new, replaced=old, count=count)))
        for new, old, count in found
        if (old, new) not in pairs or turn.get(new, -1) >= turn.get(old, -1)
    ]


def _problems(sessions: pd.DataFrame) -> list[Problem]:
    """One for each cause, since one slip can hold back hundreds of sessions."""
    waiting = sessions[sessions["status"].isin(NEEDS_A_PERSON)]
    if waiting.empty and not sessions["status"].isin(ANALYSED).any():
        reason = sessions["reason"].mode().iloc[0]
        return [Problem("sessions", f"None can be analysed. The commonest reason: {reason}")]
    return [
        Problem(ids.iloc[0] + (f" and {len(ids) - 1} more" if len(ids) > 1 else ""), str(reason))
        for reason, ids in waiting["session_id"].groupby(waiting["reason"], sort=False)
    ]
