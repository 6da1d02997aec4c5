"""The measures and quality flags that tasks share, and the arithmetic behind them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.definitions import Definition
from behaviour.fitting.choices import as_floats

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
# For each flag: a mask of the sessions that raise it, and a reason to fill in from their rows.
Checks = dict[Definition, tuple[pd.Series, str]]

COUNTS = (
    Definition("trials", "Trials", "Trials, omitted ones included."),
    Definition("choices", "Choices", "Trials on which the animal made a free choice."),
    Definition("omissions", "Omissions", "Trials that asked for a response and got none."),
    Definition(
        "proportion_omitted", "Proportion omitted", "Omissions / trials that asked for a response."
    ),
)
REWARDS = Definition("rewards", "Rewards", "Rewarded trials.")
FORCED_TRIALS = Definition("forced_trials", "Forced trials", "Forced trials that were answered.")
RESPONSE_TIME = Definition("response_time", "Median response time", "Median time to choose.", "s")
TIMES_BY_ACCURACY = tuple(
    Definition(
        f"response_time_{kind}", f"Response time, {kind}", f"Median time of {kind} choices.", "s"
    )
    for kind in ("correct", "incorrect")
)

FEW_TRIALS = Definition("few_trials", "Few choices", "The session has too few free choices.")
MANY_OMISSIONS = Definition("many_omissions", "Many omissions", "Too many trials were omitted.")
MISSING_REWARDS = Definition(
    "missing_rewards", "Missing rewards", "Some trials do not say whether they were rewarded."
)
NO_REWARDS = Definition("no_rewards", "No rewards", "No trial was rewarded.")
ALL_REWARDED = Definition(
    "all_rewarded", "Everything rewarded", "Every trial was rewarded, whatever was chosen."
)
SLOW_RESPONSES = Definition(
    "slow_responses", "Slow responses", "The median response time suggests a wrong unit."
)
REWARDS_INVERTED = Definition(
    "rewards_inverted", "Rewards inverted", "The worse option paid more often than the better one."
)
EFFORT_FLAGS = (FEW_TRIALS, MANY_OMISSIONS)
RECORDING_FLAGS = (NO_REWARDS, ALL_REWARDED, MISSING_REWARDS, SLOW_RESPONSES)

# Fewer outcomes than this can all be rewards by luck.
_FEWEST_OUTCOMES = 12


def numbers(trials: pd.DataFrame, column: str) -> Floats:
    """A column as floats, all NaN if the trials lack it."""
    if column not in trials:
        return np.full(len(trials), np.nan)
    return as_floats(trials[column])


def share(part: Floats, whole: Floats) -> Floats:
    """`part / whole`, or NaN where there is nothing to divide by."""
    return part / np.where(whole > 0, whole, np.nan)


def raised_flags(table: pd.DataFrame, checks: Checks) -> pd.DataFrame:
    """`session_id`, `flag` and `reason`, in the order of `table`, which has a row per session."""
    rows = [
        (session_id, flag.name, reason.format(**values))
        for flag, (raised, reason) in checks.items()
        for session_id, values in table[raised].to_dict("index").items()
    ]
    result = pd.DataFrame(rows, columns=["session_id", "flag", "reason"], dtype="str")
    order = np.argsort(table.index.get_indexer(result["session_id"]), kind="stable")
    return result.iloc[order].reset_index(drop=True)


def count_outcomes(trials: pd.DataFrame, has_outcome: Mask | pd.Series) -> pd.DataFrame:
    """For each session, how many such trials state their reward (`outcomes`) or are `blank`."""
    blank = trials["reward"].isna()
    counts = pd.DataFrame({"outcomes": ~blank & has_outcome, "blank": blank & has_outcome})
    return counts.groupby(trials["session_id"], sort=False).sum()


def effort_checks(table: pd.DataFrame, min_choices: int, max_omitted: float) -> Checks:
    """Whether the animal took part."""
    return {
        FEW_TRIALS: (
            table["choices"] < min_choices,
            f"{{choices:.0f}} choices, fewer than {min_choices}",
        ),
        MANY_OMISSIONS: (
            table["proportion_omitted"] > max_omitted,
            "{omissions:.0f} of {trials:.0f} trials omitted, {proportion_omitted:.0%} of those "
            "that asked for a response",
        ),
    }


def missing_reward_check(table: pd.DataFrame) -> Checks:
    """`table` has the columns of `count_outcomes`. A file with no rewards at all is not flagged."""
    reason = "the reward of {blank:.0f} of {trials:.0f} trials is missing"
    return {MISSING_REWARDS: ((table["blank"] > 0) & (table["outcomes"] > 0), reason)}


def recording_checks(
    table: pd.DataFrame,
    min_choices: int,
    max_response_time_s: float,
    flawless: pd.Series | bool = False,
) -> Checks:
    """Signs of a faulty box or protocol. A `flawless` session may have earned every reward."""
    everything_paid = (table["outcomes"] >= _FEWEST_OUTCOMES) & (
        table["rewards"] == table["outcomes"]
    )
    return {
        NO_REWARDS: (
            (table["rewards"] == 0) & (table["choices"] >= min_choices),
            "none of {trials:.0f} trials was rewarded: check the feeder and the protocol",
        ),
        ALL_REWARDED: (
            everything_paid & np.logical_not(flawless),
            "all {outcomes:.0f} outcomes were rewards, whatever was chosen: check the protocol's "
            "codes for `reward`",
        ),
        **missing_reward_check(table),
        SLOW_RESPONSES: (
            table.reindex(columns=["response_time"])["response_time"] > max_response_time_s,
            "the median response took {response_time:.0f} s: check the protocol's unit",
        ),
    }
