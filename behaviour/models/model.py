"""What a model is: a learning rule, its parameters, and the terms of the choice rule.

    log-odds(left) = Σ weight · (value_left − value_right) + kappa · previous + side_bias

For fixed learning parameters this is a logistic regression, which the fitting methods rely on.
In a diffusion model the same sum is the drift.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from behaviour.errors import InputError
from behaviour.models.parameters import (
    BETA,
    CARRY_OVER,
    DIFFUSION,
    KAPPA,
    SIDE_BIAS,
    WHOLE,
    Parameter,
)
from behaviour.models.trial import LEFT, RIGHT, TWO_SIDES, Layout

MAX_GRID_POINTS = 2_000_000  # of the learning parameters, and of the weights

# A rule's functions are compiled, so they take records whose fields are known only then.
Record = Any
State = Any


def start_level(p: Record, state: State) -> None:
    """Both sides start at the start value."""
    state[LEFT] = state[RIGHT] = p.start_value


def look_at_nothing(p: Record, state: State, trial: Record) -> None:
    """The values do not depend on what the trial shows."""


@dataclass(frozen=True)
class Rule:
    """How the state of a learner changes from trial to trial.

    `learn(p, state, trial)` changes `state` in place after each choice. It reads the parameters
    named in `reads` as `p.alpha`, and `trial.choice` (LEFT or RIGHT) and `trial.reward` (0 or 1).
    `start(p, state)` fills a state of zeros at the start of a session.

    `state` holds `size` numbers. It opens with the values of left and right, one such pair for
    each of the model's weights. `carried` is how many of the leading numbers `carry_over` applies
    to (all by default); the rest start afresh in each session.

    `look(p, state, trial)` runs before each choice, and writes those pairs from the rest of the
    state and from what the trial shows, but never from its choice or reward. `learn` finds them as
    it left them. `needs` names the optional fields of TRIAL that the rule reads, and `stimuli` is
    how many stimuli its state has room for.

    `learn` is not called for a trial whose reward is missing, unless the rule
    `takes_missing_reward` and so checks for NaN itself.
    """

    learn: Callable[[Record, State, Record], None]
    reads: tuple[str, ...]
    start: Callable[[Record, State], None] = start_level
    size: int = 2
    carried: int | None = None
    look: Callable[[Record, State, Record], None] = look_at_nothing
    needs: tuple[str, ...] = ()
    stimuli: int = 2
    takes_missing_reward: bool = False
    # Of the other files that a user's rule was loaded with, so that an edit to one recompiles it.
    files_digest: str = ""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The fields of `p`."""
        return (*self.reads, CARRY_OVER.name, "start_value")


@dataclass(frozen=True, eq=False)
class Model:
    """A rule with its `learning` parameters, a weight for each pair of values, and `terms`.

    `terms` may hold KAPPA and SIDE_BIAS. `fixed` holds parameters, or other inputs of the rule,
    at a value. `shared` makes one parameter serve for an input of another name. With
    `weights=(WHOLE,)`, the rule's own `state[LEFT] − state[RIGHT]` is the log-odds.
    `response=DIFFUSION` makes it a diffusion model of choices and their times.
    """

    name: str
    rule: Rule
    learning: tuple[Parameter, ...]
    weights: tuple[Parameter, ...] = (BETA,)
    terms: tuple[Parameter, ...] = (KAPPA,)
    fixed: Mapping[str, float] = field(default_factory=dict)
    shared: Mapping[str, str] = field(default_factory=dict)
    response: tuple[Parameter, ...] = ()
    layout: Layout = TWO_SIDES
    correlated: bool = True  # whether `em` learns how the parameters go together between animals

    def __post_init__(self) -> None:
        if any(each.name == WHOLE.name for each in self.weights):
            object.__setattr__(self, "fixed", {**self.fixed, WHOLE.name: 1.0})
        if [each.name for each in self.response] not in ([], [each.name for each in DIFFUSION]):
            raise InputError(f"The response of {self.name} can only be DIFFUSION.")
        learning = {each.name for each in self.learning}
        for name in self.rule.reads:
            if self.shared.get(name, name) not in {*learning, *self.fixed}:
                raise InputError(f"The rule of {self.name} reads {name}, which the model lacks.")
        if not self.weights or self.rule.size < 2 * len(self.weights):
            raise InputError(f"{self.name} needs a weight, and two state values for each weight.")
        if any(term.name not in (KAPPA.name, SIDE_BIAS.name) for term in self.terms):
            raise InputError(f"The terms of {self.name} can only be kappa and side_bias.")

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The free parameters: those of learning, the weights, the terms, and the response's."""
        every = (*self.learning, *self.weights, *self.terms, *self.response)
        return tuple(each for each in every if each.name not in self.fixed)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.parameters)

    @property
    def explains(self) -> str:
        """Likelihoods can be compared only between models that explain the same data."""
        return "choices and times" if self.response else "choices"

    @property
    def links_sessions(self) -> bool:
        """Whether one session's learning reaches the next, so that their order matters."""
        return bool(self.learning) and self.sources[CARRY_OVER.name] != 0

    @cached_property
    def data_layout(self) -> Layout:
        """Its `layout`, but diffusion without learning needs no rewards, as in HDDM files."""
        ignores_rewards = self.response and not self.rule.reads
        return replace(self.layout, feedback=False) if ignores_rewards else self.layout

    @cached_property
    def n_learning(self) -> int:
        """How many of the free parameters belong to the rule."""
        return sum(each.name not in self.fixed for each in self.learning)

    @cached_property
    def sources(self) -> dict[str, str | float]:
        """For each input of the rule, then each other parameter: a free parameter or a constant."""
        constants = {CARRY_OVER.name: 0.0, "start_value": 0.0, **self.fixed}
        others = (*self.weights, *self.terms, *self.response)
        inputs = (*self.rule.inputs, *(each.name for each in others))
        names = {each: self.shared.get(each, each) for each in inputs}
        return {
            each: name if name in self.names else float(constants[name])
            for each, name in names.items()
        }

    @cached_property
    def within_session(self) -> "Model":
        """The model for a single session, in which there is nothing to carry over."""
        return self.fix(carry_over=0.0) if CARRY_OVER.name in self.names else self

    def fix(self, **values: float) -> "Model":
        """The same model with some parameters held at a value."""
        for name, value in values.items():
            (CARRY_OVER if name == CARRY_OVER.name else self.parameter(name)).check(value)
        return replace(self, fixed={**self.fixed, **values})

    def require_grid(self) -> None:
        """Refuse a model that the grid method cannot fit."""
        if self.response:
            raise InputError(f"{self.name} is a diffusion model, and has no grid. Use map or em.")
        lengths = [len(each.grid) for each in self.parameters]
        size = max(math.prod(lengths[: self.n_learning]), math.prod(lengths[self.n_learning :]))
        if size > MAX_GRID_POINTS:
            raise InputError(
                f"The grid of {self.name} is too fine: {size:,} combinations of its learning "
                f"parameters or of its weights, and the limit is {MAX_GRID_POINTS:,}. Take longer "
                "steps, or use the map method."
            )

    def parameter(self, name: str) -> Parameter:
        if name not in self.names:
            raise InputError(
                f"{self.name} has no free parameter {name!r}. It has {', '.join(self.names)}."
            )
        return self.parameters[self.names.index(name)]

    def vector(self, values: Mapping[str, float]) -> np.ndarray:
        """Checked natural values, in the order of `parameters`."""
        for name, value in values.items():
            self.parameter(name).check(value)
        if missing := [name for name in self.names if name not in values]:
            raise InputError(f"{self.name} also needs a value for {', '.join(missing)}.")
        return np.array([values[name] for name in self.names], dtype=float)

    def configured(
        self,
        *,
        start_value: float | None = None,
        grids: Mapping[str, tuple[float, ...]] | None = None,
        priors: Mapping[str, tuple[float, float]] | None = None,
    ) -> "Model":
        """The same model with other settings. Those for parameters that it lacks are ignored."""

        def changed(parameter: Parameter) -> Parameter:
            grid = tuple((grids or {}).get(parameter.name, parameter.grid))
            for value in grid:
                parameter.check(value)
            prior = (priors or {}).get(parameter.name, parameter.prior)
            return replace(parameter, grid=grid, prior=prior)

        return replace(
            self,
            learning=tuple(map(changed, self.learning)),
            weights=tuple(map(changed, self.weights)),
            terms=tuple(map(changed, self.terms)),
            response=tuple(map(changed, self.response)),
            fixed=self.fixed if start_value is None else {**self.fixed, "start_value": start_value},
        )
