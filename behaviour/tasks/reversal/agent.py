"""The compiled loop in which a model plays the reversal task."""

import numpy as np

from behaviour.fitting.kernels.jit import kernel
from behaviour.fitting.kernels.learner import Floats, Integers, Learner
from behaviour.fitting.kernels.player import choose

# The columns of `played`.
SESSION, BLOCK, REVERSAL = range(3)


@kernel
def play(
    learner: Learner,
    natural: Floats,
    habits: Floats,
    lengths: Integers,
    pays: Floats,
    planned: Integers,
    shown: Integers,
    rule: tuple[int, int, int],
    chance: Floats,
    played: Integers,
) -> int:
    """Write choices and rewards into `learner.trials` and the rest into `played`; count them.

    `habits` is as for `choose`. Session s has up to `lengths[s]` trials, and pays a correct choice
    with probability `pays[s, 0]` and another with `pays[s, 1]`. `shown`, `planned` and `lengths`
    come from PlannedSessions. A trial that is already marked as watched keeps its choice.
    `rule` is (correct, window, reversals that end a session); with a window above 0
    only each session's first `planned` option is used. `chance` is (trials, 2) uniforms.
    """
    needed, window, last_reversal = rule
    trials = learner.trials
    hits_so_far = np.zeros(len(trials) + 1, np.int64)  # after each free choice of a block
    t = offset = 0
    for session in range(len(lengths)):
        better, block, n_free = planned[offset], 1, 0
        for i in range(lengths[session]):
            if window == 0 and planned[offset + i] != better:
                better, block = 1 - better, block + 1
            left, right = shown[offset + i, 0], shown[offset + i, 1]
            trials[t].stimulus, trials[t].other_stimulus = left, right
            trials[t].starts_session, trials[t].instructed = i == 0, better ^ (left > right)
            wrong = (
                choose(learner, natural, habits, t, chance[offset + i, 0]) != trials[t].instructed
            )
            trials[t].reward = chance[offset + i, 1] < pays[session, int(wrong)]
            played[t, SESSION], played[t, BLOCK] = session, block
            t += 1
            if window == 0 or trials[t - 1].watched:
                continue
            n_free += 1
            hits_so_far[n_free] = hits_so_far[n_free - 1] + (not wrong)
            if n_free >= window and hits_so_far[n_free] - hits_so_far[n_free - window] >= needed:
                played[t - 1, REVERSAL] = 1
                if block == last_reversal:
                    break
                better, block, n_free = 1 - better, block + 1, 0
        offset += lengths[session]
    return t
