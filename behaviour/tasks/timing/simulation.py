"""Groups of learners through the critical period and after it, as tidy tables."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from behaviour.tasks.timing.learner import (
    CUE,
    Floats,
    Learned,
    Upbringing,
    extremes,
    frozen_trial,
    learn,
    microstimuli,
    widths,
)
from behaviour.tasks.timing.settings import Settings

KEY = ["group", "richness", "learner"]


@dataclass(frozen=True)
class Simulation:
    """Each table opens with `group`, `richness` and `learner`. docs/interval-timing.md has more."""

    settings: Settings
    learners: pd.DataFrame
    curves: pd.DataFrame  # a row per learner and step
    responses: pd.DataFrame  # a row per learner and reward size, after the critical period
    weights: pd.DataFrame  # a row per learner, stimulus and microstimulus


def simulate(
    settings: Settings | None = None, progress: Callable[[], None] | None = None
) -> Simulation:
    """Raise every group of learners at every richness, and test them afterwards.

    Parameters
    ----------
    settings
        The learners and their rewards. Times are in steps. The defaults are the paper's.
    progress
        Called after each learner.

    Returns
    -------
    Simulation
        With the tables `learners`, `curves`, `responses` and `weights`.

    Examples
    --------
    >>> simulate(Settings(richness=(0.75,))).learners  # doctest: +SKIP
    """
    settings = settings or Settings()
    settings.check()
    basis = microstimuli(settings)
    keys = list(product(settings.groups, settings.richness, range(1, settings.learners + 1)))
    summaries, weights, mean_values = [], [], []
    for key in keys:
        upbringing = draw_upbringing(settings, *key)
        learned = learn(basis, upbringing, settings)
        mean_values.append(learned.values.mean(axis=0))
        weights.append(learned.weights)
        summaries.append(_summary(learned, mean_values[-1], upbringing, settings))
        if progress:
            progress()
    who, final = pd.DataFrame(keys, columns=KEY), np.array(weights)
    width = widths(basis, settings)
    learners = who.join(pd.DataFrame(summaries)).assign(
        imprecision=_imprecision(final[:, CUE], width),
        **{f"test_{name}": each for name, each in _response(basis, final, settings, 1.0).items()},
    )
    return Simulation(
        settings,
        learners.rename(columns={"test_asymmetry": "asymmetry"}),
        _curves(who, np.array(mean_values), basis, final, settings),
        _responses(who, basis, final, settings),
        _weights(who, final, width, settings),
    )


def draw_upbringing(settings: Settings, group: str, richness: float, learner: int) -> Upbringing:
    """A learner's rewards. They do not depend on which other learners are simulated."""
    stream = [settings.seed, zlib.crc32(group.encode()), round(richness * 1e9), learner]
    random = np.random.default_rng(stream)
    timing_sd = float(_truncated_normal(random.random(1), *settings.groups[group], 0, np.inf)[0])
    chance = random.random((settings.trials, 2))
    times = _truncated_normal(
        chance[:, 0],
        settings.mean_reward_step,
        timing_sd,
        settings.cue_step,
        settings.last_reward_step,
    )
    return Upbringing(timing_sd, np.rint(times).astype(np.int64), chance[:, 1] < richness)


def _truncated_normal(quantiles: Floats, mean: float, sd: float, low: float, high: float) -> Floats:
    if sd == 0:
        return np.full(len(quantiles), float(mean))
    first, last = ndtr((low - mean) / sd), ndtr((high - mean) / sd)
    return np.asarray(np.clip(mean + sd * ndtri(first + quantiles * (last - first)), low, high))


def _summary(
    learned: Learned, mean_value: Floats, upbringing: Upbringing, settings: Settings
) -> dict[str, float]:
    picked = extremes(learned.errors, upbringing.due, upbringing.rewarded, settings)
    peaks = learned.values.argmax(axis=1)
    # A value that never rises above zero, as before the first reward, has no peak.
    peaks = peaks[learned.values[np.arange(len(peaks)), peaks] > 0]
    return {
        "timing_sd": upbringing.timing_sd,
        "positive_error": _mean(picked[upbringing.rewarded]),
        "negative_error": _mean(picked[~upbringing.rewarded]),
        "mean_value": _mean(mean_value[settings.cue_step - 1 : settings.last_reward_step]),
        "peak_step": mean_value.argmax() + 1.0 if mean_value.max() > 0 else np.nan,
        "peak_step_sd": float(peaks.std(ddof=1)) if len(peaks) > 1 else np.nan,
    }


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan


def _imprecision(weights: Floats, width: Floats) -> Floats:
    """The weighted mean width of the microstimuli whose weight is positive."""
    positive = np.maximum(weights, 0)
    with np.errstate(invalid="ignore"):
        return np.asarray(positive @ np.nan_to_num(width) / positive.sum(axis=1))


def _response(basis: Floats, weights: Floats, settings: Settings, size: float) -> dict[str, Floats]:
    """The errors on a rewarded and an omitted trial, and their asymmetry index (eq. 7)."""
    positive, negative = (
        extremes(
            frozen_trial(basis, weights, settings, each)[1],
            settings.test_reward_step,
            each > 0,
            settings,
        )
        for each in (size, 0.0)
    )
    return {
        "positive_error": positive,
        "negative_error": negative,
        "asymmetry": (abs(positive) - abs(negative)) / (abs(positive) + abs(negative)),
    }


def _long(who: pd.DataFrame, within: pd.DataFrame, **columns: ArrayLike) -> pd.DataFrame:
    """A row for each learner and each row of `within`. The columns are (learners, rows)."""
    return who.merge(within, how="cross").assign(**{n: np.ravel(c) for n, c in columns.items()})


def _curves(
    who: pd.DataFrame, mean_values: Floats, basis: Floats, weights: Floats, settings: Settings
) -> pd.DataFrame:
    final_value, error_omitted = frozen_trial(basis, weights, settings, 0.0)
    return _long(
        who,
        pd.DataFrame({"step": np.arange(1, settings.steps + 1)}),
        mean_value=mean_values,
        final_value=final_value,
        error_rewarded=frozen_trial(basis, weights, settings, 1.0)[1],
        error_omitted=error_omitted,
    )


def _responses(
    who: pd.DataFrame, basis: Floats, weights: Floats, settings: Settings
) -> pd.DataFrame:
    each = [_response(basis, weights, settings, size) for size in settings.reward_sizes]
    return _long(
        who,
        pd.DataFrame({"reward_size": settings.reward_sizes}),
        **{name: np.column_stack([one[name] for one in each]) for name in each[0]},
    )


def _weights(who: pd.DataFrame, weights: Floats, width: Floats, settings: Settings) -> pd.DataFrame:
    stimuli = ("cue", "reward") if settings.reward_microstimuli else ("cue",)
    within = pd.DataFrame({"stimulus": stimuli}).merge(
        pd.DataFrame({"microstimulus": np.arange(1, len(width) + 1), "width": width}), how="cross"
    )
    return _long(who, within, weight=weights[:, : len(stimuli)])
