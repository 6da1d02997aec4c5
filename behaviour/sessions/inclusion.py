"""Which sessions and trials are analysed: people's decisions first, and then a study's rules."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
from pydantic import BaseModel

from behaviour.sessions.decisions import standing
from behaviour.sessions.order import SERIES
from behaviour.sessions.status import is_ok, set_aside, set_reason
from behaviour.tasks.record import Task
from behaviour.tasks.registry import by_task


@dataclass(frozen=True)
class InclusionRules:
    """The rules for one task's sessions. A limit of 0 is no limit."""

    task: Task
    settings: BaseModel
    section: str = "sessions"  # where study.toml states them
    exclude_flags: tuple[str, ...] = ()
    first_sessions: int = 0
    up_to_reversal: int = 0


def renamed_animals(sessions: pd.DataFrame) -> pd.Series:
    """Each session's animal as its file has it, or as the session's `decisions` correct it."""
    corrected = {
        at: now.renamed.value
        for at, decisions in sessions["decisions"].dropna().items()
        if (now := standing(decisions)).renamed
    }
    written = sessions["animal"].fillna("")
    return pd.Series(corrected, sessions.index, "str").fillna(written)


def apply_decisions(
    sessions: pd.DataFrame, excluded_animals: Mapping[str, tuple[str, str]]
) -> pd.DataFrame:
    """Exclude what people excluded, and mark what they `accepted` or `confirmed`.

    The column `decisions` has those about each session, which beat one about its animal.
    `excluded_animals` gives who decided and why.
    """
    states = {at: standing(own) for at, own in sessions["decisions"].dropna().items()}
    of_animal = sessions["animal"][sessions["animal"].isin(list(excluded_animals))]
    exclusions = {at: excluded_animals[animal] for at, animal in of_animal.items()}
    for at, now in states.items():
        if now.excluded:
            exclusions[at] = now.excluded.who, now.excluded.reason
        elif now.included:
            exclusions.pop(at, None)
    found = pd.DataFrame(list(exclusions.values()), list(exclusions), ["who", "why"])
    found = found.reindex(sessions.index)
    included = {at: now.included for at, now in states.items() if now.included}
    sessions = sessions.assign(
        excluded_by=found["who"],
        accepted=sessions.index.isin(list(included)),
        accepted_by_id=sessions.index.isin([at for at, d in included.items() if d.is_specific]),
        confirmed=sessions.index.isin([at for at, now in states.items() if now.confirmed]),
    )
    # A person's exclusion also settles a session that could not be decoded.
    sessions = set_reason(
        sessions, found["who"].notna(), "excluded_by_person", who=found["who"], why=found["why"]
    )
    unclear = {at: now.unclear.target for at, now in states.items() if now.unclear}
    target = pd.Series(unclear, sessions.index, "str")
    return set_aside(sessions, target.notna(), "decision_unclear", target=target)


def apply_rules(
    sessions: pd.DataFrame,
    trials: pd.DataFrame,
    flags: pd.DataFrame,
    min_choices: int,
    rules: Mapping[str, InclusionRules],
) -> pd.DataFrame:
    """Exclude by each task's rules, and then mark the flagged. A person's `include` beats a rule.

    `trials` are those that their files include. `flags` has a row for each flag raised, with
    `session_id`, `flag` and `reason`.
    """

    def joined(rows: pd.DataFrame, column: str, separator: str) -> pd.Series:
        text = rows[column].groupby(rows["session_id"]).agg(separator.join)
        return sessions["session_id"].map(text).astype("str")

    by_rule = ~sessions["accepted"]
    choices = sessions["session_id"].map(trials.groupby("session_id")["choice"].count()).fillna(0)
    is_short = (choices < min_choices) & (by_rule | (choices == 0))
    is_cut = choices < sessions["choices"]
    sessions = set_aside(sessions, is_short & is_cut, "few_included_choices", limit=min_choices)
    sessions = set_aside(sessions, is_short, "few_choices", limit=min_choices)
    for name, own in rules.items():
        applies = by_rule & (sessions["task"] == name)
        if own.first_sessions:
            sessions = _keep_first_sessions(sessions, applies, own)
        fatal = joined(flags[flags["flag"].isin(own.exclude_flags)], "reason", "; ")
        sessions = set_aside(sessions, fatal.notna() & applies, "excluding_flag", findings=fatal)
    sessions = sessions.assign(flags=joined(flags, "flag", " "))
    findings = joined(flags, "reason", "; ")
    return set_aside(sessions, findings.notna(), "flagged", findings=findings)


def without_marked_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Drop the trials that their own file marks as not `included`, and that column."""
    if "included" not in trials:
        return trials
    is_included = trials["included"].astype("Float64").fillna(1) == 1
    return trials[is_included].drop(columns="included").reset_index(drop=True)


def with_included(trials: pd.DataFrame, rules: Mapping[str, InclusionRules]) -> pd.DataFrame:
    """Add whether each trial is within its task's limits, and before the reversal that ends it."""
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


def _keep_first_sessions(
    sessions: pd.DataFrame, applies: pd.Series, rules: InclusionRules
) -> pd.DataFrame:
    limit, setting = rules.first_sessions, f"{rules.section}.first_sessions"
    is_late = (sessions["session"] > limit).fillna(False).astype(bool)
    has_late = (is_late & is_ok(sessions)).groupby([sessions[n] for n in SERIES], dropna=False)
    is_unknown = has_late.transform("any") & ~sessions["order_known"]
    sessions = set_aside(
        sessions, is_unknown & applies, "first_sessions_unknown", limit=limit, setting=setting
    )
    return set_aside(sessions, is_late & applies, "not_among_first", limit=limit, setting=setting)
