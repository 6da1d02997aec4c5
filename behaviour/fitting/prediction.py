"""What a model with given parameters expects of each trial, and of sessions it has not seen."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from behaviour.fitting.choices import Choices, count_sessions, from_arrays, model_for
from behaviour.fitting.histories import History
from behaviour.fitting.kernels.learner import Floats, bind, replay
from behaviour.fitting.kernels.posterior import NO_COVARIANCE, log_likelihoods
from behaviour.fitting.kernels.wiener import compile_passages, log_densities
from behaviour.fitting.map import (
    continuous_variants,
    highest_mode,
    weak_prior,
)
from behaviour.models.model import Model
from behaviour.models.parameters import DRIFT, STIMULUS_STICKINESS, WHOLE, from_scale
from behaviour.models.q_learning import SENSITIVITIES
from behaviour.models.trial import LEFT, RIGHT

MAX_FOLDS = 5


def _replay(
    model: Model, history: History, estimates: Sequence[Mapping[str, float]]
) -> tuple[Floats, Floats, Floats]:
    """The values (trials, pairs, 2), each condition's weights, and the lean toward left."""
    as_left = history.choices.copy()
    as_left["sign"] = 1
    learner = bind(model, as_left)
    values = np.empty((len(as_left), learner.n_values, 2))
    natural = np.array([model.vector(each) for each in estimates])
    weights = np.empty((len(natural), learner.design.shape[1]))
    replay(learner, natural, history.condition, weights, values)
    return values, weights, np.einsum("tk,kt->t", weights[history.condition], learner.design[0])


def leanings(model: Model, choices: Choices, parameters: Mapping[str, float]) -> Floats:
    """Each trial's log-odds of left; for a diffusion model, its drift toward left."""
    return _replay(model, History.of_one_condition(choices), [parameters])[2]


def trial_values(model: Model, choices: Choices, parameters: dict[str, float]) -> pd.DataFrame:
    """For each choice: the values before it, the probability of left, and the prediction error.

    The prediction error is the outcome less the chosen side's value. In a model with a reward
    and an aversion sensitivity, both are in log-odds: a reward is worth μ₁ and none −μ₂. A model
    whose values are in no such unit has no prediction error, and a rule that works out the
    log-odds itself has no values either. A trial that was no choice has no probability.
    """
    return history_values(model, History.of_one_condition(choices), [parameters])


def history_values(
    model: Model, history: History, estimates: Sequence[Mapping[str, float]]
) -> pd.DataFrame:
    """`trial_values` where each condition of the history has its own `estimates`."""
    pairs, weights, lean = _replay(model, history, estimates)
    choices, weights = history.choices, weights[history.condition].T
    p_left = np.full(len(choices), np.nan)
    for condition, parameters in enumerate(estimates):
        own = (history.condition == condition) & (choices["watched"] == 0)
        p_left[own] = _p_left(model, parameters, lean[own])
    names = [each.name for each in model.weights if each.name != STIMULUS_STICKINESS.name]
    values, outcome = pairs[:, 0], choices["reward"]
    if len(names) > 1:
        values = np.einsum("kt,tks->ts", weights[: len(model.weights)], pairs)
    if names == [each.name for each in SENSITIVITIES]:
        outcome = outcome * weights[0] - (1 - outcome) * weights[1]
    elif len(names) > 1 or names[0] == DRIFT.name:
        outcome = np.full(len(choices), np.nan)
    if WHOLE.name in names:
        values = np.full(values.shape, np.nan)
    return pd.DataFrame(
        {
            "value_left": values[:, LEFT],
            "value_right": values[:, RIGHT],
            "p_left": p_left,
            "prediction_error": outcome - values[np.arange(len(values)), choices["choice"]],
        }
    )


def _p_left(model: Model, parameters: Mapping[str, float], lean: Floats) -> Floats:
    if not model.response:
        return from_scale(lean, "logit")
    untimed = from_arrays(np.full(len(lean), LEFT), np.zeros(len(lean)))
    response = response_of(model, parameters)
    return np.exp(log_densities(compile_passages().address, untimed, lean, *response))


def response_of(model: Model, parameters: Mapping[str, float]) -> list[float]:
    """A diffusion model's boundary, start point, non-decision time and contaminant share."""
    values = {**model.fixed, **parameters}
    return [float(values[each.name]) for each in model.response]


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
        seen, unseen = choices.copy(), choices.copy()
        seen["sign"][fold_of == fold] = unseen["sign"][fold_of != fold] = 0
        modes = {v: highest_mode(v, seen, weak_prior(v), NO_COVARIANCE) for v in variants}
        variant, mode = max(modes.items(), key=lambda pair: pair[1].log_posterior)
        total += log_likelihoods(bind(variant, unseen), mode.natural[None])[0]
    return float(total) if np.isfinite(total) else None
