"""The models' parameters: what they mean, their scale, their prior and their grid."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from behaviour.errors import InputError

Scale = Literal["identity", "log", "logit"]
MAX_STEPS = 100_000


def to_scale(values: ArrayLike, scale: Scale) -> NDArray[np.float64]:
    """Natural values on the unbounded scale where priors lie and groups are tested."""
    values = np.asarray(values, dtype=float)
    if scale == "identity":
        return values
    with np.errstate(divide="ignore"):
        return np.log(values) if scale == "log" else np.log(values) - np.log1p(-values)


def from_scale(values: ArrayLike, scale: Scale) -> NDArray[np.float64]:
    """The inverse of `to_scale`."""
    values = np.asarray(values, dtype=float)
    if scale == "identity":
        return values
    return np.exp(values) if scale == "log" else np.exp(-np.logaddexp(0, -values))


def on_scale(name: str, scale: str) -> str:
    """A label such as logit(alpha)."""
    return name if scale == "identity" else f"{scale}({name})"


def steps(first: float, last: float, step: float) -> tuple[float, ...]:
    """`first`, `first + step` and so on, as far as `last`: MATLAB's `first:step:last`."""
    if not (last - first) / step < MAX_STEPS:
        raise InputError(f"{first:g} to {last:g} by {step:g} is over {MAX_STEPS:,} values.")
    count = math.floor((last - first) / step + 1e-9) + 1
    return tuple(round(first + step * index, 12) + 0.0 for index in range(count))


@dataclass(frozen=True)
class Parameter:
    """One number of a model.

    `prior` is the mean and SD of a normal distribution on `scale`. `grid` holds natural values,
    ascending. A weight that `divides` is a temperature. A `discrete` parameter takes only the
    values of its grid, which every method tries one by one. `description` says what it means,
    `label` names it on a figure, and `unit` is that of its natural values, if they have one.
    """

    name: str
    scale: Scale
    prior: tuple[float, float]
    grid: tuple[float, ...]
    description: str = ""
    divides: bool = False
    discrete: bool = False
    label: str = ""
    unit: str = ""

    def __post_init__(self) -> None:
        if not self.grid or list(self.grid) != sorted(set(self.grid)):
            raise InputError(f"The grid of {self.name} must hold values in ascending order.")
        if not (math.isfinite(self.prior[0]) and 0 < self.prior[1] < math.inf):
            raise InputError(f"The prior of {self.name} needs a finite mean and an SD above 0.")
        self.check(self.grid[0])
        self.check(self.grid[-1])

    def check(self, value: float) -> None:
        """Refuse a value that this parameter cannot take."""
        if self.discrete:
            allowed = value in self.grid
            wanted = "one of " + ", ".join(f"{each:g}" for each in self.grid)
        else:
            allowed, wanted = {
                "identity": (math.isfinite(value), "a finite number"),
                "log": (0 < value < math.inf, "above 0"),
                "logit": (0 <= value <= 1, "between 0 and 1"),
            }[self.scale]
        if not allowed:
            raise InputError(f"{self.name} cannot be {value:g}: it must be {wanted}.")


def rate(name: str, description: str = "", *, label: str = "") -> Parameter:
    """A parameter between 0 and 1, with the prior and the grid of a learning rate."""
    return Parameter(name, "logit", (-0.5, 1.5), steps(0.001, 1, 0.05), description, label=label)


_SHAPES = (0.5, 1.0, 3.0, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0)

ALPHA = rate("alpha", "Learning rate", label="Learning rate α")
ALPHA_REWARD = rate(
    "alpha_reward", "Learning rate after a reward", label="Learning rate after reward"
)
ALPHA_NONREWARD = rate(
    "alpha_nonreward", "Learning rate after no reward", label="Learning rate after no reward"
)
ALPHA_FORGET = rate(
    "alpha_forget", "Rate at which the value of the side not chosen decays", label="Forgetting rate"
)
HAZARD = Parameter(
    "hazard",
    "logit",
    (-1.5, 1.5),
    steps(0.001, 0.99, 0.02),
    "Share of the belief that returns to the prior on each trial",
    label="Hazard rate",
)
MEMORY = Parameter(
    "memory",
    "identity",
    (5.5, 3.0),
    steps(1, 10, 1),
    "Number of recent outcomes that enter each update",
    discrete=True,
    label="Memory",
    unit="trials",
)
PRIOR_A = Parameter(
    "prior_a",
    "log",
    (0.5, 1.5),
    _SHAPES,
    "Beta prior: weight for left paying",
    label="Prior for left",
)
PRIOR_B = Parameter(
    "prior_b",
    "log",
    (0.5, 1.5),
    _SHAPES,
    "Beta prior: weight for right paying",
    label="Prior for right",
)
CARRY_OVER = Parameter(
    "carry_over",
    "logit",
    (0.0, 1.5),
    (0.001, 0.2, 0.4, 0.6, 0.8, 0.999),
    "Share of what was learned that is kept from one session to the next",
    label="Carry-over",
)
BETA = Parameter(
    "beta",
    "log",
    (math.log(0.3), 1.0),
    steps(0.005, 5, 0.15),
    "Temperature: it divides the values, so a high one means more random choices",
    divides=True,
    label="Temperature β",
)
REWARD_SENSITIVITY = Parameter(
    "reward_sensitivity",
    "identity",
    (2.0, 3.0),
    steps(-2, 10, 0.25),
    "Worth of a reward",
    label="Reward sensitivity",
    unit="log-odds",
)
AVERSION_SENSITIVITY = Parameter(
    "aversion_sensitivity",
    "identity",
    (0.0, 3.0),
    steps(-5, 5, 0.25),
    "Cost of no reward",
    label="Aversion sensitivity",
    unit="log-odds",
)
KAPPA = Parameter(
    "kappa",
    "identity",
    (0.0, 2.0),
    steps(-1, 1, 0.1),
    "Stickiness: log-odds added to the side chosen last",
    label="Stickiness κ",
    unit="log-odds",
)
SIDE_BIAS = Parameter(
    "side_bias",
    "identity",
    (0.0, 1.0),
    steps(-2, 2, 0.2),
    "Log-odds added to the left side",
    label="Side bias",
    unit="log-odds",
)

INVERSE_TEMPERATURE = Parameter(
    "inverse_temperature",
    "log",
    (-math.log(0.3), 1.0),
    steps(0.25, 20, 0.25),
    "Inverse temperature: it multiplies the values, so a high one means less random choices",
    label="Inverse temperature",
)
STIMULUS_STICKINESS = Parameter(
    "kappa_stimulus",
    "identity",
    KAPPA.prior,
    steps(-2, 2, 0.2),
    "Stickiness: log-odds added to the stimulus chosen last",
    label="Stimulus stickiness",
    unit="log-odds",
)
EXPERIENCE_DECAY = rate(
    "experience_decay", "Share of a stimulus's experience that is kept", label="Experience decay"
)
PAYOFF_DECAY = rate(
    "payoff_decay", "Share of a stimulus's past payoffs that is kept", label="Payoff decay"
)
# The weight of a rule that works out the log-odds itself. It is never free.
WHOLE = Parameter("whole", "identity", (1.0, 1.0), (1.0,))

# Diffusion models are not fitted on a grid, so theirs hold one typical value.
DRIFT = Parameter(
    "drift",
    "identity",
    (0.0, 2.0),
    (1.0,),
    "Evidence a second toward the correct choice",
    label="Drift rate",
    unit="1/s",
)
DRIFT_SCALE = Parameter(
    "drift_scale",
    "log",
    (math.log(2), 1.0),
    (2.0,),
    "Drift for a difference in value of 1",
    label="Drift scale",
    unit="1/s",
)
BOUNDARY = Parameter(
    "boundary",
    "log",
    (math.log(2), 1.0),
    (2.0,),
    "Distance between the two boundaries",
    label="Boundary separation",
)
START_POINT = Parameter(
    "start_point",
    "logit",
    (0.0, 1.0),
    (0.5,),
    "Where evidence starts: above 0.5 is nearer left",
    label="Start point",
)
NON_DECISION_TIME = Parameter(
    "non_decision_time",
    "log",
    (math.log(0.4), 1.0),
    (0.4,),
    "Seconds to perceive and to move",
    label="Non-decision time",
    unit="s",
)
CONTAMINANT = Parameter(
    "contaminant",
    "logit",
    (-3.5, 1.5),
    (0.03,),
    "Share of responses that are not decisions",
    label="Contaminant share",
)
DIFFUSION = (BOUNDARY, START_POINT, NON_DECISION_TIME, CONTAMINANT)
