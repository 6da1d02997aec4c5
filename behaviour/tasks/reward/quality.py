"""Sessions of the reward task that deserve a look. A flag excludes nothing by itself."""

import numpy as np
import pandas as pd

from behaviour.definitions import Definition
from behaviour.fitting.choices import free_rows
from behaviour.models.reward import LABELS, LEAN, RICH
from behaviour.tasks import common
from behaviour.tasks.common import Floats, Integers, Mask, numbers, share
from behaviour.tasks.reward.measures import session_measures
from behaviour.tasks.reward.responses import Responses
from behaviour.tasks.reward.settings import RewardSettings

LOW_ACCURACY = Definition(
    "low_accuracy", "Low accuracy", "Accuracy is low, or no better than guessing."
)
OUTLYING_TIMES = Definition(
    "outlying_times", "Outlying times", "Many responses were too fast or too slow."
)
LOW_REWARD_RATIO = Definition(
    "low_reward_ratio", "Low reward ratio", "There were too few rich rewards for each lean one."
)
ERRORS_REWARDED = Definition(
    "errors_rewarded", "Errors rewarded", "An incorrect response was rewarded."
)
UNEXPECTED_REWARDS = Definition(
    "unexpected_rewards",
    "Unexpected rewards",
    "A stimulus paid far more or less often than its probability allows.",
)
FLAGS = (
    *common.EFFORT_FLAGS,
    *(LOW_ACCURACY, OUTLYING_TIMES, LOW_REWARD_RATIO, ERRORS_REWARDED, UNEXPECTED_REWARDS),
    common.MISSING_REWARDS,
)

_GUESSING_P = 0.05
# For each stimulus and direction. A study has hundreds of sessions, so it is strict.
_SCHEDULE_P = 2e-4


def flags(trials: pd.DataFrame, settings: RewardSettings | None = None) -> pd.DataFrame:
    """A row per session and flag, with the reason in words."""
    settings = settings or RewardSettings()
    table = _evidence(trials, settings).join(
        common.count_outcomes(trials, trials["choice"].notna())
    )
    checks = {
        **common.effort_checks(table, settings.min_responses, settings.max_omitted),
        LOW_ACCURACY: (
            (table["proportion_correct"] < settings.min_accuracy) | table["guessing"],
            "{proportion_correct:.0%} of responses were correct, {verdict}",
        ),
        OUTLYING_TIMES: (
            table["outliers"] > settings.max_outliers * table["timed"],
            f"{{outliers:.0f}} of {{timed:.0f}} responses took under "
            f"{settings.min_response_time_s:g} s or over {settings.slowest_s:g} s",
        ),
        LOW_REWARD_RATIO: (
            table["rewards_rich"] < settings.lowest_ratio * table["rewards_lean"],
            f"{{rewards_rich:.0f}} rich and {{rewards_lean:.0f}} lean rewards, a ratio under "
            f"{settings.lowest_ratio:.3g}",
        ),
        ERRORS_REWARDED: (
            table["paid_errors"] > 0,
            "{paid_errors:.0f} incorrect responses were rewarded: check the protocol's codes",
        ),
        UNEXPECTED_REWARDS: (
            table["off_schedule"],
            "{paid_rich:.0f} of {correct_rich:.0f} correct rich and {paid_lean:.0f} of "
            "{correct_lean:.0f} correct lean responses were rewarded, where "
            f"{settings.rich_probability:.0%} and {settings.lean_probability:.0%} are expected: "
            "check the feeder, which stimulus is rich, and the probabilities in the settings",
        ),
        **common.missing_reward_check(table),
    }
    return common.raised_flags(table, checks)


def usable(trials: pd.DataFrame, settings: RewardSettings) -> pd.Series:
    """True for the trials that are analysed."""
    return pd.Series(~(_outlying(trials, settings) & settings.drop_outliers), index=trials.index)


def _outlying(trials: pd.DataFrame, settings: RewardSettings) -> Mask:
    time = np.where(free_rows(trials), numbers(trials, "response_time"), np.nan)
    return (time < settings.min_response_time_s) | (time > settings.slowest_s)


def _evidence(trials: pd.DataFrame, settings: RewardSettings) -> pd.DataFrame:
    from scipy.special import bdtrc

    table, responses = session_measures(trials, settings), Responses.of(trials)
    session, size = responses.session, len(table)
    counts = responses.table(session, size).astype(np.int64)
    outcomes, rewards = responses.with_outcome(session, size)
    correct, paid = counts.diagonal(axis1=1, axis2=2), rewards.diagonal(axis1=1, axis2=2)
    n = counts.sum(axis=(1, 2))
    guessing = (n > 0) & (bdtrc(correct.sum(axis=1) - 1, n, 0.5) > _GUESSING_P)
    return table.assign(
        guessing=guessing,
        verdict=np.where(guessing, "no better than chance", f"under {settings.min_accuracy:.0%}"),
        timed=np.bincount(session, responses.chose & ~np.isnan(responses.response_time), size),
        outliers=np.bincount(session, _outlying(trials, settings), size),
        paid_errors=rewards[:, RICH, LEAN] + rewards[:, LEAN, RICH],
        off_schedule=_off_schedule(outcomes.astype(np.int64), paid, settings),
        **{f"correct_{label}": correct[:, code] for code, label in enumerate(LABELS)},
        **{f"paid_{label}": paid[:, code] for code, label in enumerate(LABELS)},
    )


def _off_schedule(counts: Integers, paid: Floats, settings: RewardSettings) -> Mask:
    """Whether either stimulus paid far more or less often than its probability allows."""
    from scipy.special import bdtr, bdtrc

    correct = np.diagonal(counts, axis1=1, axis2=2)
    # A reward that a person misses stays owed, so every trial shown can add one.
    chances = counts.sum(axis=2) if settings.subjects == "people" else correct
    too_few = bdtr(paid, correct, settings.pays) < _SCHEDULE_P
    too_many = bdtrc(paid - 1, chances, settings.pays) < _SCHEDULE_P
    return (too_few | too_many).any(axis=1)


def observed_pay(trials: pd.DataFrame) -> Floats:
    """The share of correct rich, and of correct lean, responses that were rewarded."""
    responses = Responses.of(trials)
    counts, rewards = (each[0] for each in responses.with_outcome(np.zeros(len(trials), int), 1))
    return share(rewards.diagonal(), counts.diagonal())
