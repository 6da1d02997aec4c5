"""Telling a copy of a session from another session."""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

# Two copies' mean latencies differ by less than this, however a spreadsheet rounded them.
SAME_LATENCY_S = 0.05


def content_columns(
    sessions: pd.DataFrame, trials: pd.DataFrame, factors: Sequence[str]
) -> pd.DataFrame:
    """For each session, what `copy_numbers` compares. `trials` are joined by `record`.

    `played` is a digest of the choices and rewards, `content` adds which were correct and the
    session's labels, and `latency_s` is the mean response time.
    """
    # In NumPy, since this runs for each of thousands of small files. A digest can become part of
    # a session's ID, so it rests on no library's own hashing.
    codes, sides = pd.factorize(trials["choice"])
    choice = np.array([*(zlib.crc32(side.encode()) for side in sides), -1])[codes]
    trial, reward, correct = (_numbers(trials[name]) for name in ("trial", "reward", "correct"))
    played, times = np.column_stack([trial, choice, reward]), _numbers(trials["response_time"])
    labels = (
        [label if isinstance(label, str) else "" for label in sessions[name].tolist()]
        for name in ("status", "timepoint", *sorted(factors))
    )
    rows = []
    for own, *named in zip(rows_of_records(sessions, trials), *labels, strict=True):
        of_play = _digest(played[own].tobytes())
        content = _digest(repr([of_play, *named]).encode() + correct[own].tobytes())
        timed = times[own][times[own] >= 0]
        rows.append((of_play, content, timed.mean() if len(timed) else np.nan))
    return pd.DataFrame(rows, index=sessions.index, columns=["played", "content", "latency_s"])


def rows_of_records(sessions: pd.DataFrame, trials: pd.DataFrame) -> list[np.ndarray]:
    """The places in `trials` of each session's own."""
    records, wanted = trials["record"].to_numpy(), sessions["record"].to_numpy()
    order = np.argsort(records, kind="stable")
    starts, ends = (np.searchsorted(records[order], wanted, side) for side in ("left", "right"))
    return [order[start:end] for start, end in zip(starts, ends, strict=True)]


def _numbers(column: pd.Series) -> np.ndarray:
    """A missing value is −1, because NaN has more than one spelling in bytes."""
    return column.to_numpy("<f8", na_value=-1.0)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def copy_numbers(sessions: pd.DataFrame) -> pd.Series:
    """The same number for the copies of a session: one animal, start, label and content."""
    keys = [
        sessions["animal"].str.casefold(),
        sessions["started"].dt.floor("min"),
        sessions["label"],
        sessions["content"],
    ]
    alike = sessions.groupby(keys, dropna=False).ngroup()
    ranked = sessions[["latency_s"]].assign(alike=alike).sort_values(["alike", "latency_s"])
    is_new = (ranked["alike"].diff() != 0) | (ranked["latency_s"].diff() > SAME_LATENCY_S)
    return is_new.cumsum().reindex(sessions.index)
