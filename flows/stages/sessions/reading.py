"""Reads every file in raw/ into one table of sessions and one of trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import feather

from behaviour.errors import InputError
from behaviour.protocols.schema import Protocol
from behaviour.readers.dates import DateOrder
from behaviour.readers.folders import visible_files
from behaviour.readers.stacking import FileTables, read_file_tables, stack_files
from behaviour.reasons import Reason, reason_of
from behaviour.sessions.copies import is_counted
from flows.engine.stage import Run
from flows.engine.step import Step, StepResult
from flows.study.intake import study_protocols
from flows.study.tables.catalogue import TABLES


@dataclass(frozen=True)
class RawSessions:
    """What raw/ holds: the `files` table, and the result of `stack_files`, copies included."""

    files: pd.DataFrame
    sessions: pd.DataFrame
    trials: pd.DataFrame


def read_raw_files(run: Run) -> RawSessions:
    """Each file is a step, so only new files are read."""
    study, passed_over = run.study, list[Path]()
    paths = visible_files(study.raw, passed_over) if study.raw.exists() else []
    how = {"protocols": study_protocols(study), "date_order": study.settings.sessions.date_order}
    names = {path: path.relative_to(study.root).as_posix() for path in (*paths, *passed_over)}
    steps = [
        Step(
            f"read {names[path]}",
            read_session_file,
            {"path": path, **how},
            writes_to=study.derivatives / "sessions" / path.relative_to(study.raw),
        )
        for path in paths
    ]
    outcomes = [_outcome(result) for result in run.runner.run("read session files", steps)]
    outcomes += [Reason("not_followed") for _ in passed_over]
    of_file = dict(zip(names.values(), outcomes, strict=True))
    read = {name: each for name, each in of_file.items() if isinstance(each, FileTables)}
    if not read:
        return RawSessions(_files_table(of_file, pd.Series()), pd.DataFrame(), pd.DataFrame())
    sessions, trials = stack_files(list(read.values()), list(read))
    copies = sessions["file"][~is_counted(sessions)].value_counts()
    return RawSessions(_files_table(of_file, copies), sessions, trials)


def read_session_file(
    path: Path, protocols: Sequence[Protocol], date_order: DateOrder | None, out: Path
) -> tuple[tuple[str, ...], tuple[str, ...]] | Reason:
    """Write the file's tables and return its unused columns and notes, or why it cannot be read."""
    try:
        file = read_file_tables(path, protocols, date_order)
    except InputError as error:
        return reason_of(error)
    # Every run opens these again, and a small Arrow file opens far faster than a Parquet one.
    feather.write_feather(file.sessions, out / "sessions.arrow", compression="uncompressed")
    feather.write_feather(file.trials, out / "trials.arrow", compression="uncompressed")
    return file.unused_columns, file.notes


def _outcome(result: StepResult) -> FileTables | Reason:
    if result.error:
        return Reason("unreadable", detail=result.error)
    if isinstance(result.value, Reason):
        return result.value
    how = pa.ipc.IpcReadOptions(use_threads=False)
    sessions, trials = (
        pa.ipc.open_file(result.files[name].read_bytes(), options=how).read_all()
        for name in ("sessions.arrow", "trials.arrow")
    )
    return FileTables(sessions, trials, *result.value)


def _files_table(of_file: dict[str, FileTables | Reason], copies: pd.Series) -> pd.DataFrame:
    rows = []
    for name, each in of_file.items():
        row = {"file": name, "sessions": 0, "copies": copies.get(name, 0)}
        if isinstance(each, Reason):
            row |= {"status": "failed", "reason": str(each), "reason_code": each.code}
        else:
            row |= {
                "status": "ok",
                "sessions": len(each.sessions),
                "unused_columns": "; ".join(each.unused_columns) or None,
                "notes": " ".join(each.notes) or None,
            }
        rows.append(row)
    return pd.DataFrame(rows, columns=[column.name for column in TABLES["files"].columns])
