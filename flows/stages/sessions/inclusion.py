"""The rules that decide which sessions and trials are analysed."""

import pandas as pd

from behaviour.tasks.record import get_task
from flows.stages.sessions.status import set_aside
from flows.study.settings.sessions import SessionSettings

SEPARATORS = {"flag": " ", "reason": "; "}


def apply_rules(
    sessions: pd.DataFrame, flags: pd.DataFrame, settings: SessionSettings
) -> pd.DataFrame:
    """Excludes by the study's rules, then marks the flagged. A person's `include` beats a rule."""

    def joined(rows: pd.DataFrame, column: str) -> pd.Series:
        text = rows[column].groupby(rows["session_id"]).agg(SEPARATORS[column].join)
        return sessions["session_id"].map(text).astype("str")

    by_rule = ~sessions["accepted"]
    too_short = (sessions["choices"] < settings.min_choices) & (
        by_rule | (sessions["choices"] == 0)
    )
    reason = f"It has fewer than {settings.min_choices} choices (`sessions.min_choices`)."
    sessions = set_aside(sessions, too_short, "excluded", reason)
    if settings.first_sessions:
        is_late = (sessions["session"] > settings.first_sessions).fillna(False)
        reason = f"It is not among the first {settings.first_sessions} (`sessions.first_sessions`)."
        sessions = set_aside(sessions, is_late & by_rule, "excluded", reason)
    fatal = joined(flags[flags["flag"].isin(settings.exclude_flags)], "reason")
    sessions = set_aside(sessions, fatal.notna() & by_rule, "excluded", fatal)
    sessions = sessions.assign(flags=joined(flags, "flag"))
    return set_aside(sessions, sessions["flags"].notna(), "flagged", joined(flags, "reason"))


def with_included(trials: pd.DataFrame, settings: SessionSettings) -> pd.DataFrame:
    """Adds whether each trial is within the part of its session that is analysed."""
    if not settings.up_to_reversal or trials.empty:
        return trials.assign(included=True)
    kept = pd.concat(
        get_task(str(task)).truncate(of_task, settings.up_to_reversal)
        for task, of_task in trials.reset_index(names="row").groupby("task")
    ).set_index("row")
    # The cut can mark the reversal that ends what is kept.
    return kept.assign(included=True).combine_first(trials.assign(included=False))
