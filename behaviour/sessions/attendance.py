"""Which animals lack a session. The lab's grid and `status` both ask here.

It goes only by what a technician may see: the date, or the numbers that count days and sessions.
The rest of a label or of a file's name could be a dose.
"""

import re
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from behaviour.sessions.schedule import HAPPENED

NO_DAY = "no date"
# An animal that has missed this many of its last days has stopped: it died, or was taken off.
STOPPED_AFTER_DAYS = 3
DEATH_HEADINGS = ("death_date", "date_of_death", "died", "dead")

_WORDS = {"sess": "session", "ses": "session", "wk": "week"}
_COUNT = re.compile(
    r"(?<![a-z])(?:n|test|testing|training)?(session|sess|ses|day|visit|week|wk|phase|stage|run)"
    r"(?:id|no|nr|num|number|index)?[ _-]?(?:(?<=-)(-))?0*(\d{1,4})(?!\.?\d|[ _-]?[mµμu]g)"
)
_ISO_DATE = re.compile(r"(?<!\d)20\d\d-[01]\d-[0-3]\d(?!\d)")


def counts_in(text: str) -> str:
    """The counts in a label or a file's name, in our own words.

    >>> counts_in("phase-2_dose-10_day-3"), counts_in("R01_saline_Day04")
    ('phase 2, day 3', 'day 4')
    """
    found = _COUNT.findall(text.casefold())
    return ", ".join(f"{_WORDS.get(word, word)} {sign}{number}" for word, sign, number in found)


def with_days(sessions: pd.DataFrame, timepoints: Sequence[str] = ()) -> pd.DataFrame:
    """Add `day`, which is the date or else the session's counts, and `period`.

    `period` is the number of its time point among the listed `timepoints`, or 0.
    """
    numbers = {name: number for number, name in enumerate(timepoints, 1) if len(timepoints) > 1}
    period = sessions["timepoint"].map(numbers).fillna(0).astype("int64")
    day = sessions["started"].dt.strftime("%Y-%m-%d").astype("str")
    undated = sessions[["label", "order_file_stem"]].assign(period=period)[day.isna()]
    day[undated.index] = [_undated_day(*row) for row in undated.itertuples(index=False)]
    return sessions.assign(day=day, period=period)


def day_order(day: str) -> tuple[bool, list[int], str]:
    """A key that sorts days by time."""
    numbers = [int(number) for number in re.findall(r"(?:(?<= )-)?\d+", day)]
    return not _ISO_DATE.fullmatch(day), numbers, day


def dead_animals(animals: pd.DataFrame) -> set[str]:
    """Those that have anything but a "no" in the animals table's column of deaths."""
    cells = animals.reindex(columns=DEATH_HEADINGS).astype("str").fillna("no")
    is_alive = cells.map(str.casefold).isin(["no", "n", "false", "0", "0.0"]).all(axis="columns")
    return set(animals["animal"][~is_alive])


def absences(
    sessions: pd.DataFrame, excused: Collection[str] = (), dead: Collection[str] = ()
) -> pd.DataFrame:
    """The days that an animal lacks, and that most of the animals run alongside it have.

    `sessions` has been through `with_days`. The result has `animal`, `task`, `period`, `day` and
    `is_missing`, which is false for the days after the last of an animal that has finished, has
    stopped or is `dead`. Days before its first are not listed, and nor are the `excused` animals.
    """
    done = sessions[sessions["status"].isin(HAPPENED)]
    # A session that could not be read far enough to name its task still took place.
    done = done.assign(task=done["task"].fillna(done.groupby("day")["task"].transform("first")))
    done = done.drop_duplicates(["animal", "task", "timepoint", "occasion", "started"])
    rows = [
        (animal, task, period, day, is_missing)
        for (task, period), group in done.groupby(["task", "period"])
        for animal, day, is_missing in _absent_days(group.groupby(["animal", "day"]).size(), dead)
        if animal not in excused
    ]
    table = pd.DataFrame(rows, columns=["animal", "task", "period", "day", "is_missing"])
    return table.astype({"is_missing": bool})


def missing_sessions(sessions: pd.DataFrame, gaps: pd.DataFrame) -> pd.DataFrame:
    """The missing days among `gaps`, which `absences` gave, as the other animals label them."""
    gaps = gaps[gaps["is_missing"]]
    done = sessions[sessions["status"].isin(HAPPENED) & sessions["day"].isin(gaps["day"])]
    expected = done["day"].where(done["started"].notna(), done["occasion"])
    of_day = dict(list(done.assign(expected=expected).groupby(["task", "period", "day"])))
    rows = []
    for animal, task, period, day, _ in gaps.itertuples(index=False):
        others = of_day[task, period, day].fillna({"timepoint": ""})
        claims = others[["timepoint", "expected"]].value_counts()
        own = others.loc[others["animal"] == animal, ["timepoint", "expected"]]
        lacking = claims.drop(list(own.itertuples(index=False, name=None)))
        timepoint, label = (lacking if len(lacking) else claims).index[0]
        is_one_animals = claims[timepoint, label] == 1  # as a file's name can be
        rows.append((animal, task, timepoint, day if is_one_animals else label))
    return pd.DataFrame(sorted(set(rows)), columns=["animal", "task", "timepoint", "expected"])


def _undated_day(label: str, file_stem: str, period: int) -> str:
    date = _ISO_DATE.search(file_stem)
    day = counts_in(label) or (date[0] if date else counts_in(file_stem)) or NO_DAY
    return f"time point {period}, {day}" if period else day


def _absent_days(sizes: pd.Series, dead: Collection[str]) -> Iterator[tuple[str, str, bool]]:
    """`sizes` counts each animal's sessions on each day that it has any."""
    counts = sizes.unstack(fill_value=0)
    counts = counts[sorted(counts.columns, key=day_order)]
    days, number = list(counts.columns), counts.to_numpy()
    present = (number > 0).astype(float)
    alongside = (present @ present.T).clip(max=1)
    days_done = present.sum(axis=1)
    for at, animal in enumerate(counts.index):
        peers = alongside[at] > 0
        is_due = (number[peers] > number[at]).mean(axis=0) > 0.5
        first, *_, last = present[at].nonzero()[0].repeat(2)
        due = is_due.nonzero()[0]
        has_finished = days_done[at] >= days_done[peers].max()
        has_left = animal in dead or has_finished or (due > last).sum() >= STOPPED_AFTER_DAYS
        for place in due:
            # A count says that the days before it were due. A date does not.
            if place >= first or not _ISO_DATE.fullmatch(days[place]):
                yield animal, days[place], not (place > last and has_left)
