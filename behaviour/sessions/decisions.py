"""Which sessions each of people's decisions is about.

An ID can gain a suffix, or pass to another session, when a file arrives or a protocol changes. So
a decision names its session's *source*: the file, and the place in it. From there it reaches the
session's copies, and the same session in a whole or corrected export. A decision with no source
goes by the ID alone.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.sessions.conflicts import version_pairs
from behaviour.sessions.copies import SUFFIX_LENGTH, trial_rows

# The value of an exclusion that chooses between versions, and so must not reach the others.
THIS_VERSION = "this version only"
# The action of a decision that may or may not be about a session.
UNCLEAR = "unclear"

_SOURCE = re.compile(r"(.*), (session|lines) (\d+)(?:-(\d+))?(?: \(box \w+\))?")


@dataclass(frozen=True)
class Decision:
    """A row of a study's decisions."""

    line: int
    when: datetime
    who: str
    action: str
    target: str
    value: str = ""
    reason: str = ""
    source: str = ""
    is_specific: bool = True
    """False where it reaches a session as one of several versions."""


@dataclass(frozen=True)
class Standing:
    """The decisions about one session that no later one has overruled."""

    renamed: Decision | None = None
    excluded: Decision | None = None
    included: Decision | None = None
    confirmed: Decision | None = None
    unclear: Decision | None = None


def standing(decisions: Iterable[Decision]) -> Standing:
    """Go through one session's decisions, which are in order of time."""
    now = Standing()
    for decision in decisions:
        if decision.action == UNCLEAR:
            now = replace(now, unclear=decision)
            continue
        now = replace(now, unclear=None)
        if decision.action == "rename":
            now = replace(now, renamed=decision, confirmed=None)
        elif decision.action == "confirm":
            now = replace(now, confirmed=decision)
        elif decision.action == "exclude":
            now = replace(now, excluded=decision, included=None)
        elif now.excluded:  # Undoing an exclusion overrules no check.
            now = replace(now, excluded=None)
        else:
            now = replace(now, included=decision)
    return now


def sources_of(sessions: pd.DataFrame) -> pd.Series:
    """Such as "raw/3fa91c07d2b4/day4.csv, session 2 (box 4)"."""
    return sessions["file"] + ", " + sessions["file_place"]


def has_other_versions(sessions: pd.DataFrame, session_id: str) -> bool:
    """Whether to exclude this session is to choose between two exports of it.

    `sessions` is a study's table, in which versions need not be in conflict: their animal may be
    unknown, or one of them may be excluded already.
    """
    marks = pd.DataFrame(
        {
            "id": sessions["session_id"].str.replace("~.*", "", regex=True),
            "box": sessions["file_place"].str.replace(r"^[^(]*", "", regex=True),
            "choices": sessions["choices"],
        }
    )
    files = sessions["file"].groupby([marks[name] for name in marks]).transform("nunique")
    has_others = (files > 1) | (sessions["reason_code"] == "versions_differ")
    return bool(has_others[sessions["session_id"] == session_id].any())


@dataclass(frozen=True)
class EverySession:
    """The sessions of every file that a study has ever taken in, after `stack_files`."""

    sessions: pd.DataFrame
    trials: pd.DataFrame
    left_out: Collection[str]
    """The files that are withdrawn or replaced."""
    wholes: Mapping[str, Sequence[str]]
    """For each file that was cut short, its longer copies."""
    arrivals: Mapping[str, datetime]
    """When each file came, as far as is known."""

    @cached_property
    def _places(self) -> list[tuple[str, ...]]:
        return [_parsed(source) for source in sources_of(self.sessions)]

    @cached_property
    def _record_at(self) -> dict[tuple[str, ...], int]:
        return {place: record for record, place in enumerate(self._places)}

    @cached_property
    def _record_from(self) -> dict[tuple[str, ...], int]:
        return {place[:3]: record for place, record in self._record_at.items()}

    @cached_property
    def _records_called(self) -> dict[str, set[int]]:
        """The sessions that have each ID, or that had it before they gained or lost a suffix."""
        sessions, called = self.sessions, dict[str, set[int]]()
        suffixed = sessions["written_id"] + "~" + sessions["content_digest"].str[:SUFFIX_LENGTH]
        for names in (suffixed, *(sessions[n] for n in ("written_id", "shared_id", "session_id"))):
            for name, record in zip(names, sessions["record"], strict=True):
                called.setdefault(name, set()).add(record)
        return called

    @cached_property
    def _choices(self) -> dict[int, NDArray[np.float64]]:
        rows = trial_rows(self.sessions, self.trials)
        codes = pd.factorize(self.trials["choice"])[0].astype(float)
        return {r: codes[own] for r, own in zip(self.sessions["record"], rows, strict=True)}

    @cached_property
    def _copies(self) -> dict[int, set[int]]:
        return _groups(self.sessions["counted_record"].tolist())

    @cached_property
    def _simultaneous(self) -> dict[int, set[int]]:
        """For each session, those with its start and label."""
        keys = [self.sessions["started"].dt.floor("min"), self.sessions["label"]]
        return _groups(self.sessions.groupby(keys, dropna=False).ngroup().tolist())

    def decisions_by_source(
        self, decisions: Sequence[Decision], in_force: Collection[str]
    ) -> dict[str, tuple[Decision, ...]]:
        """The decisions about each session that has any, in order of time.

        `in_force` are the targets that are excluded or renamed, and not since included. If one of
        those cannot be placed, each session that it could mean gets it as `UNCLEAR`.
        """
        found: dict[int, list[Decision]] = {}
        meant_before: dict[str, set[int]] = {}
        for decision in decisions:
            meant = self._meant(decision)
            if not decision.source:
                meant = meant_before[decision.target] = meant or meant_before.get(
                    decision.target, set()
                )
            if len({min(self._copies[record]) for record in meant}) > 1:
                decision = replace(decision, is_specific=False)
            if meant:
                reached = self._reach(decision, meant, found)
            elif decision.target in in_force and decision.action in ("exclude", "rename"):
                reached, decision = self._could_mean(decision), replace(decision, action=UNCLEAR)
            else:
                continue
            for record in self._with_copies(reached):
                found.setdefault(record, []).append(decision)
        sources = sources_of(self.sessions.loc[list(found)])
        return {sources[record]: tuple(own) for record, own in found.items()}

    def _meant(self, decision: Decision) -> set[int]:
        if decision.source:
            record = self._record_at.get(_parsed(decision.source))
            return set() if record is None else {record}
        if decision.target not in self._records_called:  # It is about an animal, a scan or a file.
            return set()
        called = self.sessions.loc[sorted(self._records_called[decision.target])]
        is_in = ~called["file"].isin(self.left_out)
        is_unread = called["status"] == "failed"
        # If several sessions have the ID now, it meant the one that there was then.
        for rows in (
            called,
            called[~called["file"].isin(self._came_later(decision))],
            called[~is_in & is_unread] if decision.action == "exclude" else called,
            called[is_in],
        ):
            if rows["shared_id"].nunique() == 1:
                return set(rows["record"])
        return set()

    def _came_later(self, decision: Decision) -> set[str]:
        return {file for file, when in self.arrivals.items() if when > decision.when}

    def _could_mean(self, decision: Decision) -> set[int]:
        """The sessions with its ID, and those that a new protocol has made of the same lines."""
        records = set(self._records_called.get(decision.target.partition("~")[0], ()))
        file, kind, first, last = _parsed(decision.source)
        for record, (own_file, _, own_first, own_last) in enumerate(self._places):
            if kind == "lines" and own_file == file and own_last and last:
                overlaps = int(own_first) <= int(last) and int(first) <= int(own_last)
                animal = self.sessions.at[record, "own_id"].partition("_")[0]
                if overlaps and animal == decision.target.partition("_")[0]:
                    records.add(record)
        return records

    def _reach(
        self, decision: Decision, meant: set[int], so_far: Mapping[int, list[Decision]]
    ) -> set[int]:
        """The sessions that were meant, and the same ones in whole or corrected exports."""
        reached = self._with_copies(meant)
        is_in_use = not self.sessions.loc[list(reached), "file"].isin(self.left_out).all()
        for record in meant:
            own = self.sessions.loc[record]
            wholes = self._in_wholes(record)
            is_cut = bool(wholes) and not wholes & self._with_copies({record})
            before = standing(so_far.get(record, ()))
            if decision.action == "exclude":
                # What was wrong with a cut or damaged session is not wrong with a sound copy.
                if decision.value == THIS_VERSION or is_cut or own["status"] == "failed":
                    continue
            elif decision.action == "include" and before.excluded:
                reached |= {other for other, rows in so_far.items() if before.excluded in rows}
                continue
            elif decision.action != "rename" and is_in_use:
                continue  # To accept two versions at once would count the session twice.
            animals = {own["animal"]}
            if before.renamed and decision.action != "rename":
                animals.add(before.renamed.value)
            versions = set().union(*(self._versions(each, animals) for each in {record, *wholes}))
            if not decision.source:  # Of the versions that there were, it meant the one it names.
                later = self._came_later(decision)
                versions = {each for each in versions if self.sessions.at[each, "file"] in later}
            reached |= wholes | versions
        return reached

    def _in_wholes(self, record: int) -> set[int]:
        file, kind, first, _ = self._places[record]
        places = [(whole, kind, first) for whole in self.wholes.get(file, ())]
        return {self._record_from[place] for place in places if place in self._record_from}

    def _versions(self, record: int, animals: set[str]) -> set[int]:
        """The same session in other files, written under one of `animals` or its own ID."""
        sessions = self.sessions.loc[sorted(self._simultaneous[record])]
        own = sessions.loc[record]
        names = {str(name).casefold() for name in (own["animal"], *animals)}
        others = sessions[
            (sessions["file"] != own["file"])
            & sessions["animal"].str.casefold().isin(names)
            & (sessions["box"].isin([own["box"], ""]) | (own["box"] == ""))
        ]
        is_timed = pd.notna(own["started"]) and own["started"] > own["started"].normalize()
        found = set()
        for other in others.itertuples():
            is_as_long = other.trials == own["trials"]
            if own["trials"] == 0 or other.trials == 0:
                is_same = own["status"] == "failed" and other.own_id == own["own_id"]
            else:
                ids = [own["own_id"], other.own_id if is_as_long else ""]
                choices = [self._choices[record], self._choices[other.record]]
                is_same = any(version_pairs(choices, ids))
                is_same |= bool(is_timed and is_as_long and own["box"] and other.box)
            if is_same:
                found.add(other.record)
        return found

    def _with_copies(self, records: set[int]) -> set[int]:
        return {copy for record in records for copy in self._copies[record]}


def _groups(keys: Sequence[int]) -> dict[int, set[int]]:
    """For each record, the records that have its key."""
    members: dict[int, set[int]] = {}
    for record, key in enumerate(keys):
        members.setdefault(key, set()).add(record)
    return {record: members[key] for record, key in enumerate(keys)}


def _parsed(source: str) -> tuple[str, ...]:
    """The file, the kind of place, and its first and last number. The box is only for people."""
    match = _SOURCE.fullmatch(source)
    return match.groups("") if match else (source, "", "", "")
