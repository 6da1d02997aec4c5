"""The conventional measures of reversal learning, for many sessions at once.

docs/measures.md defines each one.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from behaviour.definitions import Definition
from behaviour.errors import InputError
from behaviour.fitting.choices import forced_rows, free_rows, session_numbers
from behaviour.tasks import common
from behaviour.tasks.common import Floats, Mask, numbers, share
from behaviour.tasks.reversal.options import option_at

LATENCIES = ("response_time", "initiation_time", "collection_time")
# The choices around a reversal that `reversal_curve` follows.
OFFSETS = np.arange(-5, 25)

MEASURES = (
    *common.COUNTS,
    common.REWARDS,
    Definition("proportion_left", "Proportion left", "Left choices / choices."),
    Definition(
        "proportion_correct",
        "Proportion correct",
        "Choices of the better side / choices, without correction trials.",
    ),
    Definition("correction_trials", "Correction trials", "Repeats of a trial after an error."),
    common.FORCED_TRIALS,
    Definition("reversals", "Reversals", "Blocks completed."),
    Definition("trials_to_criterion", "Trials to criterion", "Choices in a completed block."),
    Definition(
        "errors_to_criterion", "Errors to criterion", "Incorrect choices in a completed block."
    ),
    Definition(
        "perseverative_errors",
        "Perseverative errors",
        "Incorrect choices in a row straight after a reversal.",
    ),
    Definition("win_stay", "Win-stay", "Share of rewarded choices that the next choice repeats."),
    Definition(
        "lose_shift", "Lose-shift", "Share of unrewarded choices that the next choice abandons."
    ),
    Definition("win_stay_correct", "Win-stay, correct", "Win-stay after a correct choice."),
    Definition(
        "win_stay_incorrect",
        "Win-stay, incorrect",
        "Win-stay after an incorrect choice (a misleading reward).",
    ),
    Definition(
        "lose_shift_correct",
        "Lose-shift, correct",
        "Lose-shift after a correct choice (a misleading loss).",
    ),
    Definition(
        "lose_shift_incorrect", "Lose-shift, incorrect", "Lose-shift after an incorrect choice."
    ),
    common.RESPONSE_TIME,
    *common.TIMES_BY_ACCURACY,
    Definition("initiation_time", "Initiation time", "Median time to start a trial.", "s"),
    Definition("collection_time", "Collection time", "Median time to collect a reward.", "s"),
)
_NAMES = [each.name for each in MEASURES]


@dataclass(frozen=True)
class _Groups:
    """Runs of consecutive trials: sessions, or blocks."""

    index: NDArray[np.int64]
    first: NDArray[np.int64]
    number: Floats  # the block in which each begins

    @classmethod
    def starting_at(cls, starts: Mask, block: Floats) -> "_Groups":
        return cls(np.cumsum(starts) - 1, np.flatnonzero(starts), block[starts])

    def count(self, rows: Mask) -> Floats:
        return np.bincount(self.index[rows], minlength=len(self.first)).astype(float)

    def share(self, rows: Mask, among: Mask) -> Floats:
        return share(self.count(rows & among), self.count(among))

    def median(self, values: Floats) -> Floats:
        return pd.Series(values).groupby(self.index).median().to_numpy()


def _session_starts(trials: pd.DataFrame) -> Mask:
    return np.diff(session_numbers(trials), prepend=-1) != 0


def _blocks(trials: pd.DataFrame, starts: Mask) -> Floats:
    """Each trial's block. A trial that names none stays in the block around it."""
    block = numbers(trials, "block")
    if (unknown := np.isnan(block)).all() or not unknown.any():
        return block
    session = np.cumsum(starts)
    return pd.Series(block).groupby(session).ffill().groupby(session).bfill().to_numpy()


def _completes_block(trials: pd.DataFrame, starts: Mask) -> Mask:
    """True on the trial that completes each block, even if the session stops right there."""
    block = _blocks(trials, starts)
    followed = (np.diff(block, append=np.nan) > 0) & ~np.roll(starts, -1)
    marked = numbers(trials, "reversal")
    return np.where(np.isnan(marked), followed, marked == 1)


def up_to_reversal(trials: pd.DataFrame, n: int) -> pd.DataFrame:
    """Each session's trials up to the one that earns its nth reversal.

    Sessions with fewer reversals, or with unknown blocks, are kept whole. The `reversal` column
    records that the last block was completed, which the remaining trials alone would not show.
    """
    if n < 1:
        raise InputError(f"Sessions cannot be cut at reversal {n}: the first reversal is 1.")
    starts = _session_starts(trials)
    block = _blocks(trials, starts)
    completes = _completes_block(trials, starts).astype(np.int8)
    unknown = np.isnan(numbers(trials, "reversal") if "reversal" in trials else block)
    marked = trials.assign(reversal=pd.arrays.IntegerArray(completes, unknown & (completes == 0)))
    return marked[~(block > n)].reset_index(drop=True)


def session_measures(trials: pd.DataFrame) -> pd.DataFrame:
    """The whole-session measures as a wide table, indexed by `session_id`."""
    sessions, _, whole, _ = _compute(trials)
    return pd.DataFrame(
        whole, index=pd.Index(trials["session_id"].array.take(sessions.first), name="session_id")
    )


def measures(trials: pd.DataFrame, settings: object = None) -> pd.DataFrame:
    """The conventional measures of each session and of each of its blocks.

    Parameters
    ----------
    trials
        A row per trial, with `session_id`, `choice` and `reward`, and if they are known `correct`,
        `block`, `forced` and the times in seconds. Each session's rows are together and in order.
    settings
        Not used: this task's measures have no settings.

    Returns
    -------
    `session_id`, `block` (missing for the whole session), `measure` and `value`. A measure that is
    undefined, such as win-stay with no wins, has no row.

    Examples
    --------
    >>> trials = pd.DataFrame({"session_id": "a", "choice": "left", "reward": [1, 1]})
    >>> measures(trials).query("measure == 'win_stay'")["value"].item()
    1.0
    """
    sessions, blocks, whole, by_block = _compute(trials)
    number = blocks.number
    rows, block, measure, value = [], [], [], []
    for first, labels, values in (
        (sessions.first, np.zeros(len(sessions.first)), whole),
        (blocks.first, number, by_block),
    ):
        table = np.column_stack(list(values.values()))
        group, column = np.nonzero(~np.isnan(table) & ~np.isnan(labels)[:, None])
        rows.append(first[group])
        block.append(labels[group].astype(np.int16))
        measure.append(np.array([_NAMES.index(name) for name in values])[column])
        value.append(table[group, column])
    row = np.concatenate(rows)
    order = np.argsort(sessions.index[row], kind="stable")
    block_number = np.concatenate(block)[order]
    return pd.DataFrame(
        {
            "session_id": trials["session_id"].array.take(row[order]),
            "block": pd.arrays.IntegerArray(block_number, block_number == 0),
            "measure": pd.array(_NAMES, dtype="str").take(np.concatenate(measure)[order]),
            "value": np.concatenate(value)[order],
        }
    )


def _compute(trials: pd.DataFrame) -> tuple[_Groups, _Groups, dict[str, Floats], dict[str, Floats]]:
    starts = _session_starts(trials)
    block = _blocks(trials, starts)
    sessions = _Groups.starting_at(starts, block)
    blocks = _Groups.starting_at(starts | (np.diff(np.nan_to_num(block), prepend=0) != 0), block)
    whole, by_block = _rates(trials, sessions, [sessions, blocks])
    criteria = _criteria(trials, blocks, _completes_block(trials, starts))
    owner = sessions.index[blocks.first]

    def per_session(values: Floats) -> Floats:
        return np.bincount(owner, np.nan_to_num(values), minlength=len(sessions.first)).astype(
            float
        )

    completed = per_session(~np.isnan(criteria["trials_to_criterion"]) * 1.0)
    whole["reversals"] = np.where(np.isnan(sessions.number), np.nan, completed)
    for name, values in criteria.items():
        whole[name] = share(per_session(values), per_session(~np.isnan(values) * 1.0))
    return sessions, blocks, {n: whole[n] for n in _NAMES if n in whole}, by_block | criteria


def _rates(
    trials: pd.DataFrame, sessions: _Groups, groupings: list[_Groups]
) -> list[dict[str, Floats]]:
    """Counts, shares and latencies, for each way of grouping the trials."""
    answered, forced = trials["choice"].notna().to_numpy(), forced_rows(trials)
    chose = answered & ~forced
    left = (trials["choice"] == "left").to_numpy(dtype=bool, na_value=False)
    reward, correct = numbers(trials, "reward"), numbers(trials, "correct")
    correction = numbers(trials, "correction")
    every = np.ones(len(trials), bool)

    # Each choice is set against the one before it, passing over omissions. A forced trial parts
    # two choices, since its outcome also bears on the second.
    rows = np.flatnonzero(answered)
    before = np.zeros(len(trials), np.int64)
    before[rows[1:]] = rows[:-1]
    follows = np.zeros(len(trials), bool)
    follows[rows[1:]] = np.diff(sessions.index[rows]) == 0
    follows &= chose & chose[before]
    option = option_at(trials, "choice")
    stay = option == option[before]
    won, lost = follows & (reward[before] == 1), follows & (reward[before] == 0)

    shares = {
        "proportion_omitted": (~answered, every),
        "proportion_left": (left, chose),
        "proportion_correct": (correct == 1, chose & ~np.isnan(correct) & (correction != 1)),
        "win_stay": (stay, won),
        "lose_shift": (~stay, lost),
    }
    times = {name: numbers(trials, name) for name in LATENCIES if name in trials}
    response_time = np.where(forced, np.nan, numbers(trials, "response_time"))
    if "response_time" in times:
        times["response_time"] = response_time
    for suffix, code in (("correct", 1), ("incorrect", 0)):
        shares[f"win_stay_{suffix}"] = (stay, won & (correct[before] == code))
        shares[f"lose_shift_{suffix}"] = (~stay, lost & (correct[before] == code))
        times[f"response_time_{suffix}"] = np.where(correct == code, response_time, np.nan)

    def rates(groups: _Groups) -> dict[str, Floats]:
        counts = {"trials": every, "choices": chose, "omissions": ~answered}
        result = {name: groups.count(rows) for name, rows in counts.items()}
        if "forced" in trials:
            is_marked = groups.count(trials["forced"].notna().to_numpy()) > 0
            result["forced_trials"] = np.where(is_marked, groups.count(forced), np.nan)
        for name, values in (("rewards", reward), ("correction_trials", correction)):
            blank = groups.count(answered & np.isnan(values))
            known = (blank == 0) | (blank < groups.count(answered))
            if name == "rewards" or not np.isnan(values).all():
                result[name] = np.where(known, groups.count(values == 1), np.nan)
        result |= {name: groups.share(*masks) for name, masks in shares.items()}
        return result | {name: groups.median(values) for name, values in times.items()}

    return [rates(groups) for groups in groupings]


def _criteria(trials: pd.DataFrame, blocks: _Groups, completes: Mask) -> dict[str, Floats]:
    """For each block: what it took to complete, and the errors with which it began."""
    chose = free_rows(trials)
    correct = np.where(chose, numbers(trials, "correct"), np.nan)
    counted = chose & (numbers(trials, "correction") != 1)
    completed = blocks.count(completes) > 0
    scored = blocks.count(chose & ~np.isnan(correct)) > 0
    hits = np.cumsum(correct == 1)
    none_yet = hits == (hits - (correct == 1))[blocks.first][blocks.index]
    after_reversal = blocks.number > 1
    return {
        "trials_to_criterion": np.where(completed, blocks.count(counted), np.nan),
        "errors_to_criterion": np.where(
            completed & scored, blocks.count(counted & (correct == 0)), np.nan
        ),
        "perseverative_errors": np.where(
            after_reversal & scored, blocks.count(none_yet & (correct == 0)), np.nan
        ),
    }


def reversal_curve(trials: pd.DataFrame, runs: ArrayLike) -> pd.DataFrame:
    """The share (`value`) of `n` choices that go to the newly better option, by `offset`.

    Offset 0 is the first choice after the swap, and only the two blocks around it count. `runs`
    labels the stretches of trials that are one history. If any of their sessions holds a reversal,
    sessions are taken one by one; otherwise the reversals are those between days.
    """
    known = free_rows(trials) & trials["correct_side"].notna().to_numpy()
    chosen, better = (option_at(trials, column)[known] for column in ("choice", "correct_side"))
    new_session = np.diff(pd.factorize(trials["session_id"])[0][known], prepend=-1) != 0
    swaps = np.diff(better, prepend=better[:1]) != 0
    new_run = np.diff(pd.factorize(np.asarray(runs))[0][known], prepend=-1) != 0
    breaks = new_session if (swaps & ~new_session).any() else new_run
    block = np.cumsum(swaps | breaks)
    reversals = np.flatnonzero(swaps & ~breaks)[:, None]
    places = np.clip(reversals + OFFSETS, 0, max(len(chosen) - 1, 0))
    counted = (places == reversals + OFFSETS) & (block[places] == block[reversals] - (OFFSETS < 0))
    n, hits = counted.sum(axis=0), (counted & (chosen[places] == better[reversals])).sum(axis=0)
    return pd.DataFrame({"offset": OFFSETS[n > 0], "n": n[n > 0], "value": hits[n > 0] / n[n > 0]})
