"""Each session's time point and number in a study."""

import pandas as pd

from behaviour.sessions.conflicts import occasion_numbers
from behaviour.sessions.order import SERIES
from behaviour.sessions.status import is_ok, set_aside

# The statuses of sessions that the animal did, whether or not they can be analysed.
HAPPENED = ("ok", "flagged", "excluded", "conflict", "failed")


def with_listed_timepoints(
    sessions: pd.DataFrame, holds: pd.DataFrame, lacks_age: pd.Series
) -> pd.DataFrame:
    """Give each session one of a study's time points. A file's own column beats the date.

    `holds` has a column for each time point: whether its dates and ages take in the session.
    `lacks_age` marks the sessions whose animal's age is needed and not known.
    """
    written = sessions["timepoint"].astype("str")
    by_date = holds.idxmax(axis="columns").where(holds.sum(axis="columns") == 1)
    by_name = written.str.casefold().map({name.casefold(): name for name in holds.columns})
    sessions = sessions.assign(timepoint=by_name.where(written.notna(), by_date).astype("str"))
    unplaced = sessions["timepoint"].isna()
    faults = {
        "timepoint_not_listed": written.notna(),
        "timepoint_needs_date": sessions["started"].isna(),
        "timepoints_overlap": holds.any(axis="columns"),
        "timepoint_needs_age": lacks_age,
        "outside_timepoints": unplaced,
    }
    for code, applies in faults.items():
        sessions = set_aside(sessions, unplaced & applies, code, timepoint=written)
    return sessions


def with_written_timepoints(sessions: pd.DataFrame, default: str) -> pd.DataFrame:
    """Where a study lists no time points, they are those that the files name, or else `default`."""
    written = sessions["timepoint"].astype("str")
    if written.isna().all():
        return sessions.assign(timepoint=default)
    return set_aside(sessions, written.isna(), "timepoint_missing")


def with_numbers(sessions: pd.DataFrame) -> pd.DataFrame:
    """Number each animal's sessions of a task and time point. They must be in order already.

    An excluded session keeps its number: the next one is still that animal's next day on the task.
    Sessions beyond those that an occasion allows share its last number.
    """
    done = sessions[sessions["status"].isin(HAPPENED)].dropna(subset=SERIES)
    occasions, is_analysed = occasion_numbers(done), is_ok(done)
    allowed = done["allowed"].clip(lower=is_analysed.groupby(occasions).transform("sum"))
    is_surplus = ~is_analysed & (occasions.groupby(occasions).transform("size") > allowed)
    has_analysed = is_analysed.groupby(occasions).transform("any")
    counts = ~is_surplus | (~has_analysed & (done.groupby(occasions).cumcount() < allowed))
    number = counts.groupby([done[name] for name in SERIES]).cumsum()
    sessions = sessions.assign(session=number[counts | ~has_analysed].astype("Int64"))
    # Within each series, the sessions that have no number go last.
    series = sessions.groupby(SERIES, sort=False, dropna=False).ngroup()
    keys = pd.DataFrame({"series": series, "unnumbered": sessions["session"].isna()})
    return sessions.loc[keys.sort_values(["series", "unnumbered"], kind="stable").index]
