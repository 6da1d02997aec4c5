"""The reward task's own tables, as a study asks for them."""

from collections.abc import Mapping

import pandas as pd

from behaviour.models.model import Model
from behaviour.tasks.reward.measures import compression_table
from behaviour.tasks.reward.preceding import preceding_effects, preceding_trial_table
from behaviour.tasks.reward.settings import RewardSettings
from behaviour.tasks.reward.simulation import Seed
from behaviour.tasks.reward.surrogates import surrogate_table


def session_tables(trials: pd.DataFrame, settings: RewardSettings) -> dict[str, pd.DataFrame]:
    return {"policy_compression": compression_table(trials, settings)}


def fit_tables(
    model: Model,
    estimates: Mapping[str, float],
    trials: pd.DataFrame,
    settings: RewardSettings,
    random: Seed,
) -> dict[str, pd.DataFrame]:
    """The preceding trials are pooled as the fit's are: one session has too few in each cell."""
    cells = preceding_trial_table(trials)
    return {
        "preceding_trial": cells,
        "preceding_effects": preceding_effects(cells),
        "surrogate_bias": surrogate_table(model, estimates, trials, settings, random),
    }
