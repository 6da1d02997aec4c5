"""The order of an animal's sessions: by date, else by number, else as their file lists them.

The alphabet never decides. Where none of the three does, the sessions stay in the order in which
their files were given, and are marked as being of unknown order.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from behaviour.sessions.copies import PLACE_COLUMNS
from behaviour.sessions.status import is_ok

SERIES = ["animal", "task", "timepoint"]
ORDER_COLUMNS = ("order_known", "timepoint_order_known")

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_AMOUNT = r"\d+(?:[.,-]\d+)?"
_NOT_A_COUNT = "|".join(
    [
        rf"(?:dose|drug|treatment|condition|group|conc|prob|box|chamber|cage)[a-z]*[ .-]*{_AMOUNT}",
        rf"{_AMOUNT}[ _-]?(?:mg|ug|µg|μg|ml|mpk)",
        rf"\d\d?[ _-]?{_MONTH}[a-z]*(?:[ _-]?\d+)?",
        r"(?=[0-9a-f]*[a-f])[0-9a-f]{8,}(?:-[0-9a-f]{4,})*",  # a random ID
    ]
)
# A label such as "phase-0_day--1" has a negative number where two dashes meet.
_NUMBER = re.compile(rf"{_NOT_A_COUNT}|((?:(?<=[^-]-)-)?\d+(?:\.\d+(?=_|$))?)")
_DATE = re.compile(r"(?<![a-z\d])(\d{4}|\d\d?)([-._])(\d\d?)\2(\d{4}|\d\d?)(?!\d)")
_DATE_READINGS = ((0, 1, 2), (2, 1, 0), (2, 0, 1))  # the places of year, month and day


class Session(NamedTuple):
    """All that can tell when a session was."""

    started: datetime | None
    label: str
    file_stem: str
    file_number: int
    record: int
    is_listed_in_order: bool = True  # false if its file's rows were shuffled


Order = tuple[list[Session], bool]  # in order, and whether that order is known


def with_order(sessions: pd.DataFrame, timepoints: Sequence[str] = ()) -> pd.DataFrame:
    """Sort by animal and task, and then by time, and add `ORDER_COLUMNS`.

    `timepoints` gives the order of time points that have no dates. `order_known` is about an
    animal's sessions within a time point, and `timepoint_order_known` about its time points.
    """
    started = sessions["started"].astype(object).where(sessions["started"].notna(), None)
    columns = ["label", *(f"order_{name}" for name in PLACE_COLUMNS)]
    each = list(map(Session, started, *(sessions[name].tolist() for name in columns)))
    row_of = {session.record: row for row, session in enumerate(each)}
    live = set(sessions["order_record"][is_ok(sessions)])
    series: dict[tuple[str, str], dict[str, list[Session]]] = {}
    keys = (sessions[name].fillna("").tolist() for name in SERIES)
    for session, animal, task, timepoint in zip(each, *keys, strict=True):
        series.setdefault((animal, task), {}).setdefault(timepoint, []).append(session)
    rows, known = [], []
    for key in sorted(series, key=lambda key: (key[0], not key[1], key[1])):  # no task goes last
        of_timepoint = series[key]
        names, timepoints_known = _timepoints_in_order(of_timepoint, timepoints, live)
        for name in names:
            ordered, is_known = _order_timepoint(of_timepoint[name], live)
            rows += [row_of[session.record] for session in ordered]
            known += [(is_known, timepoints_known)] * len(ordered)
    flags = np.array(known, bool).reshape(-1, 2).T
    return sessions.iloc[rows].assign(**dict(zip(ORDER_COLUMNS, flags, strict=True)))


def order_sessions(sessions: Sequence[Session]) -> Order:
    """One animal's sessions in the order of time, and whether that order is known."""
    dated = [(s.started, s) for s in sessions if s.started is not None]
    if len(sessions) < 2:
        return list(sessions), True
    if len(dated) == len(sessions):
        days = _groups(sessions, [started.date() for started, _ in dated])
        return _joined(_order_one_day(days[day]) for day in sorted(days))
    ordered, is_known = _order_undated(sessions)
    starts = [s.started for s in ordered if s.started is not None]
    if not dated or (is_known and starts == sorted(starts)):
        return ordered, is_known
    by_date, _ = order_sessions([session for _, session in dated])
    return by_date + [s for s in ordered if s.started is None], False


def _order_timepoint(sessions: list[Session], live: set[int]) -> Order:
    """A session that is set aside keeps its place, but cannot make the others' order unknown."""
    if len(sessions) == 1:
        return sessions, True
    # Rival claims to one occasion stay side by side, and the first of them stands for all.
    claims = _groups(sessions, [(s.started, s.label or s.file_stem) for s in sessions]).values()
    rivals_of = {group[0]: group for group in claims}
    ordered, is_known = order_sessions(list(rivals_of))
    if is_known and len(rivals_of) == len(sessions):
        return ordered, True
    kept, kept_known = order_sessions([s for s in sessions if s.record in live])
    if not is_known and kept_known:
        # An undated stray whose place is not known goes last, so that it shifts no number.
        placed = [s for s in ordered if s.started or any(r.record in live for r in rivals_of[s])]
        for session in ordered:
            if session not in placed and order_sessions([*placed, session])[1]:
                placed.append(session)
        ordered = order_sessions(placed)[0] + [s for s in ordered if s not in placed]
    return _in_their_places([r for first in ordered for r in rivals_of[first]], kept), kept_known


def _timepoints_in_order(
    of_timepoint: dict[str, list[Session]], listed: Sequence[str], live: set[int]
) -> tuple[list[str], bool]:
    """Sessions with no time point come last."""
    if len(of_timepoint) == 1:
        return list(of_timepoint), True
    firsts = []
    for name, sessions in of_timepoint.items():
        starts = [s.started for s in sessions if s.started is not None]
        first = min(sessions, key=lambda session: session.record)
        if name:
            firsts.append(first._replace(started=min(starts, default=None), label=name))
    if listed and len({first.started for first in firsts} - {None}) < len(firsts):
        names, is_known = [name for name in listed if name in of_timepoint], True
    else:
        ordered, is_known = order_sessions(firsts)
        names = [first.label for first in ordered]
    used = [n for n in names if any(session.record in live for session in of_timepoint[n])]
    return names + [name for name in of_timepoint if name not in names], is_known or len(used) < 2


def _order_one_day(sessions: list[Session]) -> Order:
    if len(sessions) == 1:
        return sessions, True
    starts = [s.started.time() for s in sessions if s.started is not None]
    if time() in starts:  # a date with no time
        return _order_undated(sessions)
    at = _groups(sessions, starts)
    return _joined(_order_undated(at[start]) for start in sorted(at))


def _order_undated(sessions: Sequence[Session]) -> Order:
    if len(sessions) == 1:
        return list(sessions), True
    parts = _split([session.label for session in sessions])
    ranks, all_differ = _ranks_by_number(parts)
    if all_differ:
        return [sessions[at] for at in ranks], True
    return _order_by_parts(sessions, dict(zip(sessions, parts, strict=True)), 0)


def _order_by_parts(sessions: Sequence[Session], parts: dict[Session, list], depth: int) -> Order:
    """Go through the labels from the left: "phase-training_day-2" has text, then a number.

    Sessions go by a number where they differ in one. Where they differ in text they go as listed,
    and those with the same text go by the rest of their labels.
    """
    groups = _groups(
        sessions, [parts[s][depth] if depth < len(parts[s]) else None for s in sessions]
    )
    if len(sessions) == 1 or list(groups) == [None]:
        return _as_listed(sessions)
    if len(groups) == 1 or all(isinstance(part, float) for part in groups):
        return _joined(_order_by_parts(groups[part], parts, depth + 1) for part in sorted(groups))
    ordered, is_known = _as_listed(sessions)
    for group in groups.values():
        ordered = _in_their_places(ordered, _order_by_parts(group, parts, depth + 1)[0])
    return ordered, is_known


def _as_listed(sessions: Sequence[Session]) -> Order:
    """By their place in their file, and files by the numbers in their names."""
    listed = sorted(sessions, key=lambda session: session.record)
    files = list(_groups(listed, [session.file_number for session in listed]).values())
    is_kept = all(len(file) == 1 or file[0].is_listed_in_order for file in files)
    if len(files) == 1:
        return listed, is_kept
    ranks, all_differ = _ranks_by_number(_split([file[0].file_stem for file in files]))
    return [session for at in ranks for session in files[at]], all_differ and is_kept


def _ranks_by_number(parts: Sequence[list]) -> tuple[list[int], bool]:
    """The order of split texts by the counts that they all have, and whether those all differ.

    A count is named by the word before it, so "saline_day1" and "cocaine_day2" share one, and
    "FR5" and "reversal1" do not.
    """
    counts = []
    for own in parts:
        named, word = dict[tuple[str, int], float](), ""
        for text, number in zip(own[::2], own[1::2], strict=False):
            word = text.rpartition(" ")[2] or word
            repeat = sum(name == word for name, _ in named)
            named[word, repeat] = number
        counts.append(named)
    shared = [name for name in counts[0] if all(name in named for named in counts)]
    keys = [tuple(named[name] for name in shared) for named in counts]
    return sorted(range(len(keys)), key=keys.__getitem__), len(set(keys)) == len(keys)


def _split(texts: Sequence[str]) -> list[list]:
    """Each text as words, a number, words, a number and so on, ending in words."""
    parts = []
    for text in _with_dates_as_numbers([text.casefold() for text in texts]):
        own, end = list[str | float](), 0
        for match in _NUMBER.finditer(text):
            if match[1]:
                own += [_words(text[end : match.start()]), float(match[1])]
                end = match.end()
        parts.append([*own, _words(text[end:])])
    return parts


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text))


def _with_dates_as_numbers(texts: list[str]) -> list[str]:
    """Write the date in each text as a count of days, unless their order is open to doubt."""
    matches = [match for text in texts if (match := _DATE.search(text))]
    if len(matches) < len(texts):
        return texts
    readings = []
    for places in _DATE_READINGS:
        with suppress(ValueError):
            readings.append([_day_number(match, places) for match in matches])
    if not readings:
        return texts
    likely = [days for days in readings if max(days) - min(days) <= 366] or readings
    is_clear = len({tuple(np.argsort(days, kind="stable")) for days in likely}) == 1
    return [
        f"{text[: match.start()]} date {day if is_clear else ''} {text[match.end() :]}"
        for text, match, day in zip(texts, matches, likely[0], strict=True)
    ]


def _day_number(match: re.Match[str], places: tuple[int, int, int]) -> int:
    year, month, day = (match.group(1, 3, 4)[place] for place in places)
    if len(year) == 1:
        raise ValueError("not a year")
    return date(int(year) if len(year) == 4 else 2000 + int(year), int(month), int(day)).toordinal()


def _groups(sessions: Iterable[Session], keys: Iterable[Hashable]) -> dict[Any, list[Session]]:
    groups: dict[Any, list[Session]] = {}
    for session, key in zip(sessions, keys, strict=True):
        groups.setdefault(key, []).append(session)
    return groups


def _joined(orders: Iterable[Order]) -> Order:
    parts = list(orders)
    return [session for part, _ in parts for session in part], all(known for _, known in parts)


def _in_their_places(ordered: list[Session], some: list[Session]) -> list[Session]:
    """`ordered`, with the places that `some` have in it filled in the order of `some`."""
    moved, replacements = set(some), iter(some)
    return [next(replacements) if session in moved else session for session in ordered]
