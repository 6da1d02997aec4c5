"""When each session was: its time point, its number, and the gaps in an animal's series."""

from collections.abc import Sequence

import pandas as pd

from behaviour.readers.identity import file_stem, session_order
from flows.stages.sessions.roster import slot_numbers
from flows.stages.sessions.status import set_aside
from flows.study.settings.design import ONLY_TIMEPOINT, Timepoint
from flows.study.timepoints import ages_in_days, timepoints_holding, uses_ages

SERIES = ["animal", "task", "timepoint"]
# Sessions that the animal did, whether or not they can be analysed.
HAPPENED = ("ok", "excluded", "conflict", "failed")


def with_timepoints(
    sessions: pd.DataFrame, timepoints: Sequence[Timepoint], animals: pd.DataFrame
) -> pd.DataFrame:
    """A file's own time point column stands; otherwise the date or the age decides."""
    written = sessions["timepoint"].astype("str")
    if not timepoints:
        return _with_written_timepoints(sessions, written)
    day = sessions["started"].dt.normalize()
    holds = timepoints_holding(timepoints, sessions["animal"], day, animals)
    by_date = holds.idxmax(axis="columns").where(holds.sum(axis="columns") == 1)
    by_name = written.str.casefold().map({t.name.casefold(): t.name for t in timepoints})
    sessions = sessions.assign(timepoint=by_name.where(written.notna(), by_date).astype("str"))
    unplaced = sessions["timepoint"].isna()
    lacks_age = ages_in_days(sessions["animal"], day, animals).isna() & uses_ages(timepoints)
    faults = {
        "Its file names a time point that is not in study.toml.": written.notna(),
        "It has no date, and no column gives its time point.": day.isna(),
        "It falls in more than one time point of study.toml.": holds.any(axis="columns"),
        "Its animal has no birth_date to give it a time point.": lacks_age,
    }
    for reason, applies in faults.items():
        sessions = set_aside(sessions, unplaced & applies, "failed", reason)
    return set_aside(sessions, unplaced, "excluded", "It is outside every time point.")


def with_numbers(sessions: pd.DataFrame) -> pd.DataFrame:
    """Numbers each animal's sessions in the order they were done, and sorts the table so.

    An excluded session keeps its number: the next one is still that animal's next day on the task.
    """
    stem = sessions["file"].map(lambda file: session_order([file_stem(file)]))
    ordered = sessions.assign(order=sessions["order"].mask(sessions["label"] == "", stem))
    ordered = ordered.sort_values(["started", "order", "session_id"]).dropna(subset=SERIES)
    done = ordered[ordered["status"].isin(HAPPENED)]
    # Sessions beyond what a slot has room for share its last number.
    slots = slot_numbers(done)
    is_analysed = done["status"] == "ok"
    room = done["room"].clip(lower=is_analysed.groupby(slots).transform("sum"))
    is_surplus = ~is_analysed & (slots.groupby(slots).transform("size") > room)
    has_analysed = is_analysed.groupby(slots).transform("any")
    counts = ~is_surplus | (~has_analysed & (done.groupby(slots).cumcount() < room))
    number = counts.groupby([done[name] for name in SERIES]).cumsum()
    sessions = sessions.assign(session=number[counts | ~has_analysed].astype("Int64"))
    first_seen = {name: rank for rank, name in enumerate(ordered["timepoint"].unique())}
    return (
        sessions.assign(rank=sessions["timepoint"].map(first_seen))
        .sort_values(["animal", "task", "rank", "session", "started", "session_id"])
        .drop(columns="rank")
    )


def missing_sessions(sessions: pd.DataFrame, animals: pd.DataFrame) -> pd.DataFrame:
    """The slots that an animal lacks and most of the animals run alongside it have."""
    done = sessions[sessions["status"].isin(HAPPENED) & sessions["animal"].isin(animals["animal"])]
    rows = []
    for (task, timepoint), group in done.groupby(["task", "timepoint"]):
        present = pd.crosstab(group["animal"], group["slot"]).clip(upper=1).astype(float)
        alongside = (present @ present.T).clip(upper=1)
        share = (alongside @ present).div(alongside.sum(axis="columns"), axis="index")
        gaps = ((share > 0.5) & (present == 0)).stack()
        rows += [(animal, task, timepoint, slot) for animal, slot in gaps.index[gaps]]
        absent = animals["animal"][~animals["animal"].isin(present.index)]
        on_task = done["animal"][done["task"] == task]
        if on_task.nunique() <= len(animals) / 2:  # the animals on other tasks may not be due on it
            absent = absent[absent.isin(on_task) | ~absent.isin(done["animal"])]
        rows += [(animal, task, timepoint, "any session") for animal in absent]
    return pd.DataFrame(sorted(rows), columns=[*SERIES, "expected"])


def _with_written_timepoints(sessions: pd.DataFrame, written: pd.Series) -> pd.DataFrame:
    if written.isna().all():
        return sessions.assign(timepoint=ONLY_TIMEPOINT)
    spelling = written.groupby(written.str.casefold()).transform("min")
    reason = "Other sessions name a time point and this one does not."
    return set_aside(sessions.assign(timepoint=spelling), written.isna(), "failed", reason)
