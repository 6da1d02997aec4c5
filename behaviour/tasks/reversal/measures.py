"""The conventional measures of reversal learning, for many sessions at once.

docs/measures.md defines each one.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.tasks.reversal.options import option_at

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

LATENCIES = ("response_time", "initiation_time", "collection_time")
MEASURES = {
    "trials": "Trials, omitted ones included",
    "choices": "Trials on which a side was chosen",
    "omissions": "Trials on which no side was chosen",
    "proportion_omitted": "Omissions / trials",
    "rewards": "Rewarded trials",
    "proportion_left": "Left choices / choices",
    "proportion_correct": "Choices of the better side / choices, without correction trials",
    "correction_trials": "Repeats of a trial after an error",
    "reversals": "Blocks completed",
    "trials_to_criterion": "Choices in a completed block",
    "errors_to_criterion": "Incorrect choices in a completed block",
    "perseverative_errors": "Incorrect choices in a row straight after a reversal",
    "win_stay": "Share of rewarded choices that the next choice repeats",
    "lose_shift": "Share of unrewarded choices that the next choice abandons",
    "win_stay_correct": "Win-stay after a correct choice",
    "win_stay_incorrect": "Win-stay after an incorrect choice (a misleading reward)",
    "lose_shift_correct": "Lose-shift after a correct choice (a misleading loss)",
    "lose_shift_incorrect": "Lose-shift after an incorrect choice",
    "response_time": "Median time to choose (s)",
    "response_time_correct": "Median time to make a correct choice (s)",
    "response_time_incorrect": "Median time to make an incorrect choice (s)",
    "initiation_time": "Median time to start a trial (s)",
    "collection_time": "Median time to collect a reward (s)",
}


@dataclass(frozen=True)
class _Groups:
    """Runs of consecutive trials: sessions, or blocks."""

    index: NDArray[np.int64]
    first: NDArray[np.int64]

    @classmethod
    def starting_at(cls, starts: Mask) -> "_Groups":
        return cls(np.cumsum(starts) - 1, np.flatnonzero(starts))

    def count(self, rows: Mask) -> Floats:
        return np.bincount(self.index[rows], minlength=len(self.first)).astype(float)

    def share(self, rows: Mask, among: Mask) -> Floats:
        return _ratio(self.count(rows & among), self.count(among))

    def median(self, values: Floats) -> Floats:
        return pd.Series(values).groupby(self.index).median().to_numpy()


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def _numbers(trials: pd.DataFrame, column: str) -> Floats:
    if column not in trials:
        return np.full(len(trials), np.nan)
    return trials[column].to_numpy(dtype=float, na_value=np.nan)


def _session_starts(trials: pd.DataFrame) -> Mask:
    if "session_id" not in trials:
        return np.arange(len(trials)) == 0
    return np.diff(pd.factorize(trials["session_id"])[0], prepend=-1) != 0


def _completes_block(trials: pd.DataFrame, starts: Mask) -> Mask:
    """True on the trial that completes each block, even if the session stops right there."""
    block = _numbers(trials, "block")
    followed = (np.diff(block, append=np.nan) > 0) & ~np.roll(starts, -1)
    marked = _numbers(trials, "reversal")
    return np.where(np.isnan(marked), followed, marked == 1)


def up_to_reversal(trials: pd.DataFrame, n: int) -> pd.DataFrame:
    """Each session's trials up to the one that earns its nth reversal.

    Sessions with fewer reversals, or with unknown blocks, are kept whole. The `reversal` column
    records that the last block was completed, which the remaining trials alone would not show.
    """
    if n < 1:
        raise InputError(f"Sessions cannot be cut at reversal {n}: the first reversal is 1.")
    block = _numbers(trials, "block")
    completes = _completes_block(trials, _session_starts(trials)).astype(np.int8)
    unknown = np.isnan(_numbers(trials, "reversal") if "reversal" in trials else block)
    marked = trials.assign(reversal=pd.arrays.IntegerArray(completes, unknown & (completes == 0)))
    return marked[~(block > n)].reset_index(drop=True)


def session_measures(trials: pd.DataFrame) -> pd.DataFrame:
    """The whole-session measures as a wide table, indexed by `session_id`."""
    sessions, _, whole, _ = _compute(trials)
    return pd.DataFrame(
        whole, index=pd.Index(trials["session_id"].array.take(sessions.first), name="session_id")
    )


def measures(trials: pd.DataFrame, settings: object = None) -> pd.DataFrame:
    """A row per session, block and measure; `block` is missing for the whole session.

    A measure that is undefined (win-stay with no wins) has no row.
    """
    sessions, blocks, whole, by_block = _compute(trials)
    number = _numbers(trials, "block")[blocks.first]
    rows, block, measure, value = [], [], [], []
    names = list(MEASURES)
    for first, numbers, values in (
        (sessions.first, np.zeros(len(sessions.first)), whole),
        (blocks.first, number, by_block),
    ):
        table = np.column_stack(list(values.values()))
        group, column = np.nonzero(~np.isnan(table) & ~np.isnan(numbers)[:, None])
        rows.append(first[group])
        block.append(numbers[group].astype(np.int16))
        measure.append(np.array([names.index(name) for name in values])[column])
        value.append(table[group, column])
    row = np.concatenate(rows)
    order = np.argsort(sessions.index[row], kind="stable")
    block_number = np.concatenate(block)[order]
    return pd.DataFrame(
        {
            "session_id": trials["session_id"].array.take(row[order]),
            "block": pd.arrays.IntegerArray(block_number, block_number == 0),
            "measure": pd.array(names, dtype="str").take(np.concatenate(measure)[order]),
            "value": np.concatenate(value)[order],
        }
    )


def _compute(trials: pd.DataFrame) -> tuple[_Groups, _Groups, dict[str, Floats], dict[str, Floats]]:
    starts = _session_starts(trials)
    block = _numbers(trials, "block")
    sessions = _Groups.starting_at(starts)
    blocks = _Groups.starting_at(starts | (np.diff(np.nan_to_num(block), prepend=0) != 0))
    whole, by_block = _rates(trials, sessions, [sessions, blocks])
    criteria = _criteria(trials, blocks, _completes_block(trials, starts))
    owner = sessions.index[blocks.first]

    def per_session(values: Floats) -> Floats:
        return np.bincount(owner, np.nan_to_num(values), minlength=len(sessions.first)).astype(
            float
        )

    completed = per_session(~np.isnan(criteria["trials_to_criterion"]) * 1.0)
    whole["reversals"] = np.where(np.isnan(block[sessions.first]), np.nan, completed)
    for name, values in criteria.items():
        whole[name] = _ratio(per_session(values), per_session(~np.isnan(values) * 1.0))
    return sessions, blocks, {n: whole[n] for n in MEASURES if n in whole}, by_block | criteria


def _rates(
    trials: pd.DataFrame, sessions: _Groups, groupings: list[_Groups]
) -> list[dict[str, Floats]]:
    """Counts, shares and latencies, for each way of grouping the trials."""
    chose = trials["choice"].notna().to_numpy()
    left = (trials["choice"] == "left").to_numpy(dtype=bool, na_value=False)
    reward, correct = _numbers(trials, "reward"), _numbers(trials, "correct")
    correction = _numbers(trials, "correction")
    every = np.ones(len(trials), bool)

    # Each choice is set against the one before it, passing over omissions.
    rows = np.flatnonzero(chose)
    before = np.zeros(len(trials), np.int64)
    before[rows[1:]] = rows[:-1]
    follows = np.zeros(len(trials), bool)
    follows[rows[1:]] = np.diff(sessions.index[rows]) == 0
    option = option_at(trials, "choice")
    stay = option == option[before]
    won, lost = follows & (reward[before] == 1), follows & (reward[before] == 0)

    shares = {
        "proportion_omitted": (~chose, every),
        "proportion_left": (left, chose),
        "proportion_correct": (correct == 1, chose & ~np.isnan(correct) & (correction != 1)),
        "win_stay": (stay, won),
        "lose_shift": (~stay, lost),
    }
    times = {name: _numbers(trials, name) for name in LATENCIES if name in trials}
    for suffix, code in (("correct", 1), ("incorrect", 0)):
        shares[f"win_stay_{suffix}"] = (stay, won & (correct[before] == code))
        shares[f"lose_shift_{suffix}"] = (~stay, lost & (correct[before] == code))
        response_time = _numbers(trials, "response_time")
        times[f"response_time_{suffix}"] = np.where(correct == code, response_time, np.nan)

    def rates(groups: _Groups) -> dict[str, Floats]:
        counts = {"trials": every, "choices": chose, "omissions": ~chose}
        result = {name: groups.count(rows) for name, rows in counts.items()}
        for name, values in (("rewards", reward), ("correction_trials", correction)):
            known = groups.count(chose & np.isnan(values)) == 0
            if name == "rewards" or not np.isnan(values).all():
                result[name] = np.where(known, groups.count(values == 1), np.nan)
        result |= {name: groups.share(*masks) for name, masks in shares.items()}
        return result | {name: groups.median(values) for name, values in times.items()}

    return [rates(groups) for groups in groupings]


def _criteria(trials: pd.DataFrame, blocks: _Groups, completes: Mask) -> dict[str, Floats]:
    """For each block: what it took to complete, and the errors with which it began."""
    correct, chose = _numbers(trials, "correct"), trials["choice"].notna().to_numpy()
    counted = chose & (_numbers(trials, "correction") != 1)
    completed = blocks.count(completes) > 0
    scored = blocks.count(chose & ~np.isnan(correct)) > 0
    hits = np.cumsum(correct == 1)
    none_yet = hits == (hits - (correct == 1))[blocks.first][blocks.index]
    after_reversal = _numbers(trials, "block")[blocks.first] > 1
    return {
        "trials_to_criterion": np.where(completed, blocks.count(counted), np.nan),
        "errors_to_criterion": np.where(
            completed & scored, blocks.count(counted & (correct == 0)), np.nan
        ),
        "perseverative_errors": np.where(
            after_reversal & scored, blocks.count(none_yet & (correct == 0)), np.nan
        ),
    }
