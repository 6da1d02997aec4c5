"""The compiled loop in which a model plays the reversal task."""

import math

import numpy as np

from behaviour.fitting.kernels.jit import kernel
from behaviour.fitting.kernels.learner import Floats, Integers, Learner, load
from behaviour.fitting.kernels.rules import advance
from behaviour.models.model import LEFT

# The columns of `played`.
SESSION, BLOCK, BETTER, REVERSAL = range(4)


@kernel
def play(
    learner: Learner,
    natural: Floats,
    habits: Floats,
    lengths: Integers,
    pays: Floats,
    planned: Integers,
    rule: tuple[int, int, int],
    chance: Floats,
    played: Integers,
) -> int:
    """Write choices and rewards into `learner.trials` and the rest into `played`; count them.

    `habits` is kappa and the side bias. Session s has up to `lengths[s]` trials, and pays a
    correct choice with probability `pays[s, 0]` and another with `pays[s, 1]`. `planned` is the
    better side of every trial. `rule` is (correct, window, reversals that end a session); with a
    window above 0 only each session's first planned side is used. `chance` is (trials, 2) uniforms.
    """
    needed, window, last_reversal = rule
    trials, state = learner.trials, learner.state
    weights = np.empty(learner.n_values)
    load(learner, natural, weights)
    t = offset = 0
    for session in range(len(lengths)):
        better, block, block_start, hits, previous = planned[offset], 1, t, 0, 0.0
        for i in range(lengths[session]):
            if window == 0 and planned[offset + i] != better:
                better, block = 1 - better, block + 1
            trials[t].starts_session, trials[t].previous = i == 0, previous
            advance(learner.address, learner.p, state, trials, learner.design, 1, t, t + 1)
            log_odds = habits[0] * previous + habits[1]
            for k in range(learner.n_values):
                log_odds += weights[k] * (state[0, 0, 2 * k] - state[0, 0, 2 * k + 1])
            choice = int(chance[offset + i, 0] * (1 + math.exp(-log_odds)) >= 1)
            previous = 1.0 if choice == LEFT else -1.0
            trials[t].choice, trials[t].sign = choice, previous
            trials[t].reward = chance[offset + i, 1] < pays[session, int(choice != better)]
            played[t, SESSION], played[t, BLOCK], played[t, BETTER] = session, block, better
            t += 1
            if window == 0:
                continue
            hits += choice == better
            if t - block_start > window:
                hits -= trials[t - 1 - window].choice == better
            if hits >= needed and t - block_start >= window:
                played[t - 1, REVERSAL] = 1
                if block == last_reversal:
                    break
                better, block, block_start, hits = 1 - better, block + 1, t, 0
        offset += lengths[session]
    return t
