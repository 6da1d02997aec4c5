"""One session file in, its tables of sessions and trials out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import reading
from behaviour.names import listing
from behaviour.protocols.load import load_protocol
from behaviour.protocols.schema import (
    RICH,
    RICH_FACTOR,
    SESSION_COLUMNS,
    FactorKeys,
    Name,
    Protocol,
)
from behaviour.readers.coding import UNKNOWN, decode_labels
from behaviour.readers.dates import DateOrder, join_date_time, parse_dates
from behaviour.readers.file_format import RawFile
from behaviour.readers.formats import check_protocol, open_file
from behaviour.readers.identity import box_of, file_stem, session_label
from behaviour.readers.reversal_trials import decode_reversal
from behaviour.readers.rows import Findings, RawRows, TextColumn, matches_pattern
from behaviour.readers.sheet import Indices
from behaviour.readers.task_trials import decode_task
from behaviour.readers.trials import check_totals, joined_trials
from behaviour.reasons import REASON_COLUMNS, Reason
from behaviour.tasks.registry import get_task

SessionRow = dict[str, Any]


@dataclass(frozen=True)
class SessionFile:
    """What was read from a file, and what was not.

    Attributes
    ----------
    sessions
        A row for each session, whatever its `status`. `record` is its place in the file, from 0.
    trials
        The trials of the sessions that are "ok", joined to them by `record`.
    factors
        The further columns of `sessions` that protocols gave, such as a dose.
    unused_columns
        The columns, arrays or series of the decoded sessions that no protocol names.
    notes
        A sentence on each other kind of thing that was left out, or taken as missing.
    named_by_file
        Whether session IDs keep the file's name: it has one session for each animal, and their
        dates or labels come only from columns that no protocol names.
    is_listed_in_order
        False if the rows have been sorted, so that `record` does not say which session came first.
    boxes
        Each session's box, or "" if the file does not say.
    places
        Where each session lies in the file, such as "session 2 (box 4)" or "lines 2-41".
    """

    sessions: pd.DataFrame
    trials: pd.DataFrame
    factors: tuple[str, ...]
    unused_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    named_by_file: bool = False
    is_listed_in_order: bool = True
    boxes: tuple[str, ...] = ()
    places: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        """It unpacks as `sessions, trials, factors`."""
        return iter((self.sessions, self.trials, self.factors))


def read_file(
    path: str | Path,
    protocols: Sequence[Protocol] = (),
    *,
    date_order: DateOrder | None = None,
    name: str | None = None,
) -> SessionFile:
    """Read every session of a file, each with the first protocol that claims its program.

    Parameters
    ----------
    path
        A file of any registered format, which is recognised by its content.
    protocols
        What its columns, arrays or events mean. A plain trial table needs none.
    date_order
        "day-first" or "month-first", for dates that could be either. A protocol's own wins.
    name
        The file's original name, if `path` is a copy.

    Returns
    -------
    SessionFile
        A session that cannot be decoded, or that disagrees with the file's own totals, has the
        status "failed" and a reason. One that no protocol claims has "other_program".

    Raises
    ------
    InputError
        Only if the file as a whole cannot be read. It carries a `Reason`.

    Examples
    --------
    >>> read_file("day1.csv", [load_protocol("klimbic-reversal")]).trials  # doctest: +SKIP
    """
    name = name or Path(path).name
    for protocol in protocols:
        check_protocol(protocol)
    with reading(name):
        file_format, raw_file = open_file(Path(path), protocols)
        if raw_file.misfit:
            raise raw_file.misfit
        protocols = [p for p in raw_file.protocols or protocols if p.format == file_format.name]
        if file_format.shipped_protocol:
            protocols.append(load_protocol(file_format.shipped_protocol))
        return _decode_file(raw_file, file_format.name, protocols, name, date_order)


def _decode_file(
    raw_file: RawFile,
    format_name: str,
    protocols: Sequence[Protocol],
    name: str,
    date_order: DateOrder | None,
) -> SessionFile:
    findings = Findings(dict(raw_file.problems))
    rows = [_unclaimed(raw_file, record, format_name) for record in range(len(raw_file.animals))]
    claims = _claims(raw_file, protocols, findings)
    frames, factors, unused = [], [], []
    for number, protocol in enumerate(protocols):
        if not len(records := np.flatnonzero(claims == number)):
            continue
        raw = raw_file.rows(protocol, records)
        raw.decimal = protocol.decimal or raw.decimal
        for record, row in zip(
            records, _session_rows(raw_file, raw, records, protocol, name), strict=True
        ):
            rows[record] |= row
        frames.append(_decode_trials(raw, records, protocol))
        findings.add(raw.findings)
        factors += protocol.factor_names()
        unused += raw.unused_columns(protocol.used_columns())
    # A protocol's order of day and month holds for the file only if it reads some of it.
    stated = [protocols[number].date_order for number in np.unique(claims[claims >= 0])]
    order = next(filter(None, stated or [p.date_order for p in protocols]), None)
    started = parse_dates([r["started"] for r in rows], order or raw_file.date_order or date_order)
    for record in np.flatnonzero(np.isnat(started) & (claims >= 0)):
        if text := rows[record]["started"]:
            findings.fail(record, "bad_date", f"{text!r} is not a date. Write it like 2024-03-25.")
    for record, reason in findings.problems.items():
        rows[record] |= {"status": "failed"} | reason.with_fields(file=name).columns()
    trials = joined_trials(frames)
    if findings.problems:
        trials = trials[~trials["record"].isin(list(findings.problems))]
    if len(frames) > 1:
        trials = trials.sort_values("record", kind="stable")
    factors = list(dict.fromkeys(factors))
    boxes = raw_file.boxes or [box_of(header) for header in raw_file.headers]
    return SessionFile(
        _sessions_table(rows, started, factors),
        trials.reset_index(drop=True),
        tuple(factors),
        tuple(dict.fromkeys(unused)),
        (*raw_file.notes, *findings.sentences()),
        raw_file.named_by_file,
        raw_file.is_listed_in_order,
        tuple(boxes),
        tuple(_places(raw_file, boxes)),
    )


def _places(raw_file: RawFile, boxes: Sequence[str]) -> Iterator[str]:
    """Studies store these in their decisions, so they never change."""
    for record, box in enumerate(boxes):
        place = f"session {record + 1}"
        if raw_file.lines:
            place = "lines {}-{}".format(*raw_file.lines[record])
        yield f"{place} (box {box})" if box else place


def _sessions_table(
    rows: list[SessionRow], started: np.ndarray, factors: list[str]
) -> pd.DataFrame:
    own = {"record": np.arange(len(rows)), "started": started}
    return pd.DataFrame(
        {
            name: own[name] if name in own else pd.array([r.get(name) for r in rows], dtype="str")
            for name in (*SESSION_COLUMNS, *factors)
        }
    )


def _unclaimed(raw_file: RawFile, record: int, format_name: str) -> SessionRow:
    """A session's row until a protocol reads it."""
    names = [name for name in raw_file.programs[record] if name]
    program = f"the program {listing(names)}" if names else "this session"
    reason = Reason("other_program", detail=f"No {format_name} protocol claims {program}.")
    return {
        "animal": raw_file.animals[record],
        "started": raw_file.started[record],
        "label": "",
        "program": names[0] if names else "",
        "format": format_name,
        "status": "other_program",
    } | reason.columns()


def _claims(raw_file: RawFile, protocols: Sequence[Protocol], findings: Findings) -> Indices:
    """The place in `protocols` of the one that reads each session, or -1."""
    claimants = {names: _claimants(protocols, names) for names in set(raw_file.programs)}
    claims = np.full(len(raw_file.programs), -1)
    for record, names in enumerate(raw_file.programs):
        if len(numbers := claimants[names]) == 1:
            claims[record] = numbers[0]
        elif numbers:
            findings.fail(
                record,
                "protocol_misfit",
                f"the protocols {listing([protocols[number].name for number in numbers])} are of "
                "different tasks, and each claims this session. Give each its own `programs`.",
            )
    return claims


def _claimants(protocols: Sequence[Protocol], names: tuple[str, ...]) -> list[int]:
    """Each task's first protocol that claims the program. Naming it beats claiming all."""
    firsts: dict[str, int] = {}
    for number, protocol in enumerate(protocols):
        patterns = protocol.programs
        if not patterns or any(matches_pattern(n, p) for n in names for p in patterns):
            firsts.setdefault(protocol.task, number)
    naming = [number for number in firsts.values() if protocols[number].programs]
    return naming or list(firsts.values())


def _decode_trials(raw: RawRows, records: Indices, protocol: Protocol) -> pd.DataFrame:
    decode = decode_reversal if get_task(protocol.task).has_reversals else decode_task
    trials = decode(raw, protocol)
    for record in np.setdiff1d(records, trials.record[trials.choice != UNKNOWN]):
        detail = "the session holds no choices. If it was not stopped at once, check the protocol."
        raw.findings.fail(record, "no_choices", detail)
    check_totals(raw, records, trials, protocol)
    return trials.frame()


def _session_rows(
    raw_file: RawFile, raw: RawRows, records: Indices, protocol: Protocol, file_name: str
) -> list[SessionRow]:
    """What a protocol says of each session as a whole: its animal, date, label and factors."""
    session = protocol.session

    def values(name: Name | None) -> list[str]:
        return [""] * len(records) if name is None else raw.session_values(name, records)

    columns: dict[str, list[Any]] = {
        "animal": _animals(raw_file, raw, records, protocol, file_name)
    }
    if session.date is not None and not raw_file.follows_protocol:
        columns["started"] = list(map(join_date_time, values(session.date), values(session.time)))
    keys = [key for key in dict.fromkeys([session.timepoint, *session.keys]) if key is not None]
    key_values = [values(key) for key in keys]
    per_session = [[each[at] for each in key_values] for at in range(len(records))]
    columns["label"] = [session_label(list(map(str, keys)), own) for own in per_session]
    columns["timepoint"] = [text or None for text in values(session.timepoint)]
    for name, factor in protocol.factors.items():
        columns[name] = _levels(raw, records, name, factor)
    if coding := protocol.trials.own.text.get(RICH):
        labels = decode_labels(raw, coding, RICH, np.zeros(len(raw.record), bool))
        named = dict(zip(raw.record[labels != ""][::-1], labels[labels != ""][::-1], strict=True))
        columns[RICH_FACTOR] = [named.get(record) for record in records]
    read = {"protocol": protocol.name, "task": protocol.task, "status": "ok"}
    read |= dict.fromkeys(REASON_COLUMNS, "")
    return [dict(zip(columns, r, strict=True)) | read for r in zip(*columns.values(), strict=True)]


def _animals(
    raw_file: RawFile, raw: RawRows, records: Indices, protocol: Protocol, file_name: str
) -> list[str]:
    session = protocol.session
    animals = [raw_file.animals[record] for record in records]
    if session.animal is not None and not raw_file.follows_protocol:
        animals = raw.session_values(session.animal, records)
    if session.animal_in_file_name:
        if len(named := sorted({animal.casefold() for animal in animals} - {""})) > 1:
            for record in records:
                raw.findings.fail(
                    record,
                    "protocol_misfit",
                    f"it holds the animals {listing(named)}, but `animal_in_file_name` would give "
                    "them all one ID. Remove that key from the protocol, or split the file.",
                )
            return animals
        match = session.animal_in_file_name.search(file_stem(file_name))
        animals = [(match[match.lastindex or 0] or "") if match else ""] * len(records)
    for record in records[TextColumn.of(animals).missing]:
        raw.findings.fail(
            record,
            "no_animal",
            "no animal is named. Fill in the ID, or set `animal` or `animal_in_file_name` in the "
            "protocol's [session].",
        )
    return animals


def _levels(raw: RawRows, records: Indices, name: str, factor: FactorKeys) -> list[str | None]:
    """A factor's level in each session. The code "*" takes whatever no other level does."""
    texts = raw.session_labels(factor.column, records)
    if not factor.levels:
        return [text or None for text in texts]
    column = TextColumn.of(texts)
    holds = {level: column.matches(codes) for level, codes in factor.levels.items()}
    levels: list[str | None] = []
    for at, record in enumerate(records):
        found = [level for level in holds if holds[level][at]]
        found = [level for level in found if "*" not in factor.levels[level]] or found
        levels.append(found[0] if found else None)
        if len(found) > 1 or not (found or column.missing[at]):
            fault = f"both {' and '.join(found)}" if found else "no level"
            raw.findings.fail(
                record,
                "bad_value",
                f"{factor.column!r} is {texts[at]!r}, which is {fault} of the factor {name!r}. "
                "Correct it, or the factor's `levels` in the protocol.",
            )
    return levels
