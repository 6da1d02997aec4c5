"""Any model plays a task whose trials are laid down in advance.

A task that reacts to the animal loops over `kernels.player.choose` itself, as reversal does.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from behaviour.fitting.choices import Choices
from behaviour.fitting.kernels.learner import Floats, bind
from behaviour.fitting.kernels.player import play_through
from behaviour.fitting.response_times import draw_times
from behaviour.models.model import Model
from behaviour.models.parameters import KAPPA, SIDE_BIAS


def habits_of(model: Model, parameters: Mapping[str, float]) -> Floats:
    """What `choose` takes: room for the weights, then kappa and the side bias."""
    values = {**model.fixed, **parameters}
    used = {each.name: values[each.name] for each in model.terms}
    terms = [used.get(each.name, 0.0) for each in (KAPPA, SIDE_BIAS)]
    return np.array([0.0] * len(model.weights) + terms)


def play(
    model: Model,
    parameters: Mapping[str, float],
    planned: Choices,
    pays: ArrayLike,
    random: np.random.Generator,
    repeats: int = 1,
) -> Choices:
    """The `planned` trials with the model's choices and rewards, as (repeats, trials) records.

    Each row can be fitted as it is, and is played by a learner that starts afresh. `pays` is the
    probability of a reward for each of the two choices, as (trials, 2) or (2,). A watched trial
    keeps its planned choice, and is paid in the same way. Only a diffusion model gives times.
    """
    natural, habits = model.vector(parameters), habits_of(model, parameters)
    pays = np.broadcast_to(np.asarray(pays, dtype=float), (len(planned), 2)).copy()
    planned = planned.copy()
    planned["starts_session"][:1], planned["response_time"] = True, np.nan
    learner, played = bind(model, planned.copy()), np.tile(planned, (repeats, 1))
    for run in played:
        play_through(learner, natural, habits, pays, random.random((len(planned), 2)))
        for name in ("choice", "reward", "sign", "previous"):
            run[name] = learner.trials[name]
        if model.response:
            run["response_time"] = draw_times(model, parameters, run, random)
    return played
