"""Values learned by watching, and weighed against an offer (Rupprechter 2020, Table 3.2).

    log-odds(stimulus) = inverse_temperature · (the stimulus's value − the offered probability)

After that pair, the state holds what is known of each stimulus. A decision teaches nothing.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from behaviour.models.model import Model, Record, Rule, State
from behaviour.models.parameters import (
    ALPHA,
    ALPHA_NONREWARD,
    ALPHA_REWARD,
    INVERSE_TEMPERATURE,
    PRIOR_A,
    PRIOR_B,
    Parameter,
    steps,
)
from behaviour.models.trial import Layout

if TYPE_CHECKING:
    from pandas import DataFrame, Series

STIMULUS, OFFER = 0, 1
MAX_STIMULI = 512  # in one fit
_FIRST = 2

INITIAL_VALUE = Parameter(
    "initial_value",
    "logit",
    (0.0, 1.5),
    steps(0.05, 0.95, 0.05),
    "Value of an unseen stimulus",
    label="Initial value",
)
RETENTION = Parameter(
    "retention",
    "logit",
    (1.5, 1.5),
    (*steps(0.02, 0.98, 0.02), 0.999),
    "Memory: share of a stimulus's rewards still counted after it is seen once more",
    label="Retention",
)
REWARD_WORTH = Parameter(
    "reward_worth",
    "log",
    (0.0, 0.5),
    steps(0.25, 3, 0.05),
    "Worth of a watched reward",
    label="Reward worth",
)
PRIOR_REWARDS = replace(
    PRIOR_A, name="prior_rewards", description="Beta prior: rewards imagined", label="Prior rewards"
)
PRIOR_NONREWARDS = replace(
    PRIOR_B,
    name="prior_nonrewards",
    description="Beta prior: non-rewards imagined",
    label="Prior non-rewards",
)
# Differences in probability are small, so the weight on them is larger than in other tasks.
_WEIGHT = replace(INVERSE_TEMPERATURE, prior=(math.log(5), 1.0))


def is_watched(trials: "DataFrame") -> "Series":
    return trials["offered"].isna()


LAYOUT = Layout(
    ("stimulus", "offer"), stimulus="stimulus", x="offered", watched=is_watched, feedback=False
)


def look_at_value(p: Record, state: State, trial: Record) -> None:
    """The state holds how far each value has moved from the initial one."""
    state[STIMULUS] = p.initial_value + state[_FIRST + trial.stimulus]
    state[OFFER] = 0.0 if trial.watched else trial.x


def learn_from_error(p: Record, state: State, trial: Record) -> None:
    """The value moves toward the outcome. The table's ε⁻ term has the wrong sign."""
    if trial.watched:
        alpha = p.alpha_reward if trial.reward > 0 else p.alpha_nonreward
        state[_FIRST + trial.stimulus] += alpha * (trial.reward - state[STIMULUS])


def look_at_tally(p: Record, state: State, trial: Record) -> None:
    """Rewards over sightings, each with the prior's added. Leaky's V/4 is for four sightings."""
    at = _FIRST + 2 * trial.stimulus
    sightings = state[at + 1] + p.prior_rewards + p.prior_nonrewards
    rewards = p.reward_worth * state[at] + p.prior_rewards
    state[STIMULUS] = rewards / sightings if sightings > 0 else 0.0
    state[OFFER] = 0.0 if trial.watched else trial.x


def add_to_tally(p: Record, state: State, trial: Record) -> None:
    if trial.watched:
        at = _FIRST + 2 * trial.stimulus
        state[at] = p.retention * state[at] + trial.reward
        state[at + 1] += 1


ERROR_DRIVEN = Rule(
    learn_from_error,
    reads=("initial_value", "alpha_reward", "alpha_nonreward"),
    size=_FIRST + MAX_STIMULI,
    look=look_at_value,
    needs=("stimulus", "x"),
    stimuli=MAX_STIMULI,
)
TALLY = replace(
    ERROR_DRIVEN,
    learn=add_to_tally,
    look=look_at_tally,
    reads=("retention", "reward_worth", "prior_rewards", "prior_nonrewards"),
    size=_FIRST + 2 * MAX_STIMULI,
)


def _model(name: str, rule: Rule, *learning: Parameter, **fixed: float) -> Model:
    shared = {"alpha_reward": "alpha", "alpha_nonreward": "alpha"} if ALPHA in learning else {}
    return Model(name, rule, learning, (_WEIGHT,), (), fixed, shared, layout=LAYOUT)


_RATES = (ALPHA_REWARD, ALPHA_NONREWARD)
_NO_PRIOR = {"prior_rewards": 0.0, "prior_nonrewards": 0.0}

LEAKY = _model("leaky", TALLY, RETENTION, reward_worth=1.0, **_NO_PRIOR)
BASELINE = _model(
    "pavlovian-no-learning", ERROR_DRIVEN, INITIAL_VALUE, alpha_reward=0.0, alpha_nonreward=0.0
)
MODELS: tuple[Model, ...] = (
    _model("rl-basic", ERROR_DRIVEN, INITIAL_VALUE, ALPHA),
    _model("rl-learning", ERROR_DRIVEN, INITIAL_VALUE, *_RATES),
    _model("rl-unbiased", ERROR_DRIVEN, ALPHA, initial_value=0.5),
    _model("rl-learning-unbiased", ERROR_DRIVEN, *_RATES, initial_value=0.5),
    LEAKY,
    _model("leaky-rho", TALLY, RETENTION, REWARD_WORTH, **_NO_PRIOR),
    _model("bayesian", TALLY, PRIOR_REWARDS, PRIOR_NONREWARDS, retention=1.0, reward_worth=1.0),
    BASELINE,
)
