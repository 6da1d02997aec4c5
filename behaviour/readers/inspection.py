"""What a file holds, before anyone has written a protocol for it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from behaviour.errors import InputError, reading
from behaviour.protocols.load import protocol_path
from behaviour.protocols.starter import starter_protocol
from behaviour.readers.dates import DateOrder, parse_dates
from behaviour.readers.file_format import FileFormat, RawFile
from behaviour.readers.formats import open_file
from behaviour.readers.rows import TextColumn
from behaviour.tasks.record import DEFAULT_TASK
from behaviour.tasks.registry import get_task

_SHOWN_VALUES = 6


@dataclass(frozen=True)
class Inspection:
    """A file's format and its sessions, with no protocol applied."""

    format: FileFormat
    raw: RawFile

    @property
    def is_damaged(self) -> bool:
        return bool(self.raw.problems)

    def sessions(self, date_order: DateOrder | None = None) -> pd.DataFrame:
        """A row per session. A date that cannot be read is missing, and `note` says why."""
        raw = self.raw
        faults = raw.warnings | {record: str(reason) for record, reason in raw.problems.items()}
        notes = [faults.get(record) for record in range(len(raw.animals))]
        try:
            started = parse_dates(raw.started, raw.date_order or date_order)
        except InputError as error:
            started = np.full(len(notes), "NaT", "datetime64[s]")
            notes = [note or str(error) for note in notes]
        for record in np.flatnonzero(np.isnat(started)):
            if raw.started[record] and not notes[record]:
                notes[record] = f"{raw.started[record]!r} is not a date."
        return pd.DataFrame(
            {
                "format": self.format.name,
                "animal": pd.array([animal or None for animal in raw.animals], dtype="str"),
                "started": started,
                "records": raw.sizes,
                "program": pd.array([name or None for name in self._programs()], dtype="str"),
                "note": pd.array(notes, dtype="str"),
            }
        )

    def details(self, program: str | None = None) -> pd.DataFrame:
        """The header fields of a typical session, then its columns, arrays or events, with values.

        The session is the longest whole one of `program`, or of the commonest program.
        """
        record, kind = self._typical_session(program), self.format.part
        rows: list[tuple[object, ...]] = [
            ("field", None, key, 1, value) for key, value in self.raw.headers[record].items()
        ]
        for place, (name, column) in enumerate(self.raw.columns(record).items(), 1):
            position = place if kind == "column" else None
            rows.append((kind, position, name, int((~column.missing).sum()), _sample(column)))
        details = pd.DataFrame(rows, columns=["kind", "position", "name", "count", "values"])
        return details.astype({"position": "Int64"})

    def starter(self, program: str | None = None, task: str = DEFAULT_TASK) -> str:
        """The TOML of a protocol to begin from, for the session that `details` describes."""
        record = self._typical_session(program)
        if self.format.shipped_protocol:
            return protocol_path(self.format.shipped_protocol).read_text(encoding="utf-8")
        return starter_protocol(
            self.format.name,
            get_task(task),
            self.details(program),
            program=program or self._programs()[record],
            has_animal=bool(self.raw.animals[record]),
            sections=self.format.starter,
            keys=self.format.starter_keys,
        )

    def _programs(self) -> list[str]:
        return [next(filter(None, names), "") for names in self.raw.programs]

    def _typical_session(self, program: str | None) -> int:
        sessions = pd.DataFrame({"program": self._programs(), "size": self.raw.sizes})
        if program is None:
            program = sessions["program"].value_counts(sort=False).idxmax()
        own = sessions[[program in names or not any(names) for names in self.raw.programs]]
        if own.empty:
            raise InputError(
                f"No session has the program {program!r}. "
                f"The file has: {', '.join(map(repr, sessions['program'].unique()))}."
            )
        return int(own["size"].mask(own.index.isin(list(self.raw.problems)), -1).idxmax())


def inspect_file(path: str | Path) -> Inspection:
    """Open a session file of any format, with no protocol.

    Parameters
    ----------
    path
        The file. A table that no protocol fits is split into sessions by the usual headings.

    Returns
    -------
    Inspection
        Its `sessions()`, `details()` and `starter()` are what `rodent-pheno inspect` prints.

    Examples
    --------
    >>> inspect_file("day1.csv").sessions()  # doctest: +SKIP
    """
    with reading(Path(path).name):
        return Inspection(*open_file(Path(path)))


def _sample(column: TextColumn) -> str:
    distinct = column.levels.take(pd.unique(column.index)[: _SHOWN_VALUES + 2]).to_pylist()
    values = [value[:30] for value in distinct if value]
    return " | ".join(values[:_SHOWN_VALUES] + ["..."] * (len(values) > _SHOWN_VALUES))
