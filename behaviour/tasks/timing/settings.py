"""The settings of the interval-timing simulation (Harhen and Bornstein 2023)."""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

from behaviour.errors import InputError

Extremes = Literal["after-cue", "from-cue", "largest", "at-reward"]
Width = Literal["time", "height"]

PAPER_GROUPS = {"control": (1.0, 2.0), "unpredictable": (10.0, 3.0)}
PAPER_RICHNESS = 0.75
# Learners × trials × steps × microstimuli: 250 times the paper's simulation.
MAX_WORK = 1e12
# Numbers held at once, for one learner's trials or for a table of all learners.
MAX_CELLS = 20_000_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The paper's values, then those that it leaves out. Times are steps, counted from 1.

    Parameters
    ----------
    groups
        For each group, the mean and SD of its learners' unpredictability, which is the SD of a
        learner's reward times. The first group is the reference. The paper's are control 1 2 and
        unpredictable 10 3.
    richness
        The probabilities of reward in the critical period. Each gets learners of its own.
    reward_sizes
        The sizes of the reward after the critical period. During it, the size is 1.
    learners
        In each group, at each richness.
    trials
        In the critical period.
    cue_step
        When the cue comes.
    mean_reward_step
        The centre of the reward times in the critical period.
    last_reward_step
        Reward times are truncated here and at the cue.
    test_reward_step
        When the reward comes after the critical period.
    learning_rate
        α.
    discount
        γ.
    eligibility_decay
        λ.
    microstimuli
        How many for each stimulus.
    basis_width
        σ, in units of the memory trace's height.
    trace_decay
        Not in the paper. The share of the memory trace that is left after each step.
    steps
        Not in the paper. The length of a trial; all traces are cleared between trials.
    reward_microstimuli
        Not in the paper. Whether a reward leaves a memory trace and microstimuli of its own.
    scale_by_height
        Not in the paper's equations. Whether microstimuli shrink with the trace, as in its Fig. 1.
    credit_present
        Let an error change the weights of its own step's microstimuli too, as eqs. 5 and 6 do if
        read literally. TD(λ) credits earlier steps only.
    extremes
        Not exact in the paper. Which prediction error stands for a trial. after-cue is the highest
        after the cue's step, or the lowest if there is no reward; from-cue counts that step too;
        largest is the furthest from zero after it; at-reward is the one when the reward is due.
    width
        Not in the paper. A microstimulus's SD, for imprecision. time is its spread over the
        steps; height is the SD of its heights.
    seed
        Of the random numbers.
    """

    groups: dict[str, tuple[float, float]] = field(default_factory=PAPER_GROUPS.copy)
    richness: tuple[float, ...] = (0.25, 0.55, PAPER_RICHNESS, 0.95)
    reward_sizes: tuple[float, ...] = (1.0, 2.0, 3.0, 4.0, 5.0)
    learners: int = 100
    trials: int = 1000
    cue_step: int = 10
    mean_reward_step: float = 30.0
    last_reward_step: int = 70
    test_reward_step: int = 50
    learning_rate: float = 0.01
    discount: float = 0.98
    eligibility_decay: float = 0.95
    microstimuli: int = 50
    basis_width: float = 0.08
    trace_decay: float = 0.985
    steps: int = 100
    reward_microstimuli: bool = True
    scale_by_height: bool = True
    credit_present: bool = False
    extremes: Extremes = "after-cue"
    width: Width = "time"
    seed: int = 0

    @property
    def main_richness(self) -> float:
        """The richness of the figures that show only one: the nearest to the paper's."""
        return min(self.richness, key=lambda each: abs(each - PAPER_RICHNESS))

    def check(self) -> None:
        """Refuse settings that make no sense, or that would take hours."""
        for name, (allowed, wanted) in self._rules().items():
            if not allowed:
                raise InputError(f"{name} cannot be {getattr(self, name)}: it must be {wanted}.")
        count = self.learners * len(self.groups) * len(self.richness)
        longest = max(self.steps, 2 * self.microstimuli, len(self.reward_sizes))
        if (
            count * self.trials * self.steps * self.microstimuli > MAX_WORK
            or max(count, self.trials, self.steps) * longest > MAX_CELLS
        ):
            raise InputError(
                f"{count:,} learners with {self.trials:,} trials of {self.steps:,} steps and "
                f"{self.microstimuli:,} microstimuli are too many for one run. Lower one of these."
            )

    def _rules(self) -> dict[str, tuple[bool, str]]:
        cue, last = self.cue_step, self.last_reward_step
        spreads = [each for pair in self.groups.values() for each in pair]
        return {
            "groups": (
                bool(spreads) and all(0 <= each < math.inf for each in spreads),
                "one or more, each with a mean and an SD of 0 or more",
            ),
            "richness": (_distinct_up_to(self.richness, 1), "distinct, above 0 and at most 1"),
            "reward_sizes": (
                _distinct_up_to(self.reward_sizes, 1e6),
                "distinct, above 0 and at most a million",
            ),
            **{n: (getattr(self, n) >= 1, "1 or more") for n in _COUNTS},
            "last_reward_step": (cue < last <= self.steps, _within(cue + 1, self.steps)),
            "mean_reward_step": (cue <= self.mean_reward_step <= last, _within(cue, last)),
            "test_reward_step": (
                cue < self.test_reward_step <= self.steps,
                _within(cue + 1, self.steps),
            ),
            **{n: (0 < getattr(self, n) <= 1, "above 0 and at most 1") for n in _SHARES},
            "eligibility_decay": (0 <= self.eligibility_decay <= 1, _within(0, 1)),
            "extremes": (self.extremes in get_args(Extremes), " or ".join(get_args(Extremes))),
            "width": (self.width in get_args(Width), " or ".join(get_args(Width))),
            "seed": (self.seed >= 0, "0 or more"),
        }


_COUNTS = ("learners", "trials", "steps", "cue_step", "microstimuli")
_SHARES = ("learning_rate", "discount", "basis_width", "trace_decay")


def _distinct_up_to(values: tuple[float, ...], most: float) -> bool:
    return 0 < len(values) == len(set(values)) and all(0 < each <= most for each in values)


def _within(low: float, high: float) -> str:
    return f"from {low:g} to {high:g}"
