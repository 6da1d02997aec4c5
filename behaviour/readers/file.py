"""One session file in, its tables of sessions and trials out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.protocols.load import load_protocol
from behaviour.protocols.schema import SESSION_COLUMNS, Protocol
from behaviour.readers.cells import Contents, matches_pattern
from behaviour.readers.coding import UNKNOWN
from behaviour.readers.containers import open_file
from behaviour.readers.dates import DateOrder, parse_dates
from behaviour.readers.decode import decode_reversal
from behaviour.readers.decode_task import decode_task
from behaviour.readers.decoded import no_trials
from behaviour.readers.grid import Indices
from behaviour.readers.session_fields import Fields, factor_names, read_fields
from behaviour.readers.table import Table
from behaviour.readers.table_tasks import table_protocols
from behaviour.readers.totals import check_totals
from behaviour.readers.trial_table import (
    explain_misfit,
    session_keys,
    table_contents,
)
from behaviour.readers.values import listing
from behaviour.reasons import REASON_COLUMNS, Reason
from behaviour.tasks.record import get_task

NO_CHOICES = "the session holds no choices. If it was not stopped at once, check the protocol."


@dataclass(frozen=True)
class SessionFile:
    """A row per session, whatever its `status`, and the trials of those that are "ok".

    `factors` names the further columns of `sessions` that protocols gave (dose, phase).
    """

    sessions: pd.DataFrame
    trials: pd.DataFrame
    factors: tuple[str, ...]
    unused_columns: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        """It unpacks as `sessions, trials, factors`."""
        return iter((self.sessions, self.trials, self.factors))

    def _replace(self, **changes: Any) -> "SessionFile":
        return replace(self, **changes)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the file's name on errors from code that does not know it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(name):
            raise
        raise InputError(f"{name}: {error}") from error


def read_file(
    path: str | Path,
    protocols: Sequence[Protocol] = (),
    *,
    date_order: DateOrder | None = None,
    name: str | None = None,
) -> SessionFile:
    """Read every session of a file, each with the first protocol that claims its program.

    A session that cannot be decoded, or that disagrees with the file's own totals, gets the
    status "failed" and a reason; one that no protocol claims gets "other_program". InputError
    is raised only if the file as a whole cannot be read. `name` is the file's original name,
    if `path` is a copy.
    """
    name = name or Path(path).name
    with naming(name):
        contents = open_file(Path(path), name, protocols)
        if isinstance(contents, Table):
            if not (fitting := table_protocols(contents, protocols)):
                raise explain_misfit(contents, name, protocols)
            session = session_keys(contents, fitting[0])
            protocols = [fitting[0].model_copy(update={"session": session}), *fitting[1:]]
            contents = table_contents(contents, session)
        protocols = [protocol for protocol in protocols if protocol.format == contents.format]
        if contents.protocol:
            protocols.append(load_protocol(contents.protocol))
        return _decode_file(contents, protocols, name, date_order)


def _decode_file(
    contents: Contents, protocols: Sequence[Protocol], name: str, date_order: DateOrder | None
) -> SessionFile:
    rows = [_unclaimed(contents, record) for record in range(len(contents.animals))]
    claimants = [_claimants(protocols, names) for names in contents.programs]
    claims = np.array([numbers[0] if len(numbers) == 1 else -1 for numbers in claimants])
    problems, frames = dict(contents.problems), []
    for record, numbers in enumerate(claimants):
        if len(numbers) > 1:
            problems[record] = (
                f"the protocols {listing([protocols[number].name for number in numbers])} are of "
                "different tasks, and each claims this session. Give each its own `programs`."
            )
    factors: dict[str, None] = {}
    for number, protocol in enumerate(protocols):
        if len(records := np.flatnonzero(claims == number)):
            frames.append(_decode(contents, protocol, records, name, rows, problems))
            factors |= dict.fromkeys(factor_names(protocol))
    stated = next(filter(None, (protocol.date_order for protocol in protocols)), None)
    order = stated or contents.date_order or date_order
    started = parse_dates([row["started"] for row in rows], order)
    for record in np.flatnonzero(np.isnat(started) & (claims >= 0)).tolist():
        if text := rows[record]["started"]:
            problems.setdefault(record, f"{text!r} is not a date. Write it like 2024-03-25.")
    for record, problem in problems.items():
        joint = ", " if problem.startswith("line ") else ": "
        code = "no_choices" if problem == NO_CHOICES else "unreadable"
        reason = Reason(code, detail=f"{name}{joint}{problem}")
        rows[record] |= {"status": "failed"} | reason.columns()
    sessions = pd.DataFrame(
        {"record": np.arange(len(rows)), "started": started}
        | {
            column: pd.array([row.get(column) for row in rows], dtype="str")
            for column in (*SESSION_COLUMNS, *factors)
            if column not in ("record", "started")
        }
    )[[*SESSION_COLUMNS, *factors]]
    trials = joined_trials(frames)
    trials = trials[~trials["record"].isin(list(problems))] if problems else trials
    if len(frames) > 1:
        trials = trials.sort_values("record", kind="stable")
    return SessionFile(sessions, trials.reset_index(drop=True), tuple(factors))


def joined_trials(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if frames else no_trials()


def _unclaimed(contents: Contents, record: int) -> Fields:
    names = [name for name in contents.programs[record] if name]
    program = f"the program {listing(names)}" if names else "this session"
    return {
        "animal": contents.animals[record],
        "started": contents.started[record],
        "label": "",
        "order": "",
        "program": names[0] if names else "",
        "format": contents.format,
        "status": "other_program",
    } | Reason("other_program", detail=f"No {contents.format} protocol claims {program}.").columns()


def _claimants(protocols: Sequence[Protocol], names: tuple[str, ...]) -> list[int]:
    """Each task's first protocol that claims the program. Naming it beats claiming all."""
    firsts: dict[str, int] = {}
    for number, protocol in enumerate(protocols):
        patterns = protocol.programs
        if not patterns or any(matches_pattern(n, p) for n in names for p in patterns):
            firsts.setdefault(protocol.task, number)
    return [number for number in firsts.values() if protocols[number].programs] or [
        *firsts.values()
    ]


def _decode(
    contents: Contents,
    protocol: Protocol,
    records: Indices,
    name: str,
    rows: list[Fields],
    problems: dict[int, str],
) -> pd.DataFrame:
    """The trials of one protocol's sessions. Their `rows` and `problems` are filled in."""
    cells = contents.cells(protocol, records)
    cells.decimal = protocol.decimal or cells.decimal
    fields = read_fields(contents, cells, records, protocol, name)
    decode = decode_reversal if get_task(protocol.task).has_reversals else decode_task
    trials = decode(cells, protocol)
    for record in np.setdiff1d(records, trials.record[trials.choice != UNKNOWN]):
        cells.problems.setdefault(record, NO_CHOICES)
    check_totals(cells, records, trials, protocol)
    read = {"protocol": protocol.name, "task": protocol.task, "status": "ok"}
    read |= dict.fromkeys(REASON_COLUMNS, "")
    for record, own in zip(records, fields, strict=True):
        rows[record] |= own | read
    for record, problem in cells.problems.items():
        problems.setdefault(int(record), problem)
    return trials.frame()
