"""The rules that decide which sessions and trials are analysed."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
from pydantic import BaseModel

from behaviour.protocols.load import task_settings
from behaviour.tasks.record import DEFAULT_TASK, Task, get_task
from behaviour.tasks.split import by_task
from flows.stages.sessions.status import set_aside
from flows.study.folder import Study
from flows.study.intake import study_protocols
from flows.study.settings.tasks import TaskSettings

SEPARATORS = {"flag": " ", "reason": "; "}


@dataclass(frozen=True)
class Rules:
    """What holds for one task. `section` is where study.toml says so."""

    task: Task
    section: str
    settings: BaseModel
    exclude_flags: tuple[str, ...]
    first_sessions: int
    up_to_reversal: int = 0


def study_rules(study: Study, sessions: pd.DataFrame) -> dict[str, Rules]:
    """For each task that these sessions have."""
    common, protocols, rules = study.settings.sessions, study_protocols(study), {}
    for name, used in sessions["protocol"].groupby(sessions["task"]):
        task, own = get_task(str(name)), study.settings.tasks.get(str(name), TaskSettings())
        if name == DEFAULT_TASK:
            stated = common.quality.model_dump(exclude_unset=True)
            how = common.exclude_flags, common.first_sessions, common.up_to_reversal
            settings = task_settings(task, used, protocols, stated)
            rules[task.name] = Rules(task, "sessions", settings, *how)
        else:
            flags = task.excluding_flags if own.exclude_flags is None else own.exclude_flags
            settings = task_settings(task, used, protocols, own.own)
            rules[task.name] = Rules(task, f"tasks.{name}", settings, flags, own.first_sessions)
    return rules


def apply_rules(
    sessions: pd.DataFrame, flags: pd.DataFrame, min_choices: int, rules: Mapping[str, Rules]
) -> pd.DataFrame:
    """Excludes by the study's rules, then marks the flagged. A person's `include` beats a rule."""

    def joined(rows: pd.DataFrame, column: str) -> pd.Series:
        text = rows[column].groupby(rows["session_id"]).agg(SEPARATORS[column].join)
        return sessions["session_id"].map(text).astype("str")

    by_rule = ~sessions["accepted"]
    too_short = (sessions["choices"] < min_choices) & (by_rule | (sessions["choices"] == 0))
    reason = f"It has fewer than {min_choices} choices (`sessions.min_choices`)."
    sessions = set_aside(sessions, too_short, "excluded", reason)
    for name, own in rules.items():
        applies = by_rule & (sessions["task"] == name)
        if first := own.first_sessions:
            is_late = (sessions["session"] > first).fillna(False)
            reason = f"It is not among the first {first} (`{own.section}.first_sessions`)."
            sessions = set_aside(sessions, is_late & applies, "excluded", reason)
        fatal = joined(flags[flags["flag"].isin(own.exclude_flags)], "reason")
        sessions = set_aside(sessions, fatal.notna() & applies, "excluded", fatal)
    sessions = sessions.assign(flags=joined(flags, "flag"))
    return set_aside(sessions, sessions["flags"].notna(), "flagged", joined(flags, "reason"))


def with_included(trials: pd.DataFrame, rules: Mapping[str, Rules]) -> pd.DataFrame:
    """Adds whether each trial is within the part of its session that is analysed."""
    trials = trials.assign(included=True)
    for task, of_task in by_task(trials):
        own = rules[task.name]
        if task.usable:
            trials.loc[of_task.index, "included"] = task.usable(of_task, own.settings)
        if task.truncate and own.up_to_reversal:
            numbered = of_task.reset_index(names="row")
            kept = task.truncate(numbered, own.up_to_reversal).set_index("row")
            trials.loc[of_task.index.difference(kept.index), "included"] = False
            # The cut can mark the reversal that ends what is kept.
            trials.loc[kept.index, "reversal"] = kept["reversal"]
    return trials
