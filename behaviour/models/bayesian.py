"""Bayesian learners (Zühlsdorff 2022, section 2.1.2).

The learner holds a belief about q = P(left pays) on 50 points. Left is worth E[q], and right
1 − E[q].
"""

import math

import numpy as np

from behaviour.models.model import Model, Record, Rule, State
from behaviour.models.parameters import HAZARD, MEMORY, PRIOR_A, PRIOR_B
from behaviour.models.trial import LEFT, RIGHT

POINTS = 50
Q = (np.arange(POINTS) + 0.5) / POINTS
NOT_Q = 1 - Q
LOG_Q, LOG_NOT_Q = np.log(Q), np.log1p(-Q)

# Where things lie in the state. RECENT holds the latest evidence as binary digits.
BELIEF = 2
PRIOR = BELIEF + POINTS
RECENT = PRIOR + POINTS
N_RECENT = RECENT + 1

_COUNTS = np.arange(int(MEMORY.grid[-1]) + 1)
# LIKELIHOOD[ones, zeros] = q^ones · (1 − q)^zeros
LIKELIHOOD = Q ** _COUNTS[:, None, None] * NOT_Q ** _COUNTS[None, :, None]
ONES = np.array([digits.bit_count() for digits in range(2 ** _COUNTS[-1])])


def start(p: Record, state: State) -> None:
    """The belief starts as the prior, a Beta(a, b) normalised over the points."""
    peak = -math.inf
    for i in range(POINTS):
        state[PRIOR + i] = (p.prior_a - 1) * LOG_Q[i] + (p.prior_b - 1) * LOG_NOT_Q[i]
        peak = max(peak, state[PRIOR + i])
    total = 0.0
    for i in range(POINTS):
        state[PRIOR + i] = math.exp(state[PRIOR + i] - peak)
        total += state[PRIOR + i]
    for i in range(POINTS):
        state[BELIEF + i] = state[PRIOR + i] = state[PRIOR + i] / total
        state[LEFT] += Q[i] * state[BELIEF + i]
    state[RIGHT] = 1 - state[LEFT]


def learn(p: Record, state: State, trial: Record) -> None:
    """Weigh the belief by the last `memory` outcomes, normalise, then mix in the prior."""
    evidence = int((trial.choice == LEFT) == (trial.reward > 0))
    n = min(int(state[N_RECENT]) + 1, int(p.memory))
    recent = (2 * int(state[RECENT]) + evidence) & ((1 << n) - 1)
    state[RECENT], state[N_RECENT] = recent, n
    ones, zeros = ONES[recent], n - ONES[recent]

    # The chance of one outcome is the value of the side that it favours, which saves a pass.
    total = state[LEFT] if evidence else state[RIGHT]
    if n > 1:
        # Over a slice: given a constant length, the compiler adds these one at a time.
        total, before = 0.0, state[BELIEF:PRIOR]
        for i in range(len(before)):
            total += before[i] * LIKELIHOOD[ones, zeros, i]
    hazard = p.hazard
    kept = (1 - hazard) / total
    # Each has its own sum: taking right as 1 − left would let rounding errors grow through `total`.
    left = right = 0.0
    for i in range(POINTS):
        belief = kept * state[BELIEF + i] * LIKELIHOOD[ones, zeros, i] + hazard * state[PRIOR + i]
        state[BELIEF + i] = belief
        left += Q[i] * belief
        right += NOT_Q[i] * belief
    state[LEFT], state[RIGHT] = left, right


BAYESIAN = Rule(
    learn, ("hazard", "memory", "prior_a", "prior_b"), start, size=N_RECENT + 1, carried=PRIOR
)

_UNIFORM = {"prior_a": 1.0, "prior_b": 1.0}

BL = Model("bl", BAYESIAN, (HAZARD,), fixed={"memory": 1.0, **_UNIFORM})
BL_MEMORY = Model("bl-memory", BAYESIAN, (HAZARD, MEMORY), fixed=_UNIFORM)
BL_PRIOR = Model("bl-prior", BAYESIAN, (HAZARD, PRIOR_A, PRIOR_B), fixed={"memory": 1.0})
