"""What a model with given parameters expects of each trial, and of sessions it has not seen."""

import numpy as np
import pandas as pd

from behaviour.fitting.choices import Choices, count_sessions, model_for
from behaviour.fitting.kernels.learner import Floats, bind, replay
from behaviour.fitting.kernels.posterior import NO_COVARIANCE
from behaviour.fitting.map import (
    continuous_variants,
    highest_mode,
    weak_prior,
)
from behaviour.models.model import Model
from behaviour.models.parameters import from_scale
from behaviour.models.q_learning import SENSITIVITIES
from behaviour.models.trial import LEFT, RIGHT

MAX_FOLDS = 5


def _replay(model: Model, choices: Choices, natural: Floats) -> tuple[Floats, Floats, Floats]:
    """The values (trials, pairs, 2), the weights, and the log-odds of each choice made."""
    learner = bind(model, choices)
    values = np.empty((len(choices), learner.n_values, 2))
    weights = np.empty(learner.design.shape[1])
    replay(learner, natural, weights, values)
    return values, weights, weights @ learner.design[0]


def trial_values(model: Model, choices: Choices, parameters: dict[str, float]) -> pd.DataFrame:
    """For each choice: the values before it, the probability of left, and the prediction error.

    The prediction error is the outcome less the chosen side's value. In a model with a reward
    and an aversion sensitivity, both are in log-odds: a reward is worth μ₁ and none −μ₂.
    """
    pairs, weights, log_odds = _replay(model, choices, model.vector(parameters))
    values, outcome = pairs[:, 0], choices["reward"]
    if len(model.weights) > 1:
        values = np.einsum("k,tks->ts", weights[: len(model.weights)], pairs)
        has_sensitivities = [each.name for each in model.weights] == [
            each.name for each in SENSITIVITIES
        ]
        outcome = (
            np.where(outcome > 0, weights[0], -weights[1])
            if has_sensitivities
            else outcome * np.nan
        )
    return pd.DataFrame(
        {
            "value_left": values[:, LEFT],
            "value_right": values[:, RIGHT],
            "p_left": from_scale(log_odds * choices["sign"], "logit"),
            "prediction_error": outcome - values[np.arange(len(values)), choices["choice"]],
        }
    )


def held_out_log_likelihood(model: Model, choices: Choices) -> float | None:
    """Each session's log-likelihood at the MAP of the other sessions, summed. None if only one.

    More than five sessions are held out in five interleaved folds. The learner still lives
    through a held-out session, so what it carries into the next one is right.
    """
    folds = min(count_sessions(choices), MAX_FOLDS)
    if folds < 2:
        return None
    variants = continuous_variants(model_for(model, choices))
    fold_of = np.cumsum(choices["starts_session"]) % folds
    total = 0.0
    for fold in range(folds):
        seen = choices.copy()
        seen["sign"][fold_of == fold] = 0
        modes = {v: highest_mode(v, seen, weak_prior(v), NO_COVARIANCE) for v in variants}
        variant, mode = max(modes.items(), key=lambda pair: pair[1].log_posterior)
        *_, log_odds = _replay(variant, choices, mode.natural)
        total -= np.logaddexp(0, -log_odds[fold_of == fold]).sum()
    return float(total)
