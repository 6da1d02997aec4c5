"""Setting a session's status, where the first reason found is the one that stands."""

import pandas as pd


def set_aside(
    sessions: pd.DataFrame, which: pd.Series, status: str, reason: str | pd.Series
) -> pd.DataFrame:
    """Give `status` to those of `which` that are still `ok`."""
    which = which & (sessions["status"] == "ok")
    return sessions.assign(
        status=sessions["status"].mask(which, status),
        reason=sessions["reason"].astype("str").mask(which, reason),
    )
