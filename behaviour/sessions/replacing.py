"""Sessions and files that a later export makes needless."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import pandas as pd

from behaviour.sessions.status import is_ok


class Replacement(NamedTuple):
    """`file` has all the `sessions` of `replaced`, and the two disagree."""

    file: str
    replaced: str
    sessions: int


def is_mended(sessions: pd.DataFrame) -> pd.Series:
    """The cut or damaged sessions that another file has whole, from the same box and minute."""
    started = sessions["started"]
    is_timed = started > started.dt.normalize()
    is_broken = (sessions["status"] == "failed") & (sessions["reason_code"] != "no_choices")
    if not (is_broken & is_timed).any():
        return is_broken & is_timed
    keys = [sessions["animal"].str.casefold(), started.dt.floor("min"), sessions["box"]]
    sound_file = sessions["file"].where(is_ok(sessions)).groupby(keys).transform("first")
    return is_broken & is_timed & sound_file.notna() & (sound_file != sessions["file"])


def replacements(every: pd.DataFrame, settled: pd.DataFrame) -> list[Replacement]:
    """The files that could take the place of one whose sessions are held back.

    `every` has each session of each file, and `settled` the counted ones with their final status.
    Two files that have the same sessions can each replace the other, and both ways are given.
    """
    is_held = settled["status"].isin(("conflict", "failed", "unknown_animal"))
    is_held |= settled["flags"].str.contains("same_trials", na=False)
    held = every[every["counted_record"].isin(settled["record"][is_held])]
    if held.empty:
        return []
    marks = dict(zip(every["record"], map(_marks, every.itertuples()), strict=True))
    versions = every["counted_record"].isin(
        settled["record"][settled["reason_code"] == "versions_differ"]
    )
    for row in every[versions].itertuples():
        marks[row.record].append(("version", row.animal, str(row.started), row.label))
    files_with: dict[Hashable, set[str]] = {}
    for record, file in zip(every["record"], every["file"], strict=True):
        for mark in marks[record]:
            files_with.setdefault(mark, set()).add(file)
    counted = every.groupby("file")["counted_record"].agg(set)
    found = []
    for file, own in every[every["file"].isin(held["file"])].groupby("file"):
        # One session with another's ID is more often a mistyped animal than a new export.
        usable = slice(None) if len(own) > 1 or not is_ok(own).any() else slice(1, None)
        shared = Counter(
            other
            for record in own["record"]
            for other in set().union(*(files_with[mark] for mark in marks[record][usable]))
        )
        in_doubt = counted[file] & set(held["counted_record"])
        found += [
            Replacement(other, str(file), count)
            for other, count in sorted(shared.items())
            if count == len(own) and in_doubt - counted[other]
        ]
    return found


def _marks(session: pd.Series) -> list[Hashable]:
    """What a session keeps in a corrected export: its ID, or its trials, or its box and time."""
    marks: list[Hashable] = [("ID", session.own_id, session.box)]
    if session.trials:
        marks.append(("trials", session.outcomes_digest))
    if session.box and pd.notna(session.started) and session.started > session.started.normalize():
        marks.append(("box", session.box, session.started))
    return marks
