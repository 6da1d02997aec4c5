"""Write reversal sessions as a K-Limbic file, which the protocol `klimbic-reversal` reads."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.readers.formats.klimbic import TICK_S

PROGRAM = "Touchscreen PRL staged"

_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"  # strftime would follow the locale
_INTERVAL_S, _RESPONSE_LIMIT_S, _UNTIMED_S = 5.0, 10.0, 1.0
_COLUMNS = (
    ("", "Trial", "Ref"),
    ("", "", "Outcome"),  # 0 correct, 1 incorrect, 2 omitted
    ("", "Target", "Window"),
    ("Stage (2)", "", "Entry"),  # waiting for the trial to be started
    ("Stage (2)", "", "Exit"),
    ("Stage (5)", "", "Entry"),  # waiting for a touch
    ("Stage (5)", "", "Exit"),
    ("Stage (5)", "Touch", "Window"),
    ("Stage (15)", "", "Entry"),  # waiting for the pellet to be collected
    ("Stage (15)", "", "Exit"),
)


def write_klimbic(path: str | Path, sessions: pd.DataFrame, trials: pd.DataFrame) -> None:
    """One block for each row of `sessions`, in order.

    `sessions` has `animal`, `started`, and optionally `box` and `program`. `trials` has `choice`,
    `reward`, `correct_side` and any of the three latencies; a step with no latency takes one
    second. They are joined by `session_id`, `record` or `session`, the first that both have.
    """
    key = next(
        (k for k in ("session_id", "record", "session") if k in sessions and k in trials), None
    )
    if key is None or trials["correct_side"].isna().any():
        raise InputError(
            "A K-Limbic file needs `correct_side` on every trial, and `session_id` in both tables."
        )
    rows_of = trials.groupby(key, sort=False).indices
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for number, session in enumerate(sessions.to_dict("records"), 1):
            writer.writerows(_block(number, session, trials.iloc[rows_of.get(session[key], [])]))


def _block(
    number: int, session: dict[Any, Any], trials: pd.DataFrame
) -> Iterator[Sequence[object]]:
    columns = _attempts(trials)
    started = pd.Timestamp(session["started"])
    yield from (["STARTDATA"], ["KLIMBIC OUTPUT FILE"], ["MS EXCEL FORMAT"])
    yield "Date", f"{started.day:02}-{_MONTHS.split()[started.month - 1]}-{started.year}"
    yield "Time", f"{started:%H:%M}"
    yield "Box Index", session.get("box", (number - 1) % 8 + 1)
    yield ()
    yield "Protocol Title", session.get("program", PROGRAM)
    yield "Subject Id", session["animal"]
    yield "Duration", int(np.max([columns[6], columns[9]], initial=0))
    yield "Pellet Count", int(trials["reward"].sum())
    yield from (["AC Comment", "", ""], [], ["Trials"], [])
    for header in zip(*_COLUMNS, strict=True):
        yield *header, ""
    yield from zip(*(column.tolist() for column in columns), [""] * len(trials), strict=True)
    yield -1, 150, *[0] * (len(_COLUMNS) - 2)
    yield ["ENDDATA"]


def _attempts(trials: pd.DataFrame) -> list[np.ndarray]:
    """The columns of `_COLUMNS`, with times in ticks from the session's start."""

    def ticks(column: str) -> np.ndarray:
        seconds = np.asarray(trials.get(column, np.full(len(trials), np.nan)), float)
        return np.maximum(np.rint(np.nan_to_num(seconds, nan=_UNTIMED_S) / TICK_S), 1).astype(int)

    def windows(column: str) -> np.ndarray:
        side = trials[column].to_numpy(dtype=object, na_value="")
        return np.select([side == "left", side == "right"], ["W(1)", "W(2)"], "0")

    touched, target = windows("choice"), windows("correct_side")
    omitted, paid = touched == "0", trials["reward"].to_numpy(dtype=int) == 1
    wait = ticks("initiation_time")
    response = np.where(omitted, round(_RESPONSE_LIMIT_S / TICK_S), ticks("response_time"))
    collection = ticks("collection_time") * paid
    length = wait + response + collection + round(_INTERVAL_S / TICK_S)
    start = np.cumsum(length) - length
    shown, answered = start + wait, start + wait + response
    outcome = np.where(omitted, 2, touched != target)
    reference = np.arange(len(trials))
    stages = [
        start,
        shown,
        shown,
        answered,
        touched,
        answered * paid,
        (answered + collection) * paid,
    ]
    return [reference, outcome, target, *stages]
