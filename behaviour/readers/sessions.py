"""Several session files, read as one set of sessions."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.protocols.load import load_protocol, task_settings
from behaviour.protocols.schema import Protocol
from behaviour.readers.dates import DateOrder
from behaviour.readers.file import SessionFile
from behaviour.readers.folders import visible_files
from behaviour.readers.formats import check_protocol
from behaviour.readers.identity import file_stem
from behaviour.readers.parallel import for_each_file
from behaviour.readers.stacking import FileTables, factor_names, read_file_tables, stack_files
from behaviour.reasons import Reason, file_notes, first_messages
from behaviour.sessions.conflicts import occasions_by_start, same_trials_flags, set_aside_conflicts
from behaviour.sessions.copies import is_counted
from behaviour.sessions.factors import (
    FACTOR,
    RESULT_COLUMNS,
    renamed_factor,
    set_aside_changed_traits,
)
from behaviour.sessions.inclusion import without_marked_trials
from behaviour.sessions.order import ORDER_COLUMNS, SERIES, with_order
from behaviour.sessions.status import is_ok, set_aside
from behaviour.sessions.trials import (
    SESSION_KEYS,
    SETTINGS_COLUMN,
    reserved_columns,
    with_session_columns,
)
from behaviour.tasks.registry import get_task

PathLike = str | os.PathLike[str]
AnyProtocol = PathLike | Protocol
SESSION_COLUMNS = (
    *SESSION_KEYS,
    *("started", "label", "file", "format", "program", "protocol"),
    *("status", "reason", "reason_code", *ORDER_COLUMNS),
)
MOST_NAMED = 3


@dataclass(frozen=True)
class FoundSessions:
    """What `read_sessions` found.

    Attributes
    ----------
    sessions
        A row per session, whatever its `status`, with a `reason` and a `reason_code` unless "ok".
    trials
        A row per trial of the "ok" sessions, with its session's keys and factors. If a protocol
        has `settings`, the column `protocol_settings` brings them to `measures` and `fit`.
    factors
        The names of the sessions' factors, such as dose.
    protocols
        The protocols that were given.
    unused_columns
        For each file that has any, the columns that nothing read.
    problems
        A sentence for each file or session that failed or is in conflict.
    notes
        A sentence for everything else that was left out, renamed or in doubt.
    """

    sessions: pd.DataFrame
    trials: pd.DataFrame
    factors: tuple[str, ...]
    protocols: tuple[Protocol, ...]
    unused_columns: dict[str, tuple[str, ...]]
    problems: tuple[str, ...]
    notes: tuple[str, ...]


def read_sessions(
    paths: PathLike | Iterable[PathLike],
    protocol: AnyProtocol | Iterable[AnyProtocol] | None = None,
    *,
    date_order: DateOrder | None = None,
    every_trial: bool = False,
    quiet: bool = False,
) -> FoundSessions:
    """Read session files of any format, as the `trials` command does.

    A file or session that fails stops no other. A copy of a session counts once, and sessions
    that contradict each other are left out. A warning lists all that was left out.

    Parameters
    ----------
    paths
        A file, a folder of files, or a list of either.
    protocol
        What the files' columns or events mean: a shipped protocol's name, a TOML file, a loaded
        protocol, or a list of them. A plain trial table needs none.
    date_order
        "day-first" or "month-first", for dates such as 01/02/2024 that the file does not settle.
    every_trial
        Keep the trials that a table marks as not `included`, and that column.
    quiet
        Raise no warning. The result's `problems` and `notes` say the same.

    Returns
    -------
    FoundSessions
        Its `.sessions` and `.trials` are ordered by animal and time. Times are in seconds.

    Raises
    ------
    InputError
        If no session could be read, or if no protocol that was given fits any file.

    Examples
    --------
    >>> found = behaviour.read_sessions("exports/", protocol="ours.toml")  # doctest: +SKIP
    >>> found.sessions[["session_id", "status", "reason"]]  # doctest: +SKIP
    >>> behaviour.fit(found.trials).parameters  # doctest: +SKIP
    """
    if date_order not in (None, "day-first", "month-first"):
        raise InputError(f"date_order must be 'day-first' or 'month-first', not {date_order!r}.")
    protocols = tuple(
        each if isinstance(each, Protocol) else load_protocol(os.fspath(each))
        for each in _as_list(protocol)
    )
    for each in protocols:
        check_protocol(each)
    files, problems = _files_in(_as_list(paths))
    errors: list[InputError] = []
    names, read = _read_each(files, protocols, date_order, errors.append)
    if not read and len(errors) == 1 and not problems:
        raise errors[0]
    problems += map(str, errors)
    if not read:
        raise InputError(_nothing_read("No file could be read.", problems))
    settled, trials = _settle(names, read)
    sessions, factors = _published(settled)
    failed = sessions[sessions["status"] == "failed"]
    problems += [f"Failed {row.session_id}: {row.reason}" for row in failed.itertuples()]
    problems += _conflicts(sessions)
    unused = {
        name: file.unused_columns
        for (name, _), file in zip(names, read, strict=True)
        if file.unused_columns
    }
    notes = [*_notes_on_sessions(settled, factors), *_notes_on_files(names, read)]
    notes += _check_protocols_fit(sessions, protocols, [*problems, *notes])

    ok = sessions.assign(record=settled["record"].to_numpy())[is_ok(sessions)]
    in_doubt = [name for name in ORDER_COLUMNS if not ok[name].all()]
    trials = with_session_columns(trials, ok, [*factors.values(), *in_doubt])
    if not every_trial:
        every, trials = len(trials), without_marked_trials(trials)
        if len(trials) < every:
            notes.append(f"Left out {every - len(trials):,} trials that are not `included`.")
    if settings := _protocol_settings(ok, protocols):
        trials[SETTINGS_COLUMN] = trials["task"].map(settings).astype("category")
    if (problems or notes) and not quiet:
        warnings.warn("\n".join([*first_messages(problems), *notes]), stacklevel=2)
    return FoundSessions(
        sessions, trials, tuple(factors.values()), protocols, unused, tuple(problems), tuple(notes)
    )


def read_files(
    paths: Sequence[str | Path],
    protocols: Sequence[Protocol] = (),
    *,
    date_order: DateOrder | None = None,
    on_error: Callable[[InputError], None] | None = None,
) -> SessionFile:
    """The sessions, trials and factors of several files, joined by `session_id`.

    The sessions are those of `read_sessions`. The trials have only their `session_id` and their
    own columns, and none is dropped. An unreadable file raises, unless `on_error` takes its error.
    Sessions in conflict have no trials, and raise a warning.
    """
    names, read = _read_each(list(map(Path, paths)), protocols, date_order, on_error)
    if not read:
        raise InputError("No file could be read.")
    settled, trials = _settle(names, read)
    sessions, factors = _published(settled)
    if conflicts := _conflicts(sessions):
        warnings.warn("\n".join(first_messages(conflicts)), stacklevel=2)
    trials = with_session_columns(trials, settled[is_ok(settled)])
    unused = dict.fromkeys(column for file in read for column in file.unused_columns)
    notes = tuple(_notes_on_files(names, read))
    return SessionFile(
        sessions,
        trials.drop(columns=list(SESSION_KEYS[1:])),
        (*factors.values(),),
        (*unused,),
        notes,
    )


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, pd.DataFrame) or not isinstance(given, Iterable | os.PathLike):
        raise InputError(f"Give a path or a list of paths, not a {type(given).__name__}.")
    return [given] if isinstance(given, str | os.PathLike | Protocol) else list(given)


def _files_in(paths: Sequence[PathLike]) -> tuple[list[Path], list[str]]:
    """The files, with those below each folder, and a sentence for whatever is passed over."""
    files, problems = [], []
    for path in map(Path, paths):
        passed_over: list[Path] = []
        inside = visible_files(path, passed_over) if path.is_dir() else [path]
        files += inside
        problems += [str(Reason("not_followed", file=each)) for each in passed_over]
        if not (inside or passed_over):
            problems.append(str(Reason("empty_folder", file=path)))
    return files, problems


def _read_each(
    paths: Sequence[Path],
    protocols: Sequence[Protocol],
    date_order: DateOrder | None,
    on_error: Callable[[InputError], None] | None,
) -> tuple[list[tuple[str, str]], list[FileTables]]:
    """The files that could be read, each with the name to show and its path without extension."""
    namesakes = Counter(path.name for path in set(paths))
    names, read = [], []
    results = for_each_file(partial(_read_or_error, protocols, date_order), paths)
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, FileTables):
            shown = path.name if namesakes[path.name] == 1 else path.as_posix()
            names.append((shown, f"{path.parent.as_posix()}/{file_stem(path.name)}"))
            read.append(result)
        elif on_error:
            on_error(result)
        else:
            raise result
    return names, read


def _read_or_error(
    protocols: Sequence[Protocol], date_order: DateOrder | None, path: Path
) -> FileTables | InputError:
    try:
        return read_file_tables(path, protocols, date_order)
    except InputError as error:
        return error


def _settle(
    names: Sequence[tuple[str, str]], read: Sequence[FileTables]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Apply the rules that need no study. The sessions come back in order, with their numbers."""
    sessions, trials = stack_files(read, [name for name, _ in names], [stem for _, stem in names])
    animal = sessions["animal"]
    sessions = sessions.assign(
        animal=animal.groupby(animal.str.casefold()).transform("first"),
        accepted=False,
        accepted_by_id=False,
    )
    copies = set_aside(sessions, ~is_counted(sessions), "duplicate")[~is_counted(sessions)]
    number = copies.groupby("session_id").cumcount() + 1
    copies["session_id"] += "~copy" + number.astype("str")
    counted = set_aside_conflicts(occasions_by_start(sessions[is_counted(sessions)]), trials)
    counted = with_order(set_aside_changed_traits(counted))
    ok = counted[is_ok(counted)]
    counted["session"] = (ok.groupby(SERIES, dropna=False).cumcount() + 1).astype("Int64")
    sessions = pd.concat([counted, copies.assign(**dict.fromkeys(ORDER_COLUMNS, True))])
    # Dates also order an animal's sessions across its tasks.
    is_dated = sessions["started"].notna() | ~is_ok(sessions)
    day = sessions["started"].dt.normalize()
    keys = sessions[["animal"]].assign(day=day.where(is_dated.groupby(animal).transform("all")))
    return sessions.loc[keys.sort_values(["animal", "day"], kind="stable").index], trials


def _published(settled: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """The sessions' public columns, and the name that each factor goes by among them."""
    ours = {*SESSION_COLUMNS, *reserved_columns(), *RESULT_COLUMNS, "measure"}
    given = factor_names(settled)
    names = {n: renamed_factor(n, {*ours, *given}) if n in ours else n for n in given}
    factors = {new: settled[FACTOR + name] for name, new in names.items()}
    return settled[list(SESSION_COLUMNS)].assign(**factors).reset_index(drop=True), names


def _conflicts(sessions: pd.DataFrame) -> list[str]:
    held = sessions[sessions["status"] == "conflict"]
    return [
        f"Conflict, so not used ({_some_of(list(ids))}): {reason}"
        for reason, ids in held["session_id"].groupby(held["reason"], sort=False)
    ]


def _notes_on_sessions(settled: pd.DataFrame, factors: dict[str, str]) -> list[str]:
    left_out = settled["reason"][settled["status"].isin(("other_program", "duplicate"))]
    notes = [f"Sessions left out: {n}. {why}" for why, n in left_out.value_counts().items()]
    restarted = settled[settled["status"] == "false_start"]
    notes += first_messages(
        [f"Left out {s.session_id}: {s.reason}" for s in restarted.itertuples()]
    )
    repeated = same_trials_flags(settled)
    notes += first_messages([f"Flagged {s.session_id}: {s.reason}." for s in repeated.itertuples()])
    in_doubt = settled["animal"][is_ok(settled) & ~settled["order_known"]].unique()
    if len(in_doubt):
        notes.append(str(Reason("order_unknown", animal=_some_of(list(in_doubt)))))
    notes += [
        f"The factor {name!r} has the name of one of our columns, so it is called {new!r}."
        for name, new in factors.items()
        if name != new
    ]
    return notes


def _notes_on_files(names: Sequence[tuple[str, str]], read: Sequence[FileTables]) -> list[str]:
    """What the readers left out. Files that have the same note share one sentence."""
    files: dict[str, list[str]] = {}
    for (name, _), file in zip(names, read, strict=True):
        for note in file_notes(file.unused_columns, file.notes):
            files.setdefault(note, []).append(name)
    return first_messages([f"{_some_of(own)}: {note}" for note, own in files.items()])


def _check_protocols_fit(
    sessions: pd.DataFrame, protocols: Sequence[Protocol], said: Sequence[str]
) -> list[str]:
    """Refuse a read that gave nothing, or that passed over every protocol. Note any idle one."""
    if not is_ok(sessions).any():
        advice = ""
        if (sessions["status"] == "other_program").any():
            advice = (
                " Choose a protocol with --protocol; `inspect FILE --starter` begins a new one."
            )
        raise InputError(_nothing_read(f"No session could be read.{advice}", said))
    used = set(sessions["protocol"].dropna())
    idle = [protocol.name for protocol in protocols if protocol.name not in used]
    if idle and len(idle) == len(protocols):
        raise InputError(
            f"The protocol {idle[0]!r} does not fit these files. Correct it, or leave out "
            f"--protocol to read them as {min(used)!r} tables."
        )
    return [f"The protocol {name!r} fits none of these files, and was not used." for name in idle]


def _protocol_settings(sessions: pd.DataFrame, protocols: Sequence[Protocol]) -> dict[str, str]:
    """What `settings_of` needs. Protocols that clash stop only what uses the settings."""
    stated: dict[str, Any] = {}
    for name, used in sessions["protocol"].groupby(sessions["task"]):
        try:
            settings = task_settings(get_task(str(name)), used.unique(), protocols)
        except InputError as error:
            stated[str(name)] = str(error)
        else:
            stated[str(name)] = settings.model_dump(mode="json", exclude_unset=True)
    return {name: json.dumps(own, sort_keys=True) for name, own in stated.items() if own}


def _nothing_read(outcome: str, said: Sequence[str]) -> str:
    return "\n".join([*first_messages(said), outcome])


def _some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
