"""A model makes choices: the step that every task's simulator takes, and the plainest loop."""

import math

import numpy as np

from behaviour.fitting.kernels.jit import inner, kernel
from behaviour.fitting.kernels.learner import Floats, Learner, load, response
from behaviour.fitting.kernels.rules import advance
from behaviour.fitting.kernels.wiener import reach
from behaviour.models.trial import LEFT


@inner
def choose(learner: Learner, natural: Floats, habits: Floats, t: int, chance: float) -> int:
    """Make choice `t` with a uniform `chance`, write it into `learner.trials` and return it.

    Call it for t = 0, 1, 2 …, after filling in what trial t shows and what trial t − 1 paid.
    `habits` is `simulation.habits_of`. A watched trial keeps the choice that it has.
    """
    trials, state, n_values = learner.trials, learner.state, learner.n_values
    if t == 0:
        load(learner, natural, habits[:n_values])
    previous = 0.0
    if not trials[t].starts_session:
        previous = trials[t - 1].previous if trials[t - 1].watched else trials[t - 1].sign
    trials[t].previous = previous
    advance(learner.address, learner.p, learner.p, state, trials, learner.design, 1, t, t + 1)
    if trials[t].watched:
        trials[t].sign = 0.0
        return trials[t].choice
    lean = habits[n_values] * previous + habits[n_values + 1]
    for k in range(n_values):
        lean += habits[k] * (state[0, 0, 2 * k] - state[0, 0, 2 * k + 1])
    if learner.passages:
        boundary, start, _, share = response(learner, natural)
        factor, exponent, _, _ = reach(2 * lean * boundary, 1 - start)
        choice = int(chance >= (1 - share) * factor * math.exp(exponent) + share / 2)
    else:
        choice = int(chance * (1 + math.exp(-lean)) >= 1)
    trials[t].choice, trials[t].sign = choice, 1.0 if choice == LEFT else -1.0
    return choice


@kernel
def play_through(
    learner: Learner, natural: Floats, habits: Floats, pays: Floats, chance: Floats
) -> None:
    """Play all of `learner.trials`. `pays` and the uniforms in `chance` are (trials, 2)."""
    for t in range(np.intp(0), len(learner.trials)):
        choice = choose(learner, natural, habits, t, chance[t, 0])
        learner.trials[t].reward = chance[t, 1] < pays[t, choice]
