"""A session's status, which follows from the first reason found against it."""

from typing import Any

import pandas as pd

from behaviour.reasons import REASON_COLUMNS, WORDINGS, Reason


def is_ok(sessions: pd.DataFrame) -> pd.Series:
    """The sessions that no rule has set aside so far."""
    return sessions["status"] == "ok"


def set_aside(sessions: pd.DataFrame, which: pd.Series, code: str, **fields: Any) -> pd.DataFrame:
    """Give the reason `code`, and its status, to those of `which` that are still "ok"."""
    return set_reason(sessions, which & is_ok(sessions), code, **fields)


def set_reason(sessions: pd.DataFrame, which: pd.Series, code: str, **fields: Any) -> pd.DataFrame:
    """As `set_aside`, whatever the status was. A field that is a Series has each session's own."""
    rows = sessions.index[which]
    if rows.empty:
        return sessions
    values = pd.DataFrame(fields, index=rows)
    reasons = [Reason(code, **own).columns() for own in values.to_dict("index").values()]
    sessions = sessions.copy()
    sessions.loc[rows, "status"] = WORDINGS[code].status
    for column in REASON_COLUMNS:
        sessions.loc[rows, column] = [reason[column] for reason in reasons]
    return sessions
