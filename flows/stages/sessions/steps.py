"""The work of the sessions stage that is kept between runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from behaviour.protocols.schema import Protocol
from behaviour.readers.copies import content_columns, rows_of_records
from behaviour.readers.file import read_file
from behaviour.readers.identity import session_ids
from behaviour.tasks.record import get_task

# Marks a factor's column, which could otherwise share its name with one of the stage's own.
FACTOR = "factor "


def read_session_file(
    path: Path,
    protocols: Sequence[Protocol],
    date_order: Literal["day-first", "month-first"] | None,
    out: Path,
) -> list[str]:
    """Writes the file's sessions and trials, and returns the names of its factors."""
    found = read_file(path, protocols, date_order=date_order)
    sessions, trials = found.sessions, found.trials
    codes = pd.factorize(trials["choice"])[0]
    played = [codes[rows] for rows in rows_of_records(sessions, trials)]
    counts = {
        "session_id": session_ids(sessions, path.name),
        "trials": [len(each) for each in played],
        "choices": [np.count_nonzero(each >= 0) for each in played],
        # The first choice counts as one.
        "switches": [np.count_nonzero(np.diff(each[each >= 0], prepend=-1)) for each in played],
    }
    parts = [
        sessions.rename(columns={name: FACTOR + name for name in found.factors}),
        pd.DataFrame(counts, index=sessions.index),
        content_columns(sessions, trials, found.factors),
    ]
    sessions = pd.concat(parts, axis="columns")
    # Every run opens these again, and a small Arrow file opens far faster than a Parquet one.
    sessions.to_feather(out / "sessions.arrow", compression="uncompressed")
    trials.to_feather(out / "trials.arrow", compression="uncompressed")
    return list(found.factors)


def flag_sessions(task: str, trials: pd.DataFrame, settings: BaseModel, out: Path) -> None:
    get_task(task).quality_flags(trials, settings).to_parquet(out / "flags.parquet", index=False)


def measure_sessions(task: str, trials: pd.DataFrame, settings: BaseModel, out: Path) -> None:
    """Writes the measures, and the task's own tables."""
    record = get_task(task)
    own = record.tables(trials, settings) if record.tables else {}
    for name, table in {"measures": record.measures(trials, settings), **own}.items():
        table.to_parquet(out / f"{name}.parquet", index=False)
