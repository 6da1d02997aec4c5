"""From a protocol and its rows to trials. What the file leaves implied is derived."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from behaviour.protocols.schema import Protocol, Trials
from behaviour.readers.cells import Cells, Floats, first_rows
from behaviour.readers.coding import UNKNOWN, Cases, decode_cases, decode_latency
from behaviour.readers.grid import Indices, Mask
from behaviour.tasks.reversal.rule import ReversalRule

_SIDES = pa.array(["right", "left", None], pa.large_string())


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
    extras: dict[str, Floats | Cases]

    def frame(self) -> pd.DataFrame:
        """The trials table, with `record` in place of `session_id`."""
        rows = np.arange(len(self.record))
        columns = {
            "record": self.record,
            "trial": rows - _session_start(self.record) + 1,
            "choice": _labels(self.choice),
            "reward": _nullable(self.reward),
            "correct": _nullable(self.correct),
            "correct_side": _labels(self.correct_side),
            "block": pd.arrays.IntegerArray(self.block.astype(np.int16), self.block == 0),
            "response_time": self.response_time,
        }
        extras = {k: _nullable(v) if v.dtype == np.int8 else v for k, v in self.extras.items()}
        return pd.DataFrame(columns | extras)


def no_trials() -> pd.DataFrame:
    whole, cases = np.zeros(0, np.int64), np.zeros(0, np.int8)
    return Decoded(
        whole, cases, cases, cases, cases, whole, np.zeros(0), {"reversal": cases}
    ).frame()


def _labels(sides: Cases) -> pd.api.extensions.ExtensionArray:
    return pd.array(_SIDES.take(sides % 3), dtype="str")


def _nullable(cases: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.arrays.IntegerArray(cases, cases == UNKNOWN)


def _session_start(record: Indices) -> Indices:
    return np.maximum.accumulate(np.where(first_rows(record), np.arange(len(record)), 0))


def _count_before(events: Mask, record: Indices) -> Indices:
    """How many `events` came earlier in the same session."""
    before: Indices = np.cumsum(events) - events
    return before - before[_session_start(record)]


def _agree(one: Cases, other: Cases) -> Cases:
    """Any two of choice, correct side and correctness give the third in this way."""
    return np.where((one == UNKNOWN) | (other == UNKNOWN), UNKNOWN, one == other).astype(np.int8)


def _either(given: Cases, derived: Cases) -> Cases:
    return np.where(given == UNKNOWN, derived, given)


def decode_trials(cells: Cells, protocol: Protocol) -> Decoded:
    """Sessions that cannot be decoded are noted in `cells.problems`."""
    keys, rule = protocol.trials, protocol.reversal
    cells = _trial_rows(cells, keys, stream=protocol.events is not None)
    choice, correct, chose = _responses(cells, keys)
    correction = decode_cases(cells, keys.correction, "correction") == 1
    counted = chose & ~correction
    block = _given_blocks(cells, keys)
    side = decode_cases(cells, keys.correct_side, "correct_side")
    if keys.first_side and not keys.correct_side:
        side = _sides_from_first(cells, protocol, block, choice, correct, counted)
    side = _fill_omissions(_either(side, _agree(choice, correct)), chose, cells.record)
    choice = np.where(chose, _either(choice, _agree(side, correct)), np.int8(UNKNOWN))
    cells.fail(
        chose & (choice == UNKNOWN),
        lambda _: "the correct side is missing, so the side chosen is unknown. Fill in the cell.",
    )
    cells.fail(
        (correct != UNKNOWN) & (correct != _agree(choice, side)),
        lambda _: "`correct` contradicts `choice` and `correct_side`. Check their codes.",
    )
    correct = _agree(choice, side)
    swapped = (np.diff(side, prepend=0) != 0) & ~first_rows(cells.record)
    sided = ~np.isin(cells.record, cells.record[side == UNKNOWN])
    # A lab's `block` column may count something else, so the sides decide where they are known.
    block = np.where(sided, _count_before(swapped, cells.record) + swapped + 1, block)
    cells.fail(block > np.iinfo(np.int16).max, lambda _: "too many blocks. Check `correct_side`.")

    extras: dict[str, Floats | Cases] = {
        key: decode_latency(cells, latency, key)
        for key in ("initiation_time", "collection_time")
        if (latency := getattr(keys, key))
    }
    if keys.correction:
        extras["correction"] = correction.astype(np.int8)
    met = np.roll((np.diff(block, prepend=0) > 0) & ~first_rows(cells.record), -1)
    if rule:
        met = _meets_rule(rule, cells.record, correct == 1, counted)
        _check_rule(cells, rule, met, block, counted & sided)
    expected = (sided if rule else block > 0) & (not protocol.reversals_between_sessions)
    extras["reversal"] = np.where(expected, met, UNKNOWN).astype(np.int8)
    response_time = np.where(
        chose, decode_latency(cells, keys.response_time, "response_time"), np.nan
    )
    reward = _rewards(cells, keys, chose)
    return Decoded(cells.record, choice, reward, correct, side, block, response_time, extras)


def _trial_rows(cells: Cells, keys: Trials, *, stream: bool) -> Cells:
    """Drop the rows that are not trials, and put the rest in order."""
    if keys.skip:
        cells = cells.keep(decode_cases(cells, keys.skip, "skip") != 1)
    if stream:  # the session's end can interrupt a trial, which then has no outcome of any kind
        ended = decode_cases(cells, keys.choice or keys.correct, "choice") != UNKNOWN
        ended |= decode_cases(cells, keys.omitted, "omitted") == 1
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


def _responses(cells: Cells, keys: Trials) -> tuple[Cases, Cases, Mask]:
    """Choice and correctness as far as the file gives them, and where a choice was made."""
    omitted = decode_cases(cells, keys.omitted, "omitted") == 1
    choice = decode_cases(cells, keys.choice, "choice", ~omitted)
    correct = decode_cases(cells, keys.correct, "correct", ~omitted)
    source, given = (keys.choice, choice) if keys.choice else (keys.correct, correct)
    chose = (given != UNKNOWN) & ~omitted
    if source and source.column is None:  # an empty cell is an omission; silence is not
        cells.fail(
            ~chose & ~omitted,
            lambda _: (
                "this trial has no choice and is not marked as an omission. Check the names in "
                "the protocol's [trials], and describe omissions with `omitted`."
            ),
        )
    choice[~chose] = correct[~chose] = UNKNOWN
    return choice, correct, chose


def _rewards(cells: Cells, keys: Trials, chose: Mask) -> Cases:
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


def _given_blocks(cells: Cells, keys: Trials) -> Indices:
    if keys.block is None:
        return np.zeros(len(cells.record), np.int64)
    column = cells.column(keys.block)
    rows = np.arange(len(cells.record))
    first = first_rows(cells.record)
    value = column.index[np.maximum.accumulate(np.where(first | ~column.missing, rows, 0))]
    changed = (np.diff(value, prepend=0) != 0) & ~first
    known = ~column.missing[_session_start(cells.record)]
    return np.where(known, _count_before(changed, cells.record) + changed + 1, 0)


def _sides_from_first(
    cells: Cells, protocol: Protocol, block: Indices, choice: Cases, correct: Cases, counted: Mask
) -> Cases:
    """Replay the task: the better side starts as `first_side` and swaps at every reversal."""
    keys, record = protocol.trials, cells.record
    if isinstance(keys.first_side, str):
        first = np.full(len(record), keys.first_side == "left", np.int8)
    else:
        first = decode_cases(cells, keys.first_side, "first_side")[_session_start(record)]
    swaps = block - 1
    if keys.block is None and protocol.reversal:
        hits = correct == 1 if keys.correct else choice == first
        met = _meets_rule(protocol.reversal, record, hits, counted, swap=not keys.correct)
        swaps = _count_before(met, record)
    return _agree(first, (swaps % 2 == 0).astype(np.int8))


def _fill_omissions(side: Cases, chose: Mask, record: Indices) -> Cases:
    """Only a choice can bring a reversal, so an omitted trial has the next choice's side."""
    gaps = (side == UNKNOWN) & ~chose
    if not gaps.any() or (side == UNKNOWN).all():
        return side
    known = pd.Series(np.where(gaps, np.nan, side))
    filled = known.groupby(record).bfill().groupby(record).ffill()
    return filled.fillna(UNKNOWN).to_numpy(np.int8)


def _meets_rule(
    rule: ReversalRule, record: Indices, hits: Mask, counted: Mask, *, swap: bool = False
) -> Mask:
    met = np.zeros(len(record), bool)
    rows = np.flatnonzero(counted)
    for session in np.split(rows, np.flatnonzero(first_rows(record[rows]))[1:]):
        met[session[rule.reached(hits[session].tolist(), swap=swap)]] = True
    return met


def _check_rule(cells: Cells, rule: ReversalRule, met: Mask, block: Indices, counted: Mask) -> None:
    """The file's sides must swap exactly where the protocol's rule says that they do."""
    due, start = _count_before(met, cells.record), _session_start(cells.record)
    cells.fail(
        counted & (block - 1 != due),
        lambda row: (
            f"by trial {row - start[row] + 1} the file "
            f"shows {block[row] - 1} reversals, but the rule ({rule.correct} correct among the "
            f"last {rule.window}) gives {due[row]}. Correct or remove the protocol's [reversal]."
        ),
    )
