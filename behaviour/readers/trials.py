"""Trials as arrays, and the parts of decoding and checking them that every task shares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from behaviour.protocols.schema import Protocol, TrialKeys
from behaviour.readers.coding import (
    UNKNOWN,
    Cases,
    Texts,
    decode_cases,
    decode_labels,
    decode_latency,
    is_yes,
)
from behaviour.readers.rows import (
    RawRows,
    TextColumn,
    count_before,
    first_rows,
    last_rows,
    session_count,
    session_start,
)
from behaviour.readers.sheet import Floats, Indices, Mask
from behaviour.tasks.registry import get_task

# With more blank rewards than this, a blank may be how the file says "not rewarded".
MAX_BLANK_REWARD_SHARE = 0.2

OptionalColumns = dict[str, Floats | Cases | Texts]


@dataclass
class DecodedTrials:
    """Trials as arrays. `block` is 0 where unknown, and `extras` holds the optional columns."""

    record: Indices
    choice: Cases
    reward: Cases
    correct: Cases
    correct_side: Cases
    block: Indices
    response_time: Floats
    extras: OptionalColumns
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
        extras = {name: _typed(name, values) for name, values in self.extras.items()}
        return pd.DataFrame(columns | extras)


def joined_trials(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables of trials end to end. With none, an empty one that has the usual columns."""
    if frames:
        return pd.concat(frames, ignore_index=True)
    whole, cases = np.zeros(0, np.int64), np.zeros(0, np.int8)
    extras: OptionalColumns = {"reversal": cases}
    return DecodedTrials(whole, cases, cases, cases, cases, whole, np.zeros(0), extras).frame()


def _labels(cases: Cases, labels: tuple[str, str]) -> pd.api.extensions.ExtensionArray:
    return pd.array(pa.array([*labels[::-1], None], pa.large_string()).take(cases % 3), dtype="str")


def _typed(name: str, values: np.ndarray) -> np.ndarray | pd.api.extensions.ExtensionArray:
    if values.dtype == object:
        return pd.Series(values, dtype="str").mask(values == "").array
    if name == "source_trial":
        numbers = np.nan_to_num(values)
        if ((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53)).all():
            return pd.arrays.IntegerArray(numbers.astype(np.int64), np.isnan(values))
    return _nullable(values) if values.dtype == np.int8 else values


def _nullable(cases: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.arrays.IntegerArray(cases, cases == UNKNOWN)


def trial_rows(raw: RawRows, protocol: Protocol) -> RawRows:
    """Drop the rows that are not trials, and put the rest in order."""
    keys = protocol.trials
    if keys.skip:
        raw = raw.keep(~is_yes(raw, keys.skip, "skip"))
    if protocol.events:  # the session's end can interrupt a trial, which then has no outcome
        ended = decode_cases(raw, keys.choice or keys.correct, "choice") != UNKNOWN
        ended |= is_yes(raw, keys.omitted, "omitted")
        named = keys.own.text.get("choice", keys.chosen_stimulus)
        ended |= decode_labels(raw, named, "choice") != ""
        cut_off = ~ended & last_rows(raw.record)
        raw.findings.note_cut_off(raw.record[cut_off])
        raw.findings.cut_off_rows = raw.keep(cut_off)
        raw = raw.keep(~cut_off)
    return _by_number(raw, keys) if keys.trial else raw


def _by_number(raw: RawRows, keys: TrialKeys) -> RawRows:
    """Sort by trial number. Only a correction trial may repeat one, and it comes after it."""
    numbers = np.array([raw.numbers(name) for name in keys.trial])
    for name, number in zip(keys.trial, numbers, strict=True):
        raw.fail(np.isnan(number), f"{name!r} is empty. Give the trial its number.", column="trial")
    correction = is_yes(raw, keys.correction, "correction")
    order = np.lexsort((correction, *numbers[::-1], raw.record))
    raw, numbers = raw.keep(order), numbers[:, order]
    repeated = (np.diff(numbers, prepend=np.nan) == 0).all(axis=0) & ~first_rows(raw.record)
    raw.fail(
        repeated & ~correction[order],
        lambda row: (
            f"trial {numbers[-1, row]:g} is also on line {raw.line[row - 1]}. If these are two "
            "sessions, tell them apart with a `session` or `date` column, or with `keys` in the "
            "protocol's [session]. If the numbers start again in each block of one session, say so "
            f'in a protocol: trial = ["block", "{keys.trial[-1]}"]. If one is a correction trial, '
            "mark it in a column `correction`."
        ),
        column="trial",
    )
    return raw


def decode_rewards(raw: RawRows, keys: TrialKeys, chose: Mask) -> Cases:
    """An omission earns 0. A choice whose cell is empty keeps an unknown reward."""
    reward = decode_cases(raw, keys.reward, "reward", chose)
    if keys.reward:
        _check_blank_rewards(raw, reward, chose)
        raw.fail(
            ~chose & (reward == 1),
            "a reward is recorded with no choice. Fill in the choice, or check the codes.",
            column="reward",
        )
    reward[~chose] = 0
    return reward


def _check_blank_rewards(raw: RawRows, reward: Cases, chose: Mask) -> None:
    blank = chose & (reward == UNKNOWN)
    if not blank.any():
        return
    blanks, choices, unpaid = (
        session_count(rows, raw.record) for rows in (blank, chose, chose & (reward == 0))
    )
    raw.fail(
        blank & (blanks > 1) & ((blanks > MAX_BLANK_REWARD_SHARE * choices) | (unpaid == 0)),
        lambda row: (
            f"a choice was made but its reward is missing, as it is for {blanks[row]} of "
            f"{choices[row]} choices. Fill in the cells. If an empty one means no reward, say so "
            "in a protocol: reward = { column = ..., yes = 1 }."
        ),
        column="reward",
    )
    raw.findings.note(raw.record[blank], "Choices with an empty reward, which counts as unknown")


def given_blocks(raw: RawRows, keys: TrialKeys) -> Indices:
    """The file's blocks, numbered from 1 in each session, or 0. An empty cell continues a block."""
    if keys.block is None:
        return np.zeros(len(raw.record), np.int64)
    column = raw.column(keys.block)
    rows = np.arange(len(raw.record))
    first = first_rows(raw.record)
    value = column.index[np.maximum.accumulate(np.where(first | ~column.missing, rows, 0))]
    known = ~column.missing[session_start(raw.record)]
    return np.where(known, number_runs(value, raw.record), 0)


def number_runs(values: np.ndarray, record: Indices) -> Indices:
    """1 on each session's first row, and one more at each change of `values`."""
    changed = (np.diff(values, prepend=0) != 0) & ~first_rows(record)
    return count_before(changed, record) + changed + 1


def refuse_too_many_blocks(raw: RawRows, block: Indices, key: str) -> None:
    raw.fail(block > np.iinfo(np.int16).max, f"too many blocks. Check `{key}`.", column=key)


def response_times(raw: RawRows, keys: TrialKeys, chose: Mask) -> Floats:
    """In seconds. An omission has none, whatever the box timed."""
    return np.where(chose, decode_latency(raw, keys.response_time, "response_time"), np.nan)


def common_extras(raw: RawRows, keys: TrialKeys) -> OptionalColumns:
    """The optional columns that the protocol gives and that any task can have."""
    extras: OptionalColumns = {}
    for key in ("initiation_time", "collection_time"):
        if latency := getattr(keys, key):
            extras[key] = decode_latency(raw, latency, key)
    for key in ("correction", "forced"):
        if coding := getattr(keys, key):
            extras[key] = is_yes(raw, coding, key).astype(np.int8)
    if keys.included:
        extras["included"] = (decode_cases(raw, keys.included, "included") != 0).astype(np.int8)
    if numbered_by := keys.source_trial or (keys.trial[-1] if keys.trial else raw.trial_column):
        extras["source_trial"] = raw.numbers(numbered_by)
    return extras


def refuse_unmarked_omissions(raw: RawRows, no_event: Mask) -> None:
    """An empty cell is an omission, but a trial on which no event happened must be called one."""
    raw.fail(
        no_event,
        "this trial has no choice and is not marked as an omission. Check the names in the "
        "protocol's [trials], and describe omissions with `omitted`.",
        "protocol_misfit",
        "choice",
    )


def check_totals(raw: RawRows, records: Indices, trials: DecodedTrials, protocol: Protocol) -> None:
    """Fail the sessions in which a total of the protocol's [totals] is not reproduced."""
    counts = _counts(trials, len(raw.headers))
    # What the box may have counted and we cannot: a trial that was cut off, or an unknown reward.
    unseen: dict[str, np.ndarray] = {
        "trials": np.isin(np.arange(len(raw.headers)), list(raw.findings.cut_off)),
    }
    if protocol.trials.reward and get_task(protocol.task).choices_rewarded:
        unseen["rewards"] = counts["unknown rewards"]
    for kind, total in protocol.totals.items():
        written = raw.session_values(total.field, records)
        stated = TextColumn.of([text.rstrip("% ") for text in written]).numbers(",")
        decoded = counts[kind][records]
        expected = decoded * total.each + total.extra
        most = expected + total.each * unseen[kind][records] if kind in unseen else expected
        slack = np.full(len(records), total.tolerance + 1e-9)
        if kind == "percent_correct":  # the file's figure is rounded
            slack += [0.5 * 10.0 ** -len(t.replace(",", ".").partition(".")[2]) for t in written]
        agrees = (stated >= expected - slack) & (stated <= most + slack)
        for at in np.flatnonzero(~agrees & ~np.isnan(decoded)):
            raw.findings.fail(
                records[at],
                "totals_differ",
                f"the file's {total.field!r} is {written[at] or 'empty'}, but the decoded trials "
                f"give {expected[at]:g} ({kind}). The protocol {protocol.name!r} does not fit this "
                "session, or rows are missing: check the protocol's [trials] and [totals].",
            )


def _counts(trials: DecodedTrials, size: int) -> dict[str, Floats]:
    """Machines leave correction trials out of their trial counts, though they do pay for them."""

    def count(rows: np.ndarray) -> Floats:
        return np.bincount(trials.record, rows, minlength=size).astype(float)

    regular = trials.extras.get("correction", np.zeros(len(trials.record))) != 1
    chose = trials.choice != UNKNOWN
    correct, choices = count(regular & (trials.correct == 1)), count(regular & chose)
    return {
        "trials": count(regular),
        "choices": choices,
        "omissions": count(regular & ~chose),
        "correct": correct,
        "incorrect": count(regular & (trials.correct == 0)),
        "percent_correct": 100 * correct / np.where(choices > 0, choices, np.nan),
        "rewards": count(trials.reward == 1),
        "unknown rewards": count(chose & (trials.reward == UNKNOWN)),
        "reversals": count(trials.extras.get("reversal", np.zeros(len(chose))) == 1),
    }
