"""The learners of the probabilistic reward task (Huys et al. 2013; Kangas et al. 2024).

A value is kept in parts, so that every sensitivity is a weight. In log-odds,

    Q = reward_sensitivity · earned − aversion_sensitivity · missed + initial_bias · untried

where `untried` is the share of the start value that remains (the last term is for the rich
response only), and the three parts sum to 1.
"""

import math
from dataclasses import replace

from behaviour.models.model import Model, Record, Rule, State
from behaviour.models.parameters import (
    ALPHA,
    AVERSION_SENSITIVITY,
    CARRY_OVER,
    REWARD_SENSITIVITY,
    Parameter,
    steps,
)
from behaviour.models.trial import Layout

# Both the stimuli and the responses, in the order of their codes.
LABELS = ("rich", "lean")
RICH, LEAN = 0, 1
LAYOUT = Layout(
    choices=LABELS,
    stimulus="stimulus",
    other_stimulus=None,
    instructed="stimulus",
    x="score",
    stimuli=LABELS,
)

# Where things lie in the state: a pair for each weight, then two tables by stimulus and response.
REWARD, INSTRUCTION, INITIAL, AVERSION = 0, 2, 4, 6
EARNED = 8
UNTRIED = EARNED + 4


def start(p: Record, state: State) -> None:
    for place in range(4):
        state[UNTRIED + place] = 1.0


def look(p: Record, state: State, trial: Record) -> None:
    """The values of the stimulus shown, blended with the other's as far as it is in doubt."""
    shown = 2 * trial.stimulus if p.by_stimulus else 0
    other, doubt = 2 - shown, (1 - p.certainty) / 2
    for response in range(2):
        earned, untried = state[EARNED + shown + response], state[UNTRIED + shown + response]
        earned += doubt * (state[EARNED + other + response] - earned)
        untried += doubt * (state[UNTRIED + other + response] - untried)
        state[REWARD + response] = earned
        state[INSTRUCTION + response] = trial.stimulus == response
        state[INITIAL + response] = untried if response == RICH else 0.0
        state[AVERSION + response] = earned + untried - 1


def learn(p: Record, state: State, trial: Record) -> None:
    """The value of the response made, for the stimulus shown, moves toward the outcome."""
    place = (2 * trial.stimulus if p.by_stimulus else 0) + trial.choice
    state[EARNED + place] += p.alpha * (trial.reward - state[EARNED + place])
    state[UNTRIED + place] *= 1 - p.alpha


SIGNAL_DETECTION = Rule(
    learn, ("alpha", "certainty", "by_stimulus"), start, UNTRIED + 4, look=look, needs=("stimulus",)
)

# A bias builds up over hundreds of trials here, far more slowly than a reversal is learned.
SLOW_ALPHA = replace(ALPHA, prior=(-3.0, 1.5), grid=(0.001, 0.003, *steps(0.01, 0.5, 0.02)))
CERTAINTY = Parameter(
    "certainty",
    "logit",
    (0.0, 1.5),
    steps(0.05, 1, 0.1),
    "Certainty about the stimulus, 2ζ − 1: at 0 the values of both stimuli count equally",
    label="Certainty",
)
SENSITIVITY = replace(
    REWARD_SENSITIVITY, scale="log", prior=(math.log(3), 1.0), grid=steps(0.25, 12, 0.25)
)
INSTRUCTION_SENSITIVITY = Parameter(
    "instruction_sensitivity",
    "identity",
    (1.5, 1.5),
    steps(-1, 5, 0.25),
    "Log-odds added to the correct response",
    label="Instruction sensitivity",
    unit="log-odds",
)
INITIAL_BIAS = Parameter(
    "initial_bias",
    "identity",
    (0.0, 1.0),
    steps(-2, 2, 0.25),
    "Log-odds for the rich response before any learning",
    label="Initial bias",
    unit="log-odds",
)
_WEIGHTS = (SENSITIVITY, INSTRUCTION_SENSITIVITY, INITIAL_BIAS)


def _learner(
    name: str,
    learning: tuple[Parameter, ...],
    weights: tuple[Parameter, ...] = _WEIGHTS,
    **fixed: float,
) -> Model:
    # The rich stimulus stays the same from day to day, so an animal's sessions are one history.
    fixed = {CARRY_OVER.name: 1.0, "by_stimulus": 1.0, **fixed}
    return Model(
        name, SIGNAL_DETECTION, learning, weights, (), fixed, layout=LAYOUT, correlated=False
    )


STIMULUS_ACTION = _learner("prt-stimulus-action", (SLOW_ALPHA,), certainty=1.0)
BELIEF = _learner("prt-belief", (SLOW_ALPHA, CERTAINTY))
ACTION = _learner("prt-action", (SLOW_ALPHA,), certainty=1.0, by_stimulus=0.0)
PUNISHMENT = _learner(
    "prt-punishment", (SLOW_ALPHA,), (*_WEIGHTS, AVERSION_SENSITIVITY), certainty=1.0
)
NO_LEARNING = _learner("prt-no-learning", (), certainty=1.0, alpha=0.0, reward_sensitivity=1.0)

MODELS = (STIMULUS_ACTION, BELIEF, ACTION, PUNISHMENT, NO_LEARNING)
