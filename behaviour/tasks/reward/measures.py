"""Signal detection and policy compression, for many sessions at once.

docs/reward-task.md and docs/policy-compression.md define each measure.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from behaviour.definitions import Definition
from behaviour.models.reward import LABELS, LEAN, RICH
from behaviour.tasks import common
from behaviour.tasks.common import Floats, Integers, numbers, share
from behaviour.tasks.record import TaskTable
from behaviour.tasks.reward import information
from behaviour.tasks.reward.responses import Responses
from behaviour.tasks.reward.settings import RewardSettings


def _by_stimulus(name: str, label: str, meaning: str, unit: str = "") -> list[Definition]:
    return [
        Definition(f"{name}_{each}", f"{label}, {each}", meaning.format(each), unit)
        for each in LABELS
    ]


COMPRESSION = (
    Definition(
        "policy_complexity",
        "Policy complexity",
        "Mutual information of stimulus and response, posterior mean.",
        "bits",
    ),
    Definition(
        "policy_complexity_plug_in",
        "Policy complexity, plug-in",
        "Mutual information of the observed frequencies.",
        "bits",
    ),
    Definition("reward_rate", "Reward rate", "Rewards / responses."),
    Definition(
        "frontier_reward",
        "Frontier reward",
        "The highest reward rate possible at that policy complexity.",
    ),
    Definition("inefficiency", "Inefficiency", "Frontier reward less the reward rate."),
    Definition(
        "expected_inefficiency",
        "Expected inefficiency",
        "Inefficiency without the luck of the reward draws.",
    ),
)
LOG_B = Definition("log_b", "Response bias (log b)", "Response bias toward the rich stimulus.")
LOG_D = Definition("log_d", "Discriminability (log d)", "How well the stimuli are told apart.")
MEASURES = (
    *common.COUNTS,
    LOG_B,
    LOG_D,
    Definition("proportion_correct", "Proportion correct", "Correct responses / responses."),
    *_by_stimulus("proportion_correct", "Accuracy", "Accuracy when the {} stimulus is shown."),
    Definition("proportion_rich", "Proportion rich", "Rich responses / responses."),
    common.REWARDS,
    *_by_stimulus("rewards", "Rewards", "Rewards on {} trials."),
    Definition("reward_ratio", "Reward ratio", "Rich rewards / lean rewards."),
    common.RESPONSE_TIME,
    *_by_stimulus(
        "response_time", "Response time", "Median time to respond to the {} stimulus.", "s"
    ),
    *common.TIMES_BY_ACCURACY,
    *COMPRESSION,
)
_NAMES = [each.name for each in MEASURES]


def log_b(counts: ArrayLike) -> Floats:
    """Response bias of tables shaped (..., stimulus, response), with 0.5 added to each count."""
    odds = _log_odds_of_rich(counts)
    return (odds[..., RICH] + odds[..., LEAN]) / 2


def log_d(counts: ArrayLike) -> Floats:
    """Discriminability of such tables."""
    odds = _log_odds_of_rich(counts)
    return (odds[..., RICH] - odds[..., LEAN]) / 2


def _log_odds_of_rich(counts: ArrayLike) -> Floats:
    """NaN for a stimulus that was never answered, where the added counts alone would say 0."""
    counts = np.asarray(counts, dtype=float)
    odds = np.log10((counts[..., RICH] + 0.5) / (counts[..., LEAN] + 0.5))
    return np.where(counts.sum(axis=-1) > 0, odds, np.nan)


def block_numbers(trials: pd.DataFrame, responses: Responses, block_trials: int) -> Integers:
    """The file's own blocks in a session that marks them all, and else blocks of equal length."""
    session, marked = responses.session, numbers(trials, "block")
    repeats = pd.Series(responses.correction).groupby(session).cumsum().to_numpy()
    by_length = np.maximum(responses.trial - repeats - 1, 0) // block_trials + 1
    unmarked = np.bincount(session, np.isnan(marked))[session] > 0
    return np.where(unmarked, by_length, marked).astype(np.int64)


def session_measures(trials: pd.DataFrame, settings: RewardSettings | None = None) -> pd.DataFrame:
    """The measures of whole sessions of the reward task.

    Parameters
    ----------
    trials
        A row per trial, with `session_id`, `stimulus` and `choice` (rich or lean), `reward`, and
        if it is known `response_time` in seconds.
    settings
        The task as it was run. By default, correct responses pay 60% and 20% of the time.

    Returns
    -------
    A column for each measure, indexed by `session_id`.

    Examples
    --------
    >>> session_measures(trials)[["log_b", "log_d"]]  # doctest: +SKIP
    """
    responses = Responses.of(trials)
    first = np.unique(responses.session, return_index=True)[1]
    values = _compute(responses, responses.session, len(first), settings or RewardSettings())
    names = trials["session_id"].array.take(first)
    return pd.DataFrame(values, index=pd.Index(names, name="session_id"))


def measures(trials: pd.DataFrame, settings: RewardSettings | None = None) -> pd.DataFrame:
    """A row per session, block and measure; `block` is missing for the whole session.

    A measure that is undefined (a reward ratio with no lean reward) has no row.
    """
    settings, responses = settings or RewardSettings(), Responses.of(trials)
    block = block_numbers(trials, responses, settings.block_trials)
    parts = []
    for number in (None, block):
        key = responses.session if number is None else responses.session << 32 | number
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        computed = _compute(responses, group, len(first), settings)
        values = np.column_stack([computed[name] for name in _NAMES])
        row, column = np.nonzero(~np.isnan(values))
        whole = np.full(len(row), number is None)
        parts.append((first[row], whole, column, values[row, column]))
    trial, whole, column, value = (np.concatenate(each) for each in zip(*parts, strict=True))
    order = np.argsort(responses.session[trial], kind="stable")
    return pd.DataFrame(
        {
            "session_id": trials["session_id"].array.take(trial[order]),
            "block": pd.arrays.IntegerArray(block[trial[order]].astype(np.int16), whole[order]),
            "measure": pd.array(_NAMES, dtype="str").take(column[order]),
            "value": value[order],
        }
    )


def compression_table(trials: pd.DataFrame, settings: RewardSettings | None = None) -> pd.DataFrame:
    """A row per session, with the COMPRESSION measures side by side for a regression."""
    settings = settings or RewardSettings()
    table = session_measures(trials, settings)[[each.name for each in COMPRESSION]].reset_index()
    return table.assign(rich_probability=settings.pays[RICH], lean_probability=settings.pays[LEAN])


COMPRESSION_TABLE = TaskTable(
    "policy_compression",
    "A row per session of the reward task, for regressions on policy complexity.",
    "session",
    compression_table,
    (
        *COMPRESSION,
        *(
            Definition(
                f"{each}_probability",
                f"Pay for a correct {each} response",
                f"The frontier's pay for a correct {each} response.",
            )
            for each in LABELS
        ),
    ),
)


def _compute(
    responses: Responses, group: Integers, size: int, settings: RewardSettings
) -> dict[str, Floats]:
    counts = responses.table(group, size)
    outcomes, rewards = (each.sum(axis=2) for each in responses.with_outcome(group, size))
    rewards[(outcomes == 0) & (counts.sum(axis=2) > 0)] = np.nan
    shown, n = counts.sum(axis=2), counts.sum(axis=(1, 2))
    trials = np.bincount(group, minlength=size).astype(float)
    omissions = np.bincount(group, responses.choice < 0, size).astype(float)
    values = {
        "trials": trials,
        "choices": np.bincount(group, responses.chose, size),
        "omissions": omissions,
        "proportion_omitted": share(omissions, trials),
        "log_b": log_b(counts),
        "log_d": log_d(counts),
        "proportion_correct": share(np.trace(counts, axis1=1, axis2=2), n),
        "proportion_rich": share(counts[:, :, RICH].sum(axis=1), n),
        "rewards": rewards.sum(axis=1),
        "reward_ratio": share(rewards[:, RICH], rewards[:, LEAN]),
    }
    for code, label in enumerate(LABELS):
        values[f"proportion_correct_{label}"] = share(counts[:, code, code], shown[:, code])
        values[f"rewards_{label}"] = rewards[:, code]
    compression = _compression(
        counts, share(values["rewards"], outcomes.sum(axis=1)), settings.pays
    )
    return values | _response_times(responses, group) | compression


def _response_times(responses: Responses, group: Integers) -> dict[str, Floats]:
    correct = responses.choice == responses.stimulus
    among = {
        "": True,
        "_rich": responses.stimulus == RICH,
        "_lean": responses.stimulus == LEAN,
        "_correct": correct,
        "_incorrect": ~correct,
    }
    time = np.where(responses.scored, responses.response_time, np.nan)
    times = {f"response_time{end}": np.where(rows, time, np.nan) for end, rows in among.items()}
    medians = pd.DataFrame(times).groupby(group).median()
    return {name: medians[name].to_numpy() for name in times}


def _compression(counts: Floats, rate: Floats, pays: tuple[float, float]) -> dict[str, Floats]:
    """Each frontier is that of the session's own mix of stimuli, which omissions can shift."""
    shown = counts.sum(axis=2)
    both = (shown > 0).all(axis=1)
    estimators = (information.hutter_complexity, information.plug_in_complexity)
    bits = np.where(both, [estimate(counts) for estimate in estimators], np.nan)
    best = information.frontier_reward(bits, pays, share(shown[:, RICH], shown.sum(axis=1)))
    return {
        "policy_complexity": bits[0],
        "policy_complexity_plug_in": bits[1],
        "reward_rate": rate,
        "frontier_reward": best[0],
        "inefficiency": best[0] - rate,
        "expected_inefficiency": np.maximum(best[1] - information.expected_reward(counts, pays), 0),
    }
