"""Reads every file in raw/ into one table of sessions and one of trials."""

from collections.abc import Mapping, Sequence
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
from behaviour.sessions.copies import identify_sessions, is_counted
from behaviour.sessions.decisions import Decision, EverySession, sources_of
from behaviour.sessions.replacing import is_mended
from flows.engine.stage import Run
from flows.engine.step import Step, StepResult
from flows.study.intake import study_protocols
from flows.study.raw_files import arrival_times, longer_copies
from flows.study.tables.catalogue import TABLES

FILE_STATUSES = {"withdrawn": "withdrawn", "cut_copy": "replaced"}


@dataclass(frozen=True)
class RawSessions:
    """What raw/ holds: the `files` table, and the result of `stack_files`, copies included.

    Withdrawn and replaced files give no sessions. The column `decisions` has those about each.
    """

    files: pd.DataFrame
    sessions: pd.DataFrame
    trials: pd.DataFrame
    decisions: tuple[Decision, ...] = ()
    """The decisions about sessions, those of withdrawn and replaced files included."""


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
    withdrawn = {
        name: Reason("withdrawn", who=decision.who, why=decision.reason)
        for name, decision in run.decisions.withdrawn.items()
        if name in of_file
    }
    if not read:
        files = _files_table(of_file | withdrawn, pd.Series())
        return RawSessions(files, pd.DataFrame(), pd.DataFrame())
    sessions, trials = stack_files(list(read.values()), list(read))
    wholes = {
        names[cut]: [names[path] for path in longer if names[path] in read]
        for cut, longer in longer_copies(paths).items()
        if names[cut] not in run.decisions.included
    }
    left_out = _replaced_files(sessions, wholes) | withdrawn
    decided: dict[str, tuple[Decision, ...]] = {}
    if run.decisions.rows:
        every = EverySession(sessions, trials, list(left_out), wholes, arrival_times(study))
        decided = every.decisions_by_source(run.decisions.rows, run.decisions.targets)
    decisions = tuple({row.line: row for rows in decided.values() for row in rows}.values())
    of_file |= left_out
    kept = {name: file for name, file in read.items() if name not in left_out}
    if not kept:
        files = _files_table(of_file, pd.Series())
        return RawSessions(files, pd.DataFrame(), pd.DataFrame(), decisions)
    if len(kept) < len(read):  # IDs and columns are to be as if those files had never come.
        sessions, trials = stack_files(list(kept.values()), list(kept))
    mended = sessions["file"][is_mended(sessions)]
    if len(mended):
        sessions = sessions.drop(index=mended.index)
        sessions = identify_sessions(sessions.assign(written_id=sessions["own_id"]), trials)
    own = list(map(decided.get, sources_of(sessions)))
    sessions["decisions"] = pd.Series(own, sessions.index, object)
    copies = pd.concat([sessions["file"][~is_counted(sessions)], mended]).value_counts()
    return RawSessions(_files_table(of_file, copies), sessions, trials, decisions)


def _replaced_files(
    sessions: pd.DataFrame, wholes: Mapping[str, Sequence[str]]
) -> dict[str, Reason]:
    """The files that are the beginning of another, and that stop within a session or a header.

    One that ends with a whole session holds only copies, which count once anyway. It may be the
    earlier state of an export that grows each day, so it stays if the longer one is withdrawn.
    """
    if not wholes:
        return {}
    counted, replaced = sessions.groupby("file")["counted_record"].agg(set), {}
    for cut, longer in wholes.items():
        longest = [name for name in longer if not wholes.get(name)]
        if longest and not any(cut in counted and counted[cut] <= counted[n] for n in longest):
            replaced[cut] = Reason("cut_copy", path=longest[0])
    return replaced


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
            status = FILE_STATUSES.get(each.code, "failed")
            row |= {"status": status, "reason": str(each), "reason_code": each.code}
        else:
            row |= {
                "status": "ok",
                "sessions": len(each.sessions),
                "unused_columns": "; ".join(each.unused_columns) or None,
                "notes": " ".join(each.notes) or None,
            }
        rows.append(row)
    return pd.DataFrame(rows, columns=[column.name for column in TABLES["files"].columns])
