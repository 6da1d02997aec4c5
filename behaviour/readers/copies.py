"""Telling a copy of a session from another session."""

from collections.abc import Sequence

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
    records = sessions["record"]

    def digest(columns: list[str]) -> pd.Series:
        rows = pd.util.hash_pandas_object(trials[["trial", *columns]], index=False)
        return rows.groupby(trials["record"]).sum().reindex(records, fill_value=0).astype("uint64")

    labels = sessions[["status", "timepoint", *sorted(factors)]].astype("str")
    of_labels = pd.util.hash_pandas_object(labels, index=False).to_numpy()
    content = digest(["choice", "reward", "correct"]).to_numpy() + of_labels
    latency_s = trials["response_time"].groupby(trials["record"]).mean().reindex(records)
    columns = {
        "played": [f"{value:016x}" for value in digest(["choice", "reward"])],
        "content": [f"{value:016x}" for value in content],
        "latency_s": latency_s.to_numpy(float),
    }
    return pd.DataFrame(columns, index=sessions.index)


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
