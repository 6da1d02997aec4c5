"""All that a technician is shown about sessions and files.

A group or a dose can hide in a session's ID, its file's name, its program, its time point, a
heading, a quoted cell, a mistyped animal, a scientist's reason, or the order of rows. So the pages
get only the records that are made here, from a short list of harmless fields and sorted by them.
A note is the blind sentence of a reason (`behaviour.reasons`).
"""

import hmac
import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from behaviour.names import name_key
from behaviour.sessions.attendance import day_order
from behaviour.sessions.decisions import Standing, sources_of, standing
from flows.study.verdict import Verdict
from flows.web.live_sessions import SessionsSnapshot
from flows.wording import count_of

TO_SETTLE = ("unknown_animal", "conflict", "failed")
NEEDS_A_LOOK = "needs a look"
NOT_CHECKED = "The file is kept, but its sessions cannot be checked now. Tell the scientist."
STATUS_WORDS = {
    "ok": "ok",
    "flagged": "flagged",
    "excluded": "excluded",
    "false_start": "false start",
    "other_program": "other program",
    "conflict": "conflict",
    "unknown_animal": "unknown ID",
    "failed": "unreadable",
}
# Headings that say what was recorded, and not what any animal was given.
HARMLESS_HEADINGS = (
    "note", "notes", "comment", "comments", "remark", "remarks", "weight", "weightg",
    "bodyweight", "box", "chamber", "cage", "room", "experimenter", "operator", "technician",
    "initials", "date", "time", "timestamp", "latency", "rt", "iti", "duration", "sex", "age",
)  # fmt: skip
# A plain digest of a file's name could be matched by trying each dose.
_HANDLE_KEY = secrets.token_bytes(32)


@dataclass(frozen=True)
class BlindSession:
    """One session, as a technician may see it."""

    animal: str
    """Empty for an unknown ID that is not shaped like the study's own."""
    task: str
    day: str
    """The date, or else the counts in its label, such as "day 3"."""
    status: str
    accuracy: float | None = None
    time: str = ""
    box: str = ""
    trials: int = 0
    note: str = ""
    is_known: bool = True
    usual_box: str = ""
    likely_animals: tuple[str, ...] = ()
    """If it is in doubt, the rats that usually run in its box and have no session that day."""
    version: str = ""
    """Which file it is from, if two give it."""
    can_be_right: bool = False
    history: tuple[str, ...] = ()
    """A sentence on each correction."""
    own_decisions: tuple[str, ...] = ()
    """The actions that whoever is looking may undo."""
    handle: str = ""
    """It stands for the session in a form."""
    state: str = ""
    """It changes with each decision, so that a form that is sent twice counts once."""

    @property
    def word(self) -> str:
        return STATUS_WORDS[self.status]

    @property
    def order(self) -> tuple[Any, ...]:
        return (
            *(day_order(self.day), self.time, self.animal, len(self.box), self.box, self.task),
            *(self.version, self.trials, self.accuracy or 0, self.status, self.note),
        )


@dataclass(frozen=True)
class BlindVerdict:
    """The verdict on one upload. A zip has one, since its files can sort the rats into groups."""

    name: str
    outcome: str
    notes: list[str]
    rows: list[BlindSession]
    files: str
    """The handles of the files that it added, and that are still in the analysis."""


@dataclass(frozen=True)
class BlindOffer:
    """Files that could be withdrawn, because others have all their sessions."""

    files: str
    are_earlier: bool
    sessions: str


def handle_of(text: str) -> str:
    return hmac.new(_HANDLE_KEY, text.encode(), "sha256").hexdigest()[:20]


def standing_of(decisions: Any) -> Standing:
    """What holds for a session, from its cell in the column `decisions`."""
    return standing(decisions if isinstance(decisions, tuple) else ())


def blind_sessions(
    snapshot: SessionsSnapshot, technicians: Collection[str], viewer: str = ""
) -> dict[int, BlindSession]:
    """Each session by its `record`, in order. The reasons that `technicians` gave may be shown."""
    sessions, known = snapshot.sessions, set(snapshot.animals)
    if sessions.empty:
        return {}
    shapes = {_shape(animal) for animal in known}
    usual = _usual_boxes(sessions)
    present = set(zip(sessions["animal"], sessions["day"], strict=True))
    table = sessions.assign(
        time=sessions["started"].dt.strftime("%H:%M").fillna("").replace("00:00", ""),
        source=sources_of(sessions),
        task=sessions["task"].fillna(""),
        version=_version_words(snapshot),
        has_room=_has_room(sessions),
    )

    def shown(animal: Any) -> str:
        return animal if isinstance(animal, str) and _shape(animal) in shapes else ""

    def row(each: Any) -> BlindSession:
        now, note = standing_of(each.decisions), each.blind_reason
        is_rival = each.reason_code == "rival_sessions"
        if _is_blind(each.excluded_by, technicians):
            note = each.reason
        elif is_rival and not each.has_room:
            note = "Another session is confirmed as this rat's. Correct this ID, or exclude it."
        history = []
        if now.renamed:
            typed = shown(each.written_animal) or "an unknown ID"
            history.append(f"Corrected from {typed} by {now.renamed.who}.")
        if now.confirmed:
            history.append(f"Confirmed by {now.confirmed.who}.")
        likely = []
        if (is_rival or each.status == "unknown_animal") and each.box != usual.get(each.animal):
            likely = [a for a in snapshot.animals if usual.get(a) == each.box]
        made = (now.renamed, now.confirmed, now.excluded)
        return BlindSession(
            animal=shown(each.animal),
            task=each.task,
            day=each.day,
            status=each.status,
            accuracy=None if pd.isna(each.accuracy) else float(each.accuracy),
            time=each.time,
            box=each.box,
            trials=int(each.trials),
            note=note,
            is_known=each.animal in known,
            usual_box=usual.get(each.animal, "") if each.animal in known else "",
            likely_animals=tuple(a for a in likely if (a, each.day) not in present),
            version=each.version,
            can_be_right=bool(each.version) or (is_rival and each.has_room),
            history=tuple(history),
            own_decisions=tuple(d.action for d in made if d and d.who == viewer),
            handle=handle_of(each.source),
            state=handle_of(repr(now)),
        )

    rows = {int(each.record): row(each) for each in table.itertuples()}
    return dict(sorted(rows.items(), key=lambda item: item[1].order))


def versions_of(sessions: pd.DataFrame, record: int) -> pd.DataFrame:
    """The other versions of a session that is held back for having several."""
    own = sessions.loc[record]
    is_named = sessions["reason"] == own["reason"]
    is_named |= sessions["shared_id"] == own["shared_id"]
    is_version = is_named & (sessions["reason_code"] == "versions_differ")
    return sessions[is_version & (sessions["record"] != record)]


def blind_verdict(
    name: str,
    verdicts: Sequence[Verdict],
    snapshot: SessionsSnapshot | None,
    rows: dict[int, BlindSession],
) -> BlindVerdict:
    """`verdicts` are those of one upload, which has several if it is a zip."""
    refused = [each.reason.blind for each in verdicts if each.reason and each.file is None]
    kept = [each for each in verdicts if each.file]
    notes = sorted(set(refused))
    if len(verdicts) > 1:
        notes = [f"Refused, {count_of(refused.count(n), 'file')} in it: {n}" for n in notes]
    if not kept:
        return BlindVerdict(name, "refused", notes, [], "")
    is_new = any(each.outcome == "accepted" for each in kept)
    if snapshot is None:
        return BlindVerdict(name, NEEDS_A_LOOK, [*notes, NOT_CHECKED], [], "")
    files = snapshot.files[snapshot.files["file"].isin([each.file for each in kept])]
    records, copies = _sessions_of(set(files["file"]), snapshot)
    own = [row for record, row in rows.items() if record in records]
    faults = {
        "withdrawn": "It is withdrawn, and not analysed. Whoever withdrew it can bring it back.",
        "failed": NOT_CHECKED,
    }
    notes += [note for status, note in faults.items() if (files["status"] == status).any()]
    if own and all(row.status == "other_program" for row in own):
        notes.append("None of its sessions is analysed. If they should be, tell the scientist.")
    outcome = "accepted" if is_new else "already here"
    if notes or any(row.status in TO_SETTLE for row in own):
        outcome = NEEDS_A_LOOK
    if (files["status"] == "replaced").any():
        notes.append("A longer copy of the same file is in the study, and takes its place.")
    if copies and is_new:
        notes.append(f"Sessions that are also in another file, and count once: {copies}.")
    unused = sorted({heading for each in kept for heading in each.unused_columns})
    notes += filter(None, [blind_unused_columns(unused)])
    in_use = set(files["file"][files["status"] == "ok"])
    added = [each.file for each in kept if each.outcome == "accepted" and each.file in in_use]
    return BlindVerdict(name, outcome, notes, own, file_handles(added))


def blind_offers(
    snapshot: SessionsSnapshot,
    rows: dict[int, BlindSession],
    about: Collection[str | None] | None = None,
) -> list[BlindOffer]:
    """The replacements that concern the files `about`, or all of them, gathered by their days."""
    files: dict[tuple[bool, tuple[str, ...]], set[str]] = defaultdict(set)
    for new, old, _ in snapshot.replacements:
        if about is None or new in about or old in about:
            own_days = {rows[record].day for record in _sessions_of({old}, snapshot)[0]}
            is_earlier = snapshot.turns[old] < snapshot.turns[new]
            files[is_earlier, tuple(sorted(own_days, key=day_order))].add(old)
    offers = []
    for (is_earlier, days), own in sorted(files.items(), key=lambda x: (x[0][1], not x[0][0])):
        span = days[0] if len(days) == 1 else f"{days[0]} to {days[-1]}"
        count = count_of(len(_sessions_of(own, snapshot)[0]), "session")
        offers.append(BlindOffer(file_handles(own), is_earlier, f"{count} ({span})"))
    return offers


def own_withdrawals(snapshot: SessionsSnapshot, viewer: str) -> list[tuple[str, str]]:
    """The day and reason of each of the viewer's withdrawals, with its files' handles."""
    files = defaultdict(list)
    for file, decision in snapshot.decisions.withdrawn.items():
        if decision.who == viewer:
            files[f"{decision.when.astimezone():%Y-%m-%d}: {decision.reason}"].append(file)
    return [(said, file_handles(own)) for said, own in reversed(files.items())]


def file_handles(files: Collection[str | None]) -> str:
    return " ".join(sorted(handle_of(file) for file in files if file))


def blind_unused_columns(headings: Sequence[str]) -> str:
    """A sentence on a file's unused columns, which names only the harmless ones."""
    named = [repr(heading) for heading in headings if name_key(heading) in HARMLESS_HEADINGS]
    hidden = len(headings) - len(named)
    if not hidden:
        return f"Columns not used: {', '.join(named)}." if named else ""
    others = f"{', '.join(named)} and {hidden} more" if named else count_of(hidden, "column")
    return f"Not used: {others}. The scientist's report names them."


def _shape(animal: str) -> str:
    """An ID without its numbers. R7 and RO7 are slips for R07, and R07_saline is something more."""
    return re.sub(r"[\do]{1,4}", "#", re.sub(r"[ _-]", "", animal.casefold()))


def _usual_boxes(sessions: pd.DataFrame) -> dict[str, str]:
    """The box in which each animal ran most of the sessions that are not in doubt."""
    sure = sessions[(sessions["box"] != "") & ~sessions["status"].isin(TO_SETTLE)]
    shares = sure.groupby("animal")["box"].value_counts(normalize=True)
    return dict(shares.index[shares > 0.5])


def _has_room(sessions: pd.DataFrame) -> pd.Series:
    """Whether another session could be confirmed as this animal's on this occasion."""
    is_taken = (sessions["confirmed"] | sessions["accepted"]) & (sessions["status"] != "excluded")
    keys = [sessions[name].fillna("") for name in ("animal", "task", "blind_occasion")]
    return is_taken.groupby(keys).transform("sum") < sessions["allowed"]


def _version_words(snapshot: SessionsSnapshot) -> pd.Series:
    sessions = snapshot.sessions
    versions = sessions[sessions["reason_code"] == "versions_differ"]
    turn = versions["file"].map(snapshot.turns)
    is_newest = turn == turn.groupby([versions["animal"], versions["day"]]).transform("max")
    words = is_newest.map({True: "newer file", False: "earlier file"})
    return words.reindex(sessions.index, fill_value="")


def _sessions_of(files: Collection[str], snapshot: SessionsSnapshot) -> tuple[set[int], int]:
    """The records of these files' sessions, and how many of them other files hold too."""
    every = snapshot.with_copies
    if every.empty:
        return set(), 0
    is_own = every["file"].isin(files)
    own = set(every.loc[is_own, "counted_record"])
    elsewhere = set(every.loc[~is_own & (every["status"] == "ok"), "counted_record"])
    return own, len(own & elsewhere)


def _is_blind(who: Any, technicians: Collection[str]) -> bool:
    """Whether a decision came from a technician, as do the stored ones made with no login."""
    return isinstance(who, str) and (who in technicians or who.endswith(" (lab PC)"))
