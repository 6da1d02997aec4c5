"""Which sessions are copies of each other, and the one ID that each session has.

Sessions are *alike* if they have the same animal, start, label, choices, rewards and factors, and
nearly the same mean latency. Alike sessions are *copies* if nothing that was read differs, and
otherwise *versions*: an export and its correction.

IDs are stored in studies' decisions, so what is alike, and the digests behind a `~suffix`, must
never change. A version's ID is the ID that it shares with the other versions, plus a suffix.
"""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.sessions.status import is_ok

SUFFIX_LENGTH = 6
# Two copies' mean latencies differ by less than this, however a spreadsheet rounded them.
SAME_LATENCY_S = 0.05
# What a file means by not having the column.
WHEN_ABSENT = {"included": 1, "forced": 0, "correction": 0}
MOST_DECIMALS = 7
# Where a session is listed, from which its order follows if it has no date or number.
PLACE_COLUMNS = ("file_stem", "file_number", "record", "is_listed_in_order")

Values = NDArray[np.float64]


def summarise_trials(
    sessions: pd.DataFrame, trials: pd.DataFrame, factors: Sequence[str]
) -> dict[str, list]:
    """What the rules need to know of each session's trials, as columns for `sessions`.

    `trials`, `choices` and `switches` are counts, and `latency_s` is the mean response time.
    `outcomes_digest` covers the choices and rewards; `content_digest` adds which choices were
    correct, and the session's status, time point and factors.
    """
    # In NumPy, since this runs for each of thousands of small files.
    choice = _text_codes(trials["choice"], missing=-1)
    trial, reward, correct, times = (
        trials[name].to_numpy("<f8", na_value=-1.0)  # NaN has more than one spelling in bytes
        for name in ("trial", "reward", "correct", "response_time")
    )
    outcomes = np.column_stack([trial, choice, reward])
    labels = (
        [label if isinstance(label, str) else "" for label in sessions[name].tolist()]
        for name in ("status", "timepoint", *sorted(factors))
    )
    names = ("trials", "choices", "switches", "latency_s", "outcomes_digest", "content_digest")
    columns: dict[str, list] = {name: [] for name in names}
    for rows, *named in zip(trial_rows(sessions, trials), *labels, strict=True):
        chosen, timed = choice[rows][choice[rows] >= 0], times[rows][times[rows] >= 0]
        of_outcomes = _digest(outcomes[rows].tobytes())
        summary = (
            len(rows),
            len(chosen),
            int(np.count_nonzero(np.diff(chosen, prepend=-1))),  # the first choice counts as one
            float(timed.mean()) if len(timed) else np.nan,
            of_outcomes,
            _digest(repr([of_outcomes, *named]).encode() + correct[rows].tobytes()),
        )
        for name, value in zip(names, summary, strict=True):
            columns[name].append(value)
    return columns


def identify_sessions(sessions: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """Give each session its ID, and point each copy to the session that counts in its place.

    `sessions` is indexed by `record`, and has the columns of `summarise_trials` and `written_id`,
    the ID that its file gives it. It gains:

    - `counted_record`: its own `record`, or that of the fullest copy of it;
    - `shared_id`: the ID of all its versions, which is `written_id` unless a different session
      has that too;
    - `session_id`: `shared_id`, with a further suffix if it has several versions;
    - each of `PLACE_COLUMNS` with the prefix `order_`, for `order.with_order`.
    """
    ranked = _by_preference(sessions)
    first_alike = ranked["record"].groupby(_alike_groups(ranked)).transform("first")
    first_alike = first_alike.reindex(sessions.index)
    firsts = sessions[first_alike == sessions["record"]]
    written = firsts["written_id"]
    suffixed = written + "~" + firsts["content_digest"].str[:SUFFIX_LENGTH]
    timed = suffixed + "-" + firsts["latency_s"].map("{:.4f}".format).astype("str")
    suffixed = suffixed.mask(suffixed.duplicated(keep=False), timed)
    place = suffixed.groupby(suffixed).cumcount()
    suffixed = suffixed.mask(place > 0, suffixed + "-" + (place + 1).astype("str"))
    shared_id = first_alike.map(written.mask(written.duplicated(keep=False), suffixed))

    counted = _counted_records(ranked, trials, first_alike)
    is_version = counted.groupby(first_alike).transform("nunique") > 1
    versions = sessions.loc[counted[is_version].unique()]
    names, values = trial_values(versions, trials)
    suffix = {
        record: _version_digest(task, names, values[record])[:SUFFIX_LENGTH]
        for record, task in zip(versions["record"], versions["task"], strict=True)
    }
    version_id = shared_id + "~" + counted.map(suffix).astype("str")
    return sessions.assign(
        counted_record=counted,
        written_id=first_alike.map(written),
        shared_id=shared_id,
        session_id=shared_id.mask(is_version, version_id),
        **_where_listed(sessions, counted, first_alike),
    )


def is_counted(sessions: pd.DataFrame) -> pd.Series:
    """False for the copies, after `identify_sessions`."""
    return sessions["counted_record"] == sessions["record"]


def find_copies(sessions: pd.DataFrame, trials: pd.DataFrame) -> pd.Series:
    """The same number for the sessions that are copies of each other."""
    return _counted_records(sessions, trials, _alike_groups(sessions))


def trial_rows(sessions: pd.DataFrame, trials: pd.DataFrame) -> list[NDArray[np.intp]]:
    """The places in `trials` of each session's own, by their `record`."""
    records, wanted = trials["record"].to_numpy(), sessions["record"].to_numpy()
    order = np.argsort(records, kind="stable")
    starts, ends = (np.searchsorted(records[order], wanted, side) for side in ("left", "right"))
    return [order[start:end] for start, end in zip(starts, ends, strict=True)]


def trial_values(
    sessions: pd.DataFrame, trials: pd.DataFrame
) -> tuple[list[str], dict[int, Values]]:
    """The names of the trials' columns, and each record's (trials, columns) values as numbers."""
    if sessions.empty:
        return [], {}
    trials = trials[trials["record"].isin(sessions["record"])]
    if "source_trial" in trials:
        trials = trials.assign(source_trial=_comparable_numbers(sessions, trials))
    names = sorted(trials.columns.drop("record"))
    values = np.column_stack([_as_numbers(trials[name]) for name in names])
    rows = trial_rows(sessions, trials)
    return names, {
        record: values[own] for record, own in zip(sessions["record"], rows, strict=True)
    }


def differing_columns(names: Sequence[str], one: Values, other: Values) -> list[str]:
    """The columns in which two sessions of the same length differ."""
    columns = zip(names, one.T, other.T, strict=True)
    return [name for name, ours, theirs in columns if not _are_equal(ours, theirs)]


def _are_equal(one: Values, other: Values) -> bool:
    """But for the digits that a program loses in saving a number."""
    return bool(np.allclose(one, other, rtol=1e-6, atol=0, equal_nan=True))


def _comparable_numbers(sessions: pd.DataFrame, trials: pd.DataFrame) -> pd.Series:
    """A table's trial numbers, counted from each session's first.

    Where they start, and a machine's row numbers, depend on what else the export holds.
    """
    numbers = trials["source_trial"].astype(float)
    in_a_table = trials["record"].isin(sessions["record"][sessions["format"] == "table"])
    return (numbers - numbers.groupby(trials["record"]).transform("first")).where(in_a_table)


def _by_preference(sessions: pd.DataFrame) -> pd.DataFrame:
    """Timed sessions first, and among equals the one without a "(1)" in its file's name."""
    keys = pd.DataFrame(
        {"untimed": sessions["latency_s"].isna(), "length": sessions["file"].str.len()}
    )
    return sessions.loc[keys.sort_values(["untimed", "length"], kind="stable").index]


def _alike_groups(sessions: pd.DataFrame) -> pd.Series:
    keys = [
        sessions["animal"].str.casefold(),
        sessions["started"].dt.floor("min"),
        sessions["label"],
        sessions["content_digest"],
        # A session that was not decoded has no trials by which to be like another.
        sessions["written_id"].where(sessions["trials"] == 0),
    ]
    group = sessions.groupby(keys, dropna=False).ngroup()
    ranked = sessions[["latency_s"]].assign(group=group).sort_values(["group", "latency_s"])
    is_new = (ranked["group"].diff() != 0) | (ranked["latency_s"].diff() > SAME_LATENCY_S)
    return is_new.cumsum().reindex(sessions.index)


def _counted_records(ranked: pd.DataFrame, trials: pd.DataFrame, alike: pd.Series) -> pd.Series:
    """For each session, the record of its fullest copy. Among equals, the earliest row wins."""
    repeated = ranked[alike.duplicated(keep=False).reindex(ranked.index)]
    _, values = trial_values(repeated, trials)
    groups: dict[tuple[int, str], list[int]] = {}
    tasks = repeated["task"].where(repeated["trials"] > 0, "")
    for record, group, task in zip(repeated["record"], alike[repeated.index], tasks, strict=True):
        groups.setdefault((group, task), []).append(record)
    counted: dict[int, int] = {}
    for records in groups.values():
        kept: list[int] = []
        if any(values[record].tobytes() != values[records[0]].tobytes() for record in records):
            records.sort(key=lambda record: _fullness(values[record]), reverse=True)
        for record in records:
            fuller = (other for other in kept if _says_all_of(values[other], values[record]))
            counted[record] = next(fuller, record)
            if counted[record] == record:
                kept.append(record)
    own = ranked["record"].reindex(alike.index)
    return own.map(counted).fillna(own).astype("int64")


def _fullness(values: Values) -> tuple[int, int]:
    return int(np.isfinite(values).sum()), sum(_decimals(column).max() for column in values.T)


def _says_all_of(fuller: Values, other: Values) -> bool:
    """Whether `other` is `fuller`, except that it may lack whole columns or have them rounded."""
    if fuller.tobytes() == other.tobytes():
        return True
    return all(
        np.isnan(theirs).all() or _are_equal(ours, theirs) or _is_rounded(ours, theirs)
        for ours, theirs in zip(fuller.T, other.T, strict=True)
    )


def _is_rounded(exact: Values, rounded: Values) -> bool:
    """Rounding shortens most of a column's values. An edit changes a few, or keeps their digits."""
    given, kept = np.isfinite(exact), int(_decimals(rounded).max())
    half_step = 0.5 * 10.0**-kept + 1e-9
    return bool(
        np.allclose(exact, rounded, rtol=0, atol=half_step, equal_nan=True)
        and kept > 0
        and (_decimals(exact[given]) > kept).mean() >= 0.25
    )


def _decimals(column: Values) -> NDArray[np.int64]:
    """How many decimal places each value has."""
    scaled = np.nan_to_num(column)[:, None] * 10.0 ** np.arange(MOST_DECIMALS)
    places: NDArray[np.int64] = (np.abs(scaled - scaled.round()) > 1e-6).cumprod(axis=1).sum(axis=1)
    return places


def _where_listed(
    sessions: pd.DataFrame, counted: pd.Series, first_alike: pd.Series
) -> dict[str, pd.Series]:
    """The file, and the row in it, that give each session its place in the order.

    Of a session's copies, that is the one whose file lists most of the animal's sessions.
    """
    keys = [sessions["file_number"], sessions["animal"].str.casefold()]
    listed = is_ok(sessions).groupby(keys, dropna=False).transform("sum")
    weight = 2 * listed + (first_alike == sessions["record"])
    source = sessions.loc[counted.map(weight.groupby(counted).idxmax())].set_axis(sessions.index)
    return {f"order_{name}": source[name] for name in PLACE_COLUMNS}


def _version_digest(task: str, names: Sequence[str], values: Values) -> str:
    """It leaves out empty columns, which are there only because other files have them."""
    given = [
        name.encode() + np.nan_to_num(column, nan=-1.0).astype("<f8").tobytes()
        for name, column in zip(names, values.T, strict=True)
        if not (np.isnan(column) | (column == WHEN_ABSENT.get(name, np.nan))).all()
    ]
    return _digest(b"".join([task.encode(), *given]))


def _as_numbers(column: pd.Series) -> Values:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=WHEN_ABSENT.get(str(column.name), np.nan))
    return _text_codes(column, missing=np.nan)


def _text_codes(column: pd.Series, missing: float) -> Values:
    """A number for each text that is the same in every file, on every machine."""
    codes, texts = pd.factorize(column)
    return np.array([*(zlib.crc32(text.encode()) for text in texts), missing], float)[codes]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
