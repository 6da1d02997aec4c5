"""Sessions of the reward task that deserve a look. A flag excludes nothing by itself."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from behaviour.tasks.reward.measures import session_measures
from behaviour.tasks.reward.options import LABELS, RewardOptions
from behaviour.tasks.reward.responses import LEAN, RICH, Floats, Mask, Responses, share

Flag = Literal[
    "few_trials",
    "many_omissions",
    "low_accuracy",
    "outlying_times",
    "low_reward_ratio",
    "errors_rewarded",
    "unexpected_rewards",
]

_GUESSING_P = 0.05
# For each stimulus and direction. A study has hundreds of sessions, so it is strict.
_SCHEDULE_P = 2e-4


def flags(trials: pd.DataFrame, options: RewardOptions | None = None) -> pd.DataFrame:
    """A row per session and flag, with the reason in words."""
    options = options or RewardOptions()
    table = _evidence(trials, options)
    checks: dict[Flag, tuple[pd.Series, str]] = {
        "few_trials": (
            table["choices"] < options.min_choices,
            f"{{choices:.0f}} responses, fewer than {options.min_choices}",
        ),
        "many_omissions": (
            table["proportion_omitted"] > options.max_omitted,
            "{omissions:.0f} of {trials:.0f} trials omitted",
        ),
        "low_accuracy": (
            (table["proportion_correct"] < options.min_accuracy) | table["guessing"],
            "{proportion_correct:.0%} of responses were correct, {verdict}",
        ),
        "outlying_times": (
            table["outliers"] > options.max_outliers * table["timed"],
            f"{{outliers:.0f}} of {{timed:.0f}} responses took under "
            f"{options.min_response_time_s:g} s or over {options.slowest_s:g} s",
        ),
        "low_reward_ratio": (
            table["rewards_rich"] < options.lowest_ratio * table["rewards_lean"],
            f"{{rewards_rich:.0f}} rich and {{rewards_lean:.0f}} lean rewards, a ratio under "
            f"{options.lowest_ratio:.3g}",
        ),
        "errors_rewarded": (
            table["paid_errors"] > 0,
            "{paid_errors:.0f} incorrect responses were rewarded: check the protocol's codes",
        ),
        "unexpected_rewards": (
            table["off_schedule"],
            "{paid_rich:.0f} of {correct_rich:.0f} correct rich and {paid_lean:.0f} of "
            "{correct_lean:.0f} correct lean responses were rewarded, where "
            f"{options.rich_probability:.0%} and {options.lean_probability:.0%} are expected: "
            "check the feeder, which stimulus is rich, and the probabilities in the settings",
        ),
    }
    rows = [
        (session_id, flag, reason.format(**values))
        for flag, (raised, reason) in checks.items()
        for session_id, values in table[raised].to_dict("index").items()
    ]
    result = pd.DataFrame(rows, columns=["session_id", "flag", "reason"], dtype="str")
    order = np.argsort(table.index.get_indexer(result["session_id"]), kind="stable")
    return result.iloc[order].reset_index(drop=True)


def _evidence(trials: pd.DataFrame, options: RewardOptions) -> pd.DataFrame:
    table, responses = session_measures(trials, options), Responses.of(trials)
    session, size = responses.session, len(table)
    counts = responses.table(session, size).astype(np.int64)
    rewards = responses.table(session, size, responses.reward)
    correct, paid = (np.diagonal(each, axis1=1, axis2=2) for each in (counts, rewards))
    n = counts.sum(axis=(1, 2))
    guessing = (n > 0) & (bdtrc(correct.sum(axis=1) - 1, n, 0.5) > _GUESSING_P)
    time = np.where(responses.choice >= 0, responses.response_time, np.nan)
    outlying = (time < options.min_response_time_s) | (time > options.slowest_s)
    return table.assign(
        guessing=guessing,
        verdict=np.where(guessing, "no better than chance", f"under {options.min_accuracy:.0%}"),
        timed=np.bincount(session, ~np.isnan(time), size),
        outliers=np.bincount(session, outlying, size),
        paid_errors=rewards[:, RICH, LEAN] + rewards[:, LEAN, RICH],
        off_schedule=_off_schedule(counts, paid, options),
        **{f"correct_{label}": correct[:, code] for code, label in enumerate(LABELS)},
        **{f"paid_{label}": paid[:, code] for code, label in enumerate(LABELS)},
    )


def _off_schedule(counts: Floats, paid: Floats, options: RewardOptions) -> Mask:
    """Whether either stimulus paid far more or less often than its probability allows."""
    correct = np.diagonal(counts, axis1=1, axis2=2)
    # A reward that a person misses stays owed, so every trial shown can add one.
    chances = counts.sum(axis=2) if options.subjects == "people" else correct
    too_few = bdtr(paid, correct, options.pays) < _SCHEDULE_P
    too_many = bdtrc(paid - 1, chances, options.pays) < _SCHEDULE_P
    return (too_few | too_many).any(axis=1)


def observed_pay(trials: pd.DataFrame) -> Floats:
    """The share of correct rich, and of correct lean, responses that were rewarded."""
    responses = Responses.of(trials)
    unknown = np.isnan(responses.reward).astype(np.int64)
    counts, rewards = (responses.table(unknown, 2, each)[0] for each in (None, responses.reward))
    return share(rewards.diagonal(), counts.diagonal())
