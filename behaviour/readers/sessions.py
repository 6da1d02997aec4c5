"""Several session files, read as one set of sessions."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.protocols.schema import Protocol
from behaviour.readers.copies import content_columns, copy_numbers
from behaviour.readers.dates import DateOrder
from behaviour.readers.file import SessionFile, joined_trials, read_file
from behaviour.readers.identity import session_ids
from behaviour.readers.parallel import for_each_file


def read_files(
    paths: Sequence[str | Path],
    protocols: Sequence[Protocol] = (),
    *,
    date_order: DateOrder | None = None,
    on_error: Callable[[InputError], None] | None = None,
) -> SessionFile:
    """Several files as one, with `session_id` in both tables, ordered by animal and time.

    `sessions` gains `file`, and `session`: the number of an "ok" session within its animal, task
    and time point. An exact repeat of a session has the status "duplicate" and no trials; a
    different session with the same ID gets a suffix. An unreadable file raises, unless
    `on_error` takes its error.
    """
    files, contents = [], []
    for found in for_each_file(partial(_read_one_of_many, protocols, date_order), paths):
        if not isinstance(found, InputError):
            files.append(found[0])
            contents.append(found[1])
        elif on_error:
            on_error(found)
        else:
            raise found
    if not files:
        raise InputError("No file could be read.")
    sessions = pd.concat([file.sessions for file in files], ignore_index=True)
    trials = joined_trials([file.trials for file in files])
    first_records = np.cumsum([0, *(len(file.sessions) for file in files[:-1])])
    trials["record"] += np.repeat(first_records, [len(file.trials) for file in files])
    _settle_repeats(sessions, pd.concat(contents, ignore_index=True))
    factors = tuple(dict.fromkeys(factor for file in files for factor in file.factors))
    return SessionFile(*_in_order(sessions, trials), factors)


def _read_one_of_many(
    protocols: Sequence[Protocol], date_order: DateOrder | None, path: str | Path
) -> tuple[SessionFile, pd.DataFrame] | InputError:
    """The file's sessions with their IDs, and what tells them from copies in other files."""
    try:
        found = read_file(path, protocols, date_order=date_order)
    except InputError as error:
        return error
    found.sessions.insert(0, "session_id", session_ids(found.sessions, Path(path).name))
    found.sessions["file"] = Path(path).name
    return found, content_columns(*found)


def _settle_repeats(sessions: pd.DataFrame, content: pd.DataFrame) -> None:
    """Gives each animal one spelling, and each session a status and an ID of its own."""
    animal = sessions["animal"]
    sessions["animal"] = animal.groupby(animal.str.casefold()).transform("first")
    is_copy = copy_numbers(sessions.join(content)).duplicated() & (sessions["status"] == "ok")
    sessions.loc[is_copy, ["status", "reason"]] = ["duplicate", "This session was already read."]
    ids = sessions["session_id"][(sessions["status"] != "ok").sort_values(kind="stable").index]
    place = ids.groupby(ids).cumcount() + 1
    sessions["session_id"] = ids.where(place == 1, ids + "_" + place.astype("str"))


def _in_order(sessions: pd.DataFrame, trials: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    sessions = sessions.sort_values(["animal", "started", "order"], kind="stable")
    ok = sessions[sessions["status"] == "ok"]
    number = ok.groupby(["animal", "task", "timepoint"], dropna=False).cumcount() + 1
    sessions["session"] = number.astype("Int64")
    place = ok.index.get_indexer(trials["record"])
    rows = np.flatnonzero(place >= 0)
    rows = rows[np.argsort(place[rows], kind="stable")]
    trials = trials.iloc[rows].drop(columns="record").reset_index(drop=True)
    trials.insert(0, "session_id", ok["session_id"].array.take(place[rows]))
    return sessions.reset_index(drop=True), trials
