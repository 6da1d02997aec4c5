"""Trials as arrays, and the parts of decoding them that every task shares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from behaviour.protocols.schema import Trials
from behaviour.readers.cells import Cells, Floats, first_rows
from behaviour.readers.coding import (
    UNKNOWN,
    Cases,
    Texts,
    decode_cases,
    decode_labels,
    decode_latency,
)
from behaviour.readers.grid import Indices, Mask


@dataclass
class Decoded:
    """Trials as arrays. `block` is 0 where unknown, and `extras` holds the optional columns."""

    record: Indices
    choice: Cases
    reward: Cases
    correct: Cases
    correct_side: Cases
    block: Indices
    response_time: Floats
    extras: dict[str, Floats | Cases | Texts]
    choices: tuple[str, str] = ("left", "right")  # the labels of 1 and 0

    def frame(self) -> pd.DataFrame:
        """The trials table, with `record` in place of `session_id`."""
        rows = np.arange(len(self.record))
        columns = {
            "record": self.record,
            "trial": rows - session_start(self.record) + 1,
            "choice": _labels(self.choice, self.choices),
            "reward": _nullable(self.reward),
            "correct": _nullable(self.correct),
            "correct_side": _labels(self.correct_side, self.choices),
            "block": pd.arrays.IntegerArray(self.block.astype(np.int16), self.block == 0),
            "response_time": self.response_time,
        }
        extras = {name: _typed(values) for name, values in self.extras.items()}
        return pd.DataFrame(columns | extras)


def no_trials() -> pd.DataFrame:
    whole, cases = np.zeros(0, np.int64), np.zeros(0, np.int8)
    return Decoded(
        whole, cases, cases, cases, cases, whole, np.zeros(0), {"reversal": cases}
    ).frame()


def _labels(cases: Cases, labels: tuple[str, str]) -> pd.api.extensions.ExtensionArray:
    return pd.array(pa.array([*labels[::-1], None], pa.large_string()).take(cases % 3), dtype="str")


def _typed(values: np.ndarray) -> np.ndarray | pd.api.extensions.ExtensionArray:
    if values.dtype == object:
        return pd.Series(values, dtype="str").mask(values == "").array
    return _nullable(values) if values.dtype == np.int8 else values


def _nullable(cases: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.arrays.IntegerArray(cases, cases == UNKNOWN)


def session_start(record: Indices) -> Indices:
    return np.maximum.accumulate(np.where(first_rows(record), np.arange(len(record)), 0))


def count_before(events: Mask, record: Indices) -> Indices:
    """How many `events` came earlier in the same session."""
    before: Indices = np.cumsum(events) - events
    return before - before[session_start(record)]


def agree(one: Cases, other: Cases) -> Cases:
    """Any two of choice, correct side and correctness give the third in this way."""
    return np.where((one == UNKNOWN) | (other == UNKNOWN), UNKNOWN, one == other).astype(np.int8)


def either(given: Cases, derived: Cases) -> Cases:
    return np.where(given == UNKNOWN, derived, given)


def trial_rows(cells: Cells, keys: Trials, *, stream: bool) -> Cells:
    """Drop the rows that are not trials, and put the rest in order."""
    if keys.skip:
        cells = cells.keep(decode_cases(cells, keys.skip, "skip") != 1)
    if stream:  # the session's end can interrupt a trial, which then has no outcome of any kind
        ended = decode_cases(cells, keys.choice or keys.correct, "choice") != UNKNOWN
        ended |= decode_cases(cells, keys.omitted, "omitted") == 1
        ended |= (
            decode_labels(cells, keys.own.text.get("choice", keys.chosen_stimulus), "choice") != ""
        )
        cells = cells.keep(ended | ~np.roll(first_rows(cells.record), -1))
    if keys.trial is None:
        return cells
    number = cells.numbers(keys.trial)
    cells.fail(np.isnan(number), lambda _: f"{keys.trial!r} is empty. Give the trial its number.")
    order = np.lexsort((number, cells.record))
    cells, number = cells.keep(order), number[order]
    repeated = (np.diff(number, prepend=np.nan) == 0) & ~first_rows(cells.record)
    cells.fail(
        repeated & (decode_cases(cells, keys.correction, "correction") != 1),
        lambda row: (
            f"trial {number[row]:g} is also on line {cells.line[row - 1]}. If these are two "
            "sessions, tell them apart with a `session` or `date` column, or with `keys` in the "
            "protocol's [session]."
        ),
    )
    return cells


def decode_rewards(cells: Cells, keys: Trials, chose: Mask) -> Cases:
    reward = decode_cases(cells, keys.reward, "reward", chose)
    if keys.reward:
        cells.fail(
            chose & (reward == UNKNOWN),
            lambda _: "a choice was made but its reward is missing. Fill in the cell.",
        )
        cells.fail(
            ~chose & (reward == 1),
            lambda _: (
                "a reward is recorded with no choice. Fill in the choice, or check the codes."
            ),
        )
    reward[~chose] = 0
    return reward


def given_blocks(cells: Cells, keys: Trials) -> Indices:
    if keys.block is None:
        return np.zeros(len(cells.record), np.int64)
    column = cells.column(keys.block)
    rows = np.arange(len(cells.record))
    first = first_rows(cells.record)
    value = column.index[np.maximum.accumulate(np.where(first | ~column.missing, rows, 0))]
    changed = (np.diff(value, prepend=0) != 0) & ~first
    known = ~column.missing[session_start(cells.record)]
    return np.where(known, count_before(changed, cells.record) + changed + 1, 0)


def response_times(cells: Cells, keys: Trials, chose: Mask) -> Floats:
    """In seconds. An omission has none, whatever the box timed."""
    return np.where(chose, decode_latency(cells, keys.response_time, "response_time"), np.nan)


def common_extras(cells: Cells, keys: Trials) -> dict[str, Floats | Cases | Texts]:
    """The optional columns that the protocol gives and that any task can have."""
    extras: dict[str, Floats | Cases | Texts] = {
        key: decode_latency(cells, latency, key)
        for key in ("initiation_time", "collection_time")
        if (latency := getattr(keys, key))
    }
    if keys.correction:
        extras["correction"] = (decode_cases(cells, keys.correction, "correction") == 1).astype(
            np.int8
        )
    if keys.included:
        extras["included"] = (decode_cases(cells, keys.included, "included") != 0).astype(np.int8)
    return extras


def refuse_silence(cells: Cells, silent: Mask) -> None:
    """An empty cell is an omission, but a trial on which no event happened must be called one."""
    cells.fail(
        silent,
        lambda _: (
            "this trial has no choice and is not marked as an omission. Check the names in "
            "the protocol's [trials], and describe omissions with `omitted`."
        ),
    )
