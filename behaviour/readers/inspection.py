"""What a file holds, before anyone has written a protocol for it."""

from pathlib import Path

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.protocols.plain import plain_columns, plain_session
from behaviour.protocols.schema import Session
from behaviour.readers.cells import Column, Contents
from behaviour.readers.containers import open_file
from behaviour.readers.dates import DateOrder, parse_dates
from behaviour.readers.file import naming
from behaviour.readers.table import Table
from behaviour.readers.table_tasks import table_protocols
from behaviour.readers.trial_table import (
    NO_MACHINE_FILE,
    session_keys,
    table_contents,
)

_SHOWN_VALUES = 6


def open_contents(path: str | Path) -> Contents:
    """A file's sessions. A table that no protocol fits is split by the usual headings."""
    name = Path(path).name
    with naming(name):
        opened = open_file(Path(path), name)
        if not isinstance(opened, Table):
            return opened
        if fitting := table_protocols(opened, ()):
            return table_contents(opened, session_keys(opened, fitting[0]))
        if len(opened.names) < 2:
            raise InputError(
                f"{name}, line {opened.grid.lines[opened.rows[0] - 1]}: found "
                f"{opened.names[0][:60]!r}. {NO_MACHINE_FILE}, nor a "
                "table with columns. Export the sessions in one of these forms."
            )
        return table_contents(opened, Session(**plain_session(plain_columns(opened.names))))


def list_sessions(contents: Contents, date_order: DateOrder | None = None) -> pd.DataFrame:
    """A row per session. A date that cannot be read is missing, and `note` says why."""
    notes = [contents.notes.get(record, "") for record in range(len(contents.animals))]
    try:
        started = parse_dates(contents.started, contents.date_order or date_order)
    except InputError as error:
        started = np.full(len(notes), "NaT", "datetime64[s]")
        notes = [note or str(error) for note in notes]
    for record in np.flatnonzero(np.isnat(started)):
        if contents.started[record] and not notes[record]:
            notes[record] = f"{contents.started[record]!r} is not a date."
    texts = {
        "program": [next(filter(None, names), "") for names in contents.programs],
        "note": [contents.problems.get(record, note) for record, note in enumerate(notes)],
    }
    return pd.DataFrame(
        {
            "format": contents.format,
            "animal": pd.array([animal or None for animal in contents.animals], dtype="str"),
            "started": started,
            "records": contents.sizes,
        }
        | {
            name: pd.array([text or None for text in own], dtype="str")
            for name, own in texts.items()
        }
    )


def typical_session(contents: Contents, program: str | None = None) -> int:
    """The longest whole session of a program; by default, of the commonest program."""
    sessions = pd.DataFrame(
        {"program": [next(filter(None, p), "") for p in contents.programs], "size": contents.sizes}
    )
    if program is None:
        program = sessions["program"].value_counts(sort=False).idxmax()
    own = sessions[[program in names or not any(names) for names in contents.programs]]
    if own.empty:
        raise InputError(
            f"No session has the program {program!r}. "
            f"The file has: {', '.join(map(repr, sessions['program'].unique()))}."
        )
    return int(own["size"].mask(own.index.isin(list(contents.problems)), -1).idxmax())


def list_details(contents: Contents, record: int) -> pd.DataFrame:
    """The header fields of one session, then its columns, arrays or events, with some values."""
    kinds = {"medpc": "array", "abet-events": "event", "abet-report": "series"}
    kind = kinds.get(contents.format, "column")
    numbered = kind == "column"
    rows: list[tuple[object, ...]] = [
        ("field", None, key, 1, value) for key, value in contents.headers[record].items()
    ]
    rows += [
        (kind, place if numbered else None, name, int((~column.missing).sum()), _sample(column))
        for place, (name, column) in enumerate(contents.columns(record).items(), 1)
    ]
    details = pd.DataFrame(rows, columns=["kind", "position", "name", "count", "values"])
    return details.astype({"position": "Int64"})


def _sample(column: Column) -> str:
    distinct = column.levels.take(pd.unique(column.index)[: _SHOWN_VALUES + 2]).to_pylist()
    values = [value[:30] for value in distinct if value]
    return " | ".join(values[:_SHOWN_VALUES] + ["..."] * (len(values) > _SHOWN_VALUES))
