"""Learning from free and from forced choices (Rupprechter 2020, chapter 5, Table S1).

A forced trial is learned from, and adds nothing to the likelihood.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from behaviour.models.model import Model, Record, Rule, State
from behaviour.models.parameters import ALPHA, INVERSE_TEMPERATURE, KAPPA, Parameter, rate
from behaviour.models.trial import Layout

if TYPE_CHECKING:
    from pandas import DataFrame, Series

RICH, LEAN = 0, 1

ALPHA_FREE = rate("alpha_free", "Learning rate after a free choice", label="Learning rate, free")
ALPHA_FORCED = rate(
    "alpha_forced", "Learning rate after a forced choice", label="Learning rate, forced"
)
SENSITIVITIES = tuple(
    replace(
        INVERSE_TEMPERATURE,
        name=f"sensitivity_{kind}",
        description=f"Worth of a reward after a {kind} choice",
        label=f"Reward sensitivity, {kind}",
        unit="log-odds",
    )
    for kind in ("free", "forced")
)


def is_forced(trials: "DataFrame") -> "Series":
    """A forced trial that was not answered is an omission, and has no outcome."""
    return (trials["forced"] == 1) & trials["choice"].notna()


LAYOUT = Layout(("rich", "lean"), watched=is_forced)


def learn(p: Record, state: State, trial: Record) -> None:
    alpha = p.alpha_forced if trial.watched else p.alpha_free
    state[trial.choice] += alpha * (trial.reward - state[trial.choice])


def learn_in_parts(p: Record, state: State, trial: Record) -> None:
    """V += α (ρ r − V), where ρ depends on who chose.

    V is kept as ρ_free · state[option] + ρ_forced · state[2 + option], so that each ρ is a weight.
    """
    alpha = p.alpha_forced if trial.watched else p.alpha_free
    for forced in range(2):
        outcome = trial.reward if forced == trial.watched else 0.0
        state[2 * forced + trial.choice] += alpha * (outcome - state[2 * forced + trial.choice])


def start_in_parts(p: Record, state: State) -> None:
    """With equal sensitivities, the parts then add up to the values of `learn`."""
    for i in range(4):
        state[i] = p.start_value / 2


BY_RATE = Rule(learn, reads=("alpha_free", "alpha_forced"))
BY_WORTH = Rule(learn_in_parts, BY_RATE.reads, start_in_parts, size=4)


def _model(name: str, rule: Rule, *learning: Parameter, **fixed: float) -> Model:
    weights = SENSITIVITIES if rule is BY_WORTH else (INVERSE_TEMPERATURE,)
    shared = dict.fromkeys(rule.reads, ALPHA.name) if ALPHA in learning else {}
    return Model(name, rule, learning, weights, (), fixed, shared, layout=LAYOUT)


TWO_RATES = _model("choice-two-rates", BY_RATE, ALPHA_FREE, ALPHA_FORCED)
# It has no bias toward an option, because a liking for the rich one can only have been learned.
BASELINE = replace(
    _model("choice-no-learning", BY_RATE, alpha_free=0, alpha_forced=0, inverse_temperature=1),
    terms=(KAPPA,),
)
MODELS: tuple[Model, ...] = (
    _model("choice-free-only", BY_RATE, ALPHA_FREE, alpha_forced=0.0),
    _model("choice-one-rate", BY_RATE, ALPHA),
    TWO_RATES,
    _model("choice-two-sensitivities", BY_WORTH, ALPHA),
    _model("choice-two-of-each", BY_WORTH, ALPHA_FREE, ALPHA_FORCED),
    BASELINE,
)
