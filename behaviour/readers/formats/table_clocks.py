"""Putting a table's trials in order by a column of times.

A heading such as `time` may be a latency, and a clock may start again for another session. Sorting
by either would scramble the trials, so the values must show that they come from one clock.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.names import name_key
from behaviour.protocols.schema import Name
from behaviour.readers.dates import DateOrder, parse_dates
from behaviour.readers.rows import TextColumn
from behaviour.readers.sheet import Floats, Indices, Mask

_UNIT = "(s|sec|secs|seconds|ms|min)?"
_CLOCK = (
    "(timestamps?|(trial)?onset(time)?|sessiontime|timeinsession|elapsed(time)?|timeelapsed"
    f"|clock(time)?|trialstart(time)?|start(time)?){_UNIT}"
)
_CLOCK_OR_LATENCY = f"(t|(trial|choice|outcome|reward|event)?time){_UNIT}"
# The headings, as `name_key` gives them, of columns that may time the trials.
CLOCK_HEADINGS = f"{_CLOCK}|{_CLOCK_OR_LATENCY}"

_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d:\d\d([.,]\d+)?( ?[ap]\.?m\.?)?", re.IGNORECASE)
_BETWEEN_SESSIONS_S = 6 * 3600
# Values count as one clock's if independent ones would be so evenly spread less often than this.
_CHANCE = 1e-6
# In shuffled rows the time falls at every second step, and in joined sessions only where one ends.
_SHUFFLED_SHARE = 0.3
_ENOUGH_STEPS = 20


@dataclass(frozen=True)
class Clock:
    """A column's times, NaN where it is empty, and how sure it is that they give the order."""

    times: Floats
    kind: Literal["stated", "dated", "clock", "clock or latency"]

    def spans_days(self, record: Indices) -> bool:
        """Whether dated times stop for hours within what was taken for one session."""
        order = np.lexsort((self.times, record))
        pauses = np.diff(self.times[order])[np.diff(record[order]) == 0]
        return self.kind == "dated" and bool((pauses > _BETWEEN_SESSIONS_S).any())


def likeliest_first(headings: Sequence[str]) -> list[str]:
    return sorted(headings, key=lambda name: not re.fullmatch(_CLOCK, name_key(name)))


def read_clock(
    column: TextColumn, heading: Name, date_order: DateOrder | None, *, is_stated: bool
) -> Clock | None:
    """Numbers, times of day, or dates with times. None if the column holds anything else."""
    times, is_dated = column.numbers(","), False
    is_clock = bool(re.fullmatch(_CLOCK, name_key(str(heading))))
    if np.isnan(times[~column.missing]).any():
        texts = column.levels.to_pylist()
        is_clock, is_dated = True, not any(map(_TIME_OF_DAY.fullmatch, texts))
        stamps = _stamps(texts if is_dated else [f"2000-01-01 {t}" for t in texts], date_order)
        times = np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64))[column.index]
        if np.isnan(times[~column.missing]).any():
            return None
    if is_stated:
        return Clock(times, "stated")
    return Clock(times, "dated" if is_dated else "clock" if is_clock else "clock or latency")


def _stamps(texts: list[str], date_order: DateOrder | None) -> np.ndarray:
    """Within a day, the order of the times is the same whether the day or the month comes first."""
    for order in (date_order, None, "day-first"):
        try:
            return parse_dates(texts, order)
        except InputError:
            continue
    return np.full(len(texts), "NaT", "datetime64[s]")


def clock_order(clock: Clock, record: Indices) -> tuple[Indices | None, Mask]:
    """The rows by session and time, or None; and the rows that leave their order in doubt.

    With neither an order nor a doubt, the column says nothing about the order.
    """
    times, empty = clock.times, np.isnan(clock.times)
    steps = (times - pd.Series(times).groupby(record).ffill().groupby(record).shift()).to_numpy()
    falls, moves = steps < 0, np.count_nonzero(np.abs(steps) > 0)
    no_doubt = np.zeros(len(times), bool)
    if not falls.any():
        in_order = np.argsort(record, kind="stable")
        return in_order if moves and not empty.any() else None, no_doubt
    order, share = np.lexsort((times, record)), falls.sum() / moves
    is_long = moves >= _ENOUGH_STEPS
    is_one_clock = (
        clock.kind in ("stated", "dated")
        or (share == 1 and is_long)
        or (clock.kind == "clock" and share >= _SHUFFLED_SHARE and not _has_ties(times, record))
        or _is_evenly_spread(times[order], record[order])
    )
    if is_one_clock:
        return order, empty
    if clock.kind == "clock" or (is_long and share < _SHUFFLED_SHARE / 2):
        return None, falls
    return None, no_doubt


def _has_ties(times: Floats, record: Indices) -> bool:
    rows = pd.DataFrame({"record": record, "time": times}).dropna()
    return bool(rows.duplicated().any())


def _is_evenly_spread(times: Floats, record: Indices) -> bool:
    """Trials take time, so no two come close on a clock. Among latencies, some always do.

    For n independent values, the chance that the least gap is a share s of the mean gap or more
    is at most (1 - s) to the power of n - 2. `times` are sorted within each session.
    """
    gaps = pd.Series(np.diff(times))[np.diff(record) == 0].dropna()
    by_session = gaps.groupby(record[gaps.index])
    evenness = (by_session.min() / by_session.mean()).fillna(0).clip(upper=0.9)
    log_chance = ((by_session.size() - 1) * np.log1p(-evenness)).sum()
    return bool(evenness.min() > 0 and log_chance < np.log(_CHANCE))
