"""Learners for tasks in which stimuli change sides (Zühlsdorff 2022, section 2.2.1).

Values belong to the stimuli. `look` lays those of the two on show over left and right.
"""

import math
from dataclasses import replace

from behaviour.models.model import Model, Record, Rule, State
from behaviour.models.parameters import (
    ALPHA,
    ALPHA_NONREWARD,
    ALPHA_REWARD,
    EXPERIENCE_DECAY,
    INVERSE_TEMPERATURE,
    KAPPA,
    PAYOFF_DECAY,
    STIMULUS_STICKINESS,
    Parameter,
)
from behaviour.models.q_learning import ONE_RATE
from behaviour.models.trial import LEFT, RIGHT, STIMULUS_FIELDS, UNKNOWN

MAX_STIMULI = 64  # in one fit

# Where things lie in the state, after the values on show.
CHOSEN_BEFORE = 2  # a pair: whether each side shows the stimulus that was chosen last
VALUE = 4
EXPERIENCE = VALUE + MAX_STIMULI
LAST_CHOSEN = EXPERIENCE + MAX_STIMULI


def start(p: Record, state: State) -> None:
    for i in range(MAX_STIMULI):
        state[VALUE + i], state[EXPERIENCE + i] = p.start_value, 1.0
    state[LAST_CHOSEN] = UNKNOWN


def look(p: Record, state: State, trial: Record) -> None:
    state[LEFT], state[RIGHT] = state[VALUE + trial.stimulus], state[VALUE + trial.other_stimulus]
    state[CHOSEN_BEFORE + LEFT] = state[LAST_CHOSEN] == trial.stimulus
    state[CHOSEN_BEFORE + RIGHT] = state[LAST_CHOSEN] == trial.other_stimulus


def learn(p: Record, state: State, trial: Record) -> None:
    """The value of the chosen stimulus moves toward the outcome."""
    chosen = trial.stimulus if trial.choice == LEFT else trial.other_stimulus
    if not math.isnan(trial.reward):
        alpha = p.alpha_reward if trial.reward > 0 else p.alpha_nonreward
        state[VALUE + chosen] += alpha * (trial.reward - state[VALUE + chosen])
    if not trial.watched:
        state[LAST_CHOSEN] = chosen


def learn_by_experience(p: Record, state: State, trial: Record) -> None:
    """Experience-weighted attraction (Camerer and Ho 1999), as in den Ouden et al. (2013)."""
    chosen = trial.stimulus if trial.choice == LEFT else trial.other_stimulus
    before = state[EXPERIENCE + chosen]
    after = state[EXPERIENCE + chosen] = p.experience_decay * before + 1
    state[VALUE + chosen] = (p.payoff_decay * before * state[VALUE + chosen] + trial.reward) / after


STIMULUS_LEARNING = Rule(
    learn,
    ("alpha_reward", "alpha_nonreward"),
    start,
    size=LAST_CHOSEN + 1,
    carried=LAST_CHOSEN,
    look=look,
    needs=STIMULUS_FIELDS,
    stimuli=MAX_STIMULI,
    takes_missing_reward=True,
)
ATTRACTION = replace(
    STIMULUS_LEARNING,
    learn=learn_by_experience,
    reads=("experience_decay", "payoff_decay"),
    takes_missing_reward=False,
)


def _q_learner(name: str, rates: tuple[Parameter, ...], *sticks_to: str) -> Model:
    return Model(
        name,
        STIMULUS_LEARNING,
        rates,
        weights=(INVERSE_TEMPERATURE, STIMULUS_STICKINESS),
        terms=(KAPPA,) if "side" in sticks_to else (),
        fixed={} if "stimulus" in sticks_to else {STIMULUS_STICKINESS.name: 0.0},
        shared=ONE_RATE if len(rates) == 1 else {},
    )


_TWO_RATES = (ALPHA_REWARD, ALPHA_NONREWARD)

# In the thesis's order.
MODELS = (
    _q_learner("rl1", (ALPHA,)),
    _q_learner("rl1-stim", (ALPHA,), "stimulus"),
    _q_learner("rl2", _TWO_RATES),
    _q_learner("rl2-side", _TWO_RATES, "side"),
    _q_learner("rl2-stim", _TWO_RATES, "stimulus"),
    _q_learner("rl2-side-stim", _TWO_RATES, "side", "stimulus"),
    Model("ewa", ATTRACTION, (EXPERIENCE_DECAY, PAYOFF_DECAY), (INVERSE_TEMPERATURE,), ()),
)
