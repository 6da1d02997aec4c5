"""How a table is declared, and made to match its declaration."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

ColumnType = Literal["string", "integer", "number", "boolean", "date", "datetime"]
DTYPES: dict[ColumnType, str] = {
    "string": "str",
    "integer": "Int64",
    "number": "float64",
    "boolean": "boolean",
    "date": "datetime64[us]",
    "datetime": "datetime64[us]",
}


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    description: str
    optional: bool = False
    """An optional column is there only in the studies that it applies to."""
    label: str = ""
    """Its name on a figure's axis."""
    unit: str = ""


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    key: tuple[str, ...]
    """The columns that tell its rows apart."""
    columns: tuple[Column, ...]
    own_columns: str | None = None
    """Describes the further columns, such as factors, that a study may add. None allows none."""
    refers_to: tuple[str, ...] = ()
    """The tables whose key it repeats."""

    def conform(self, frame: pd.DataFrame) -> pd.DataFrame:
        """`frame` with the declared order and types. A mismatch is a fault of the program."""
        if frame.columns.empty:
            frame = pd.DataFrame(columns=[c.name for c in self.columns if not c.optional])
        types = {c.name: DTYPES[c.type] for c in self.columns if c.name in frame or not c.optional}
        extra = [name for name in frame.columns if name not in types]
        if missing := [name for name in types if name not in frame]:
            raise ValueError(f"The table {self.name} lacks the columns {missing}.")
        if extra and self.own_columns is None:
            raise ValueError(f"The table {self.name} does not declare the columns {extra}.")
        frame = frame[[*types, *extra]].astype(types).reset_index(drop=True)
        if frame.duplicated([name for name in self.key if name in frame]).any():
            raise ValueError(f"The table {self.name} repeats its key {self.key}.")
        return frame


# The statuses of the sessions and scans that count.
ANALYSED = ("ok", "flagged")

ANIMAL = Column("animal", "string", "The animal's ID, as in the animals table.")
TIMEPOINT = Column("timepoint", "string", "The time point; `all` in a study that has none.")
TASK = Column("task", "string", "The behavioural task.")
SESSION = Column(
    "session", "integer", "The session's number within its animal, task and time point."
)
SESSION_ID = Column("session_id", "string", "The session's stable ID.")
