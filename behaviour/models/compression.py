"""The resource-bounded learner (Bari et al. 2025, equations 1 to 3).

π(a | s) ∝ P(a) · exp(β Q(s, a)), where P(a) follows the learner's own policy.
"""

import math
from dataclasses import replace

from behaviour.models.model import Model, Record, Rule, State
from behaviour.models.parameters import INVERSE_TEMPERATURE, WHOLE, Parameter, steps
from behaviour.models.reward import LAYOUT, LEAN, RICH, SLOW_ALPHA

# Where things lie in the state, after the log-odds. The last four are not carried over.
VALUE = 2
MARGINAL = VALUE + 4
POWERS = MARGINAL + 2  # a pair: the powers of 10 that the two gains were last worked out for
BETA_GAIN, RATE_GAIN = POWERS + 2, POWERS + 3

# Perseveration feeds on itself. These keep the log-odds finite when it runs away.
_RAREST, _MOST_LOG_ODDS = 1e-100, 300.0
_LN_10 = math.log(10)


def start(p: Record, state: State) -> None:
    state[MARGINAL + RICH] = state[MARGINAL + LEAN] = 0.5
    state[BETA_GAIN] = state[RATE_GAIN] = 1.0


def look(p: Record, state: State, trial: Record) -> None:
    """The trial's score x multiplies two parameters by 10^(s·x). A rate stops at 1."""
    if p.scaled:
        of_beta, of_rate = (
            p.scaling_inverse_temperature * trial.x,
            p.scaling_perseveration * trial.x,
        )
        if of_beta != state[POWERS] or of_rate != state[POWERS + 1]:
            state[POWERS], state[POWERS + 1] = of_beta, of_rate
            state[BETA_GAIN] = math.exp(min(_LN_10 * of_beta, _MOST_LOG_ODDS))
            state[RATE_GAIN] = math.exp(min(_LN_10 * of_rate, _MOST_LOG_ODDS))
    shown = VALUE + 2 * trial.stimulus
    habit = math.log(state[MARGINAL + RICH] / state[MARGINAL + LEAN])
    beta = p.inverse_temperature * state[BETA_GAIN]
    state[RICH] = beta * (state[shown + RICH] - state[shown + LEAN]) + habit


def learn(p: Record, state: State, trial: Record) -> None:
    """The value moves toward the outcome, and the marginal toward the policy just followed."""
    place = VALUE + 2 * trial.stimulus + trial.choice
    state[place] += p.alpha * (trial.reward - state[place])
    if trial.watched:  # a forced response follows no policy, so it builds no habit
        return
    odds = math.exp(min(state[RICH], _MOST_LOG_ODDS))
    rate = min(p.alpha_perseveration * state[RATE_GAIN], 1.0)
    kept, gained = 1 - rate, rate / (1 + odds)
    state[MARGINAL + RICH] = kept * state[MARGINAL + RICH] + gained * odds + _RAREST
    state[MARGINAL + LEAN] = kept * state[MARGINAL + LEAN] + gained + _RAREST


def _scaling(name: str, of: Parameter, sd: float) -> Parameter:
    description = f"Change in log₁₀ {of.name} for each unit of the score"
    grid = steps(-2 * sd, 2 * sd, sd)
    return Parameter(name, "identity", (0.0, sd), grid, description, label=f"{of.label} scaling")


ALPHA_PERSEVERATION = Parameter(
    "alpha_perseveration",
    "logit",
    (-4.5, 1.5),
    (0.0001, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5),
    "Rate at which the habit P(response) follows the policy",
    label="Perseveration rate",
)
_PLAIN = (
    replace(SLOW_ALPHA, prior=(-2.0, 1.5)),
    ALPHA_PERSEVERATION,
    replace(INVERSE_TEMPERATURE, prior=(math.log(5), 1.0)),
)
_SCALINGS = (
    _scaling("scaling_perseveration", ALPHA_PERSEVERATION, 1.0),
    _scaling("scaling_inverse_temperature", INVERSE_TEMPERATURE, 0.25),
)
_READS = (*(each.name for each in (*_PLAIN, *_SCALINGS)), "scaled")
RESOURCE_BOUNDED = Rule(learn, _READS, start, RATE_GAIN + 1, POWERS, look, needs=("stimulus",))

COMPRESSION = Model(
    "compression",
    RESOURCE_BOUNDED,
    _PLAIN,
    weights=(WHOLE,),
    terms=(),
    fixed={"scaled": 0.0} | {each.name: 0.0 for each in _SCALINGS},
    layout=LAYOUT,
    correlated=False,
)
COMPRESSION_SCALED = replace(
    COMPRESSION,
    name="compression-scaled",
    rule=replace(RESOURCE_BOUNDED, needs=("stimulus", "x")),
    learning=(*_PLAIN, *_SCALINGS),
    fixed={"scaled": 1.0},
)

MODELS = (COMPRESSION, COMPRESSION_SCALED)
