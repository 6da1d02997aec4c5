"""The choice rule: the log-likelihood of a logistic regression, and its derivatives.

`design` is (weights, trials) and signed, so that weights · design[:, t] is the log-odds of the
choice that was made. Every loop over trials here compiles to vector instructions.
"""

import math

from behaviour.fitting.kernels.jit import inner
from behaviour.fitting.kernels.learner import Floats

# A product of this many factors between 1 and 2 cannot overflow.
_BLOCK = 1000
UNSCORED = math.log(2)


@inner
def _exp_of_minus(size: float) -> float:
    """exp(−size) to 13 digits, or to within 1e-17, by arithmetic that vectorises as libm cannot."""
    x = (size if size < 40.0 else 40.0) * (-1 / 128)
    x2 = x * x
    x4 = x2 * x2
    low = 1 + x + x2 * (1 / 2 + x * (1 / 6))
    middle = 1 / 24 + x * (1 / 120) + x2 * (1 / 720 + x * (1 / 5040))
    high = 1 / 40320 + x * (1 / 362880) + x2 * (1 / 3628800 + x * (1 / 39916800))
    return (low + x4 * (middle + x4 * high)) ** 128


@inner
def weigh(design: Floats, weights: Floats, result: Floats) -> None:
    """Each trial's log-odds of the choice made, or its drift toward it."""
    for t in range(len(result)):
        result[t] = 0.0
    for k in range(len(weights)):
        weight = weights[k]
        for t in range(len(result)):
            result[t] += weight * design[k, t]


@inner
def log_likelihood(design: Floats, weights: Floats, surprise: Floats) -> float:
    """Also fills `surprise` with the probability of the side that was not chosen.

    A trial whose sign is 0 counts as a coin toss: UNSCORED for each takes that out again.
    """
    n_trials = len(surprise)
    weigh(design, weights, surprise)
    total = 0.0
    for start in range(0, n_trials, _BLOCK):
        block = surprise[start : start + _BLOCK]
        product = 1.0
        for t in range(len(block)):
            log_odds = block[t]
            odds = _exp_of_minus(abs(log_odds))
            total += (log_odds - abs(log_odds)) / 2
            product *= 1 + odds
            block[t] = (odds if log_odds > 0 else 1.0) / (1 + odds)
        total -= math.log(product)
    return total


@inner
def score(design: Floats, surprise: Floats, gradient: Floats) -> None:
    """The gradient of the log-likelihood, where row k of `design` is d(log-odds)/d(parameter k)."""
    for k in range(len(gradient)):
        total = 0.0
        for t in range(len(surprise)):
            total += design[k, t] * surprise[t]
        gradient[k] = total


@inner
def information(design: Floats, surprise: Floats, matrix: Floats) -> None:
    """Fisher's information: minus the Hessian, where the log-odds are linear in the parameters."""
    for j in range(len(matrix)):
        for k in range(j + 1):
            total = 0.0
            for t in range(len(surprise)):
                total += design[j, t] * design[k, t] * (surprise[t] * (1 - surprise[t]))
            matrix[j, k] = matrix[k, j] = total
