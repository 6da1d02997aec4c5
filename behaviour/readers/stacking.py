"""Many files' sessions and trials as one table of each, ready for `behaviour.sessions`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from behaviour.errors import InputError
from behaviour.protocols.schema import Protocol
from behaviour.readers.dates import DateOrder
from behaviour.readers.file import read_file
from behaviour.readers.identity import file_stem, session_ids
from behaviour.readers.user_columns import as_labels
from behaviour.sessions.copies import identify_sessions, summarise_trials
from behaviour.sessions.factors import FACTOR

_NULLABLE = {pa.int8(): pd.Int8Dtype(), pa.int16(): pd.Int16Dtype(), pa.int32(): pd.Int32Dtype()}


@dataclass(frozen=True)
class FileTables:
    """One file's tables. They are Arrow's, which joins thousands of small ones quickly."""

    sessions: pa.Table
    trials: pa.Table
    unused_columns: tuple[str, ...]
    notes: tuple[str, ...]


def read_file_tables(
    path: Path, protocols: Sequence[Protocol], date_order: DateOrder | None
) -> FileTables:
    """Read a file, and give each session its `written_id` and a summary of its trials."""
    found = read_file(path, protocols, date_order=date_order)
    summary = summarise_trials(found.sessions, found.trials, found.factors)
    summary["written_id"] = list(
        session_ids(found.sessions, path.name, by_file=found.named_by_file)
    )
    summary["box"], summary["file_place"] = list(found.boxes), list(found.places)
    summary["is_listed_in_order"] = [found.is_listed_in_order] * len(found.sessions)
    names = [FACTOR + name if name in found.factors else name for name in found.sessions]
    sessions = _to_arrow(found.sessions).rename_columns(names)
    for name, values in summary.items():
        sessions = sessions.append_column(name, pa.array(values))
    return FileTables(sessions, _to_arrow(found.trials), found.unused_columns, found.notes)


def stack_files(
    files: Sequence[FileTables], names: Sequence[str], stems: Sequence[str] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sessions and trials of all the files, joined by `record`, with `identify_sessions` done.

    `names` are what the column `file` shows. The numbers in `stems`, which by default are the
    names without folders or extensions, order sessions that have no date or label.
    """
    sessions = _concatenated([file.sessions for file in files])
    trials = _concatenated([file.trials for file in files])
    counts = [len(file.sessions) for file in files]
    number = np.repeat(np.arange(len(files)), counts)
    first_records = np.cumsum([0, *counts[:-1]])
    trials["record"] += np.repeat(first_records, [len(file.trials) for file in files])
    sessions = sessions.assign(
        record=sessions.index,
        own_id=sessions["written_id"],
        file_number=number,
        file=pd.array(names, dtype="str").take(number),
        file_stem=pd.array(stems or list(map(file_stem, names)), dtype="str").take(number),
    )
    sessions = identify_sessions(sessions, trials)
    timepoint = sessions["timepoint"]
    sessions["timepoint"] = timepoint.groupby(timepoint.str.casefold()).transform("min")
    for name in factor_names(sessions):
        sessions[FACTOR + name] = _one_spelling(sessions[FACTOR + name].rename(name))
    return sessions, trials


def factor_names(sessions: pd.DataFrame) -> list[str]:
    """The factors that the files gave, without the prefix that their columns have."""
    return [name.removeprefix(FACTOR) for name in sessions.columns if name.startswith(FACTOR)]


def _to_arrow(table: pd.DataFrame) -> pa.Table:
    return pa.table({name: pa.array(column, from_pandas=True) for name, column in table.items()})


def _concatenated(tables: Sequence[pa.Table]) -> pd.DataFrame:
    stacked = pa.concat_tables(tables, promote_options="permissive")
    frame: pd.DataFrame = stacked.to_pandas(types_mapper=_NULLABLE.get)
    with_gaps = [
        f.name for f in stacked.schema if f.type == pa.int64() and stacked[f.name].null_count
    ]
    return frame.astype(dict.fromkeys(with_gaps, "Int64"))


def _one_spelling(factor: pd.Series) -> pd.Series:
    """`Saline` in one file and `saline` in another would split an animal's pooled fit."""
    with suppress(InputError):  # Labels such as Aa and aa stay as they were written.
        return as_labels(factor).fillna(factor)
    return factor
