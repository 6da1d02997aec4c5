"""Does a fitted model, playing the task itself, show the animal's response bias?"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from behaviour.definitions import Definition
from behaviour.fitting.choices import from_trials, used_rows
from behaviour.models.model import Model
from behaviour.tasks.common import Floats, Integers
from behaviour.tasks.record import TaskTable
from behaviour.tasks.reward.measures import LOG_B, LOG_D, block_numbers, log_b, log_d
from behaviour.tasks.reward.quality import observed_pay
from behaviour.tasks.reward.responses import Responses
from behaviour.tasks.reward.settings import RewardSettings
from behaviour.tasks.reward.simulation import Seed, play_stimuli

_TRIALS_AT_ONCE = 500_000


def surrogate_table(
    model: Model,
    parameters: Mapping[str, float],
    trials: pd.DataFrame,
    settings: RewardSettings | None = None,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Real and surrogate log b and log d for one animal's `trials`: a row for all of them
    together, and then one for each block, whose `position` counts on through the sessions.

    The model sees the stimuli that the animal answered, makes its own choices and learns from its
    own rewards. `surrogate_low` and `surrogate_high` hold 95% of the surrogates' log b.
    """
    settings, responses = settings or RewardSettings(), Responses.of(trials)
    key = responses.session << 32 | block_numbers(trials, responses, settings.block_trials)
    blocks, block = np.unique(key, return_inverse=True)
    real = responses.table(block, len(blocks))
    # Correction and forced trials teach, so they are played, but in a block that is not counted.
    place = np.where(responses.scored, block, len(blocks))[used_rows(trials, model.layout)]
    played = _played_counts(model, parameters, trials, place, len(blocks) + 1, settings, seed)
    real, played = _with_total(real), _with_total(played[:, :-1])
    bias = log_b(played)
    low, high = np.quantile(bias, [0.025, 0.975], axis=0)
    return pd.DataFrame(
        {
            "position": pd.array([None, *range(1, len(blocks) + 1)], dtype="Int64"),
            "n": real.sum(axis=(1, 2)).astype(int),
            "log_b": log_b(real),
            "surrogate_log_b": bias.mean(axis=0),
            "surrogate_low": low,
            "surrogate_high": high,
            "log_d": log_d(real),
            "surrogate_log_d": log_d(played).mean(axis=0),
            "n_surrogates": settings.surrogates,
        }
    )


SURROGATE_TABLE = TaskTable(
    "surrogate_bias",
    "Real response bias, and that of data simulated from each main fit of the reward task.",
    "fit",
    surrogate_table,
    (
        Definition(
            "position",
            "Block",
            "The block, counted through the fit's sessions; missing for all of them together.",
            type="integer",
        ),
        Definition("n", "Responses", "The responses.", type="integer"),
        LOG_B,
        Definition("surrogate_log_b", "Surrogate log b", "The surrogates' mean log b."),
        Definition("surrogate_low", "Surrogate log b, low", "Their 2.5th percentile."),
        Definition("surrogate_high", "Surrogate log b, high", "Their 97.5th percentile."),
        LOG_D,
        Definition("surrogate_log_d", "Surrogate log d", "The surrogates' mean log d."),
        Definition("n_surrogates", "Surrogates", "The data sets simulated.", type="integer"),
    ),
    key=("position",),
)


def _played_counts(
    model: Model,
    parameters: Mapping[str, float],
    trials: pd.DataFrame,
    place: Integers,
    size: int,
    settings: RewardSettings,
    seed: Seed,
) -> Floats:
    """(surrogates, places, stimulus, response)."""
    planned, random = from_trials(trials, model.layout), np.random.default_rng(seed)
    pays = settings.pays
    if settings.subjects == "people":  # Owed rewards make a correct response pay more often.
        observed = observed_pay(trials)
        pays = tuple(np.where(np.isnan(observed), pays, observed))
    counts, at_once = [], max(_TRIALS_AT_ONCE // len(planned), 1)
    for done in range(0, settings.surrogates, at_once):
        repeats = min(at_once, settings.surrogates - done)
        choice = play_stimuli(model, parameters, planned, pays, random, repeats)["choice"]
        index = 4 * (size * np.arange(repeats)[:, None] + place) + 2 * planned["stimulus"] + choice
        counts.append(np.bincount(index.ravel(), minlength=4 * size * repeats))
    return np.concatenate(counts).reshape(-1, size, 2, 2).astype(float)


def _with_total(counts: Floats) -> Floats:
    return np.concatenate([counts.sum(axis=-3, keepdims=True), counts], axis=-3)
