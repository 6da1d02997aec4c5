"""Diffusion models of choices and response times (Zühlsdorff 2022, sections 2.1.4 and 2.2.3).

Evidence with a variance of 1 a second drifts toward left, the upper boundary, at the rate that
other models take as the log-odds.
"""

import numpy as np
from numpy.typing import NDArray

from behaviour.models.model import Model, Record, Rule, State
from behaviour.models.parameters import ALPHA, DIFFUSION, DRIFT, DRIFT_SCALE
from behaviour.models.q_learning import ONE_RATE, Q_LEARNING
from behaviour.models.stimulus import STIMULUS_LEARNING, STIMULUS_STICKINESS
from behaviour.models.trial import LEFT, RIGHT

# A time outside these limits is a fault of the recording, and counts as missing.
FASTEST_S, SLOWEST_S = 0.05, 1000.0


def is_timed(response_time: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (response_time >= FASTEST_S) & (response_time <= SLOWEST_S)


def look(p: Record, state: State, trial: Record) -> None:
    """The evidence favours the correct choice."""
    state[LEFT], state[RIGHT] = trial.instructed == LEFT, trial.instructed == RIGHT


def learn(p: Record, state: State, trial: Record) -> None:
    """Nothing is learned."""


INSTRUCTED = Rule(learn, reads=(), look=look, needs=("instructed",))

DDM = Model("ddm", INSTRUCTED, (), (DRIFT,), (), response=DIFFUSION)
RLDDM = Model(
    "rlddm", Q_LEARNING, (ALPHA,), (DRIFT_SCALE,), (), shared=ONE_RATE, response=DIFFUSION
)
RLDDM_STIMULUS = Model(
    "rlddm-stim",
    STIMULUS_LEARNING,
    (ALPHA,),
    (DRIFT_SCALE, STIMULUS_STICKINESS),
    (),
    fixed={STIMULUS_STICKINESS.name: 0.0},
    shared=ONE_RATE,
    response=DIFFUSION,
)

MODELS = (DDM, RLDDM, RLDDM_STIMULUS)
