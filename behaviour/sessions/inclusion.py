"""Which sessions and trials are analysed: people's decisions first, and then a study's rules."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd
from pydantic import BaseModel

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


def apply_decisions(
    sessions: pd.DataFrame,
    exclusions: Mapping[str, tuple[str, str]],
    included: Collection[str] = (),
    renamed: Collection[str] = (),
) -> pd.DataFrame:
    """Exclude what people excluded, and mark what they `accepted`.

    `exclusions` gives who decided and why, for each session ID or animal. A decision about a
    session beats one about all its versions, which beats one about its animal.
    """

    def exclusion(*targets: str) -> tuple[str | None, str | None]:
        decided = next((t for t in targets if t in included or t in exclusions), None)
        return (None, None) if decided is None or decided in included else exclusions[decided]

    own_id, shared_id = sessions["session_id"], sessions["shared_id"]
    found = pd.DataFrame(
        map(exclusion, own_id, shared_id, sessions["animal"]), sessions.index, ["who", "why"]
    )
    accepted_by_id = own_id.isin(included)
    sessions = sessions.assign(
        excluded_by=found["who"],
        accepted_by_id=accepted_by_id,
        accepted=accepted_by_id | shared_id.isin(included),
    )
    # A person's exclusion also settles a session that could not be decoded.
    sessions = set_reason(
        sessions, found["who"].notna(), "excluded_by_person", who=found["who"], why=found["why"]
    )
    # A decision cannot say which session it meant once a different one has come to share its ID.
    decided = {*exclusions, *renamed} - set(included)
    is_unclear = sessions["written_id"].isin(decided) & ~(
        own_id.isin(decided) | shared_id.isin(decided) | sessions["accepted"]
    )
    return set_aside(sessions, is_unclear, "decision_unclear", target=sessions["written_id"])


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
