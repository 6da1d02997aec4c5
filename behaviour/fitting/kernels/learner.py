"""A model bound to some trials, in the form that the kernels take."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from behaviour.fitting.kernels.jit import inner, kernel
from behaviour.fitting.kernels.rules import advance, compile_rule
from behaviour.models.model import Model
from behaviour.models.parameters import KAPPA

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

LANES = 8
IDENTITY, LOG, LOGIT = range(3)
_SCALES = {"identity": IDENTITY, "log": LOG, "logit": LOGIT}
# The columns of `Learner.wiring`, which has a row for each input of the rule and each weight.
SOURCE, CONSTANT, DIVIDES, SCALE = range(4)


class Learner(NamedTuple):
    """Everything that a kernel needs, scratch space included. Not to be shared among threads."""

    address: int
    n_learning: int  # free learning parameters
    n_values: int  # rows of `design` that the rule fills; the rest are the terms
    wiring: Floats
    trials: NDArray[np.void]
    p: Floats  # (lanes, inputs)
    state: Floats  # (lanes, 2, size)
    design: Floats  # (lanes, weights, trials), signed so that positive favours the choice made


def bind(model: Model, trials: NDArray[np.void]) -> Learner:
    """`trials` is a contiguous array of TRIAL records."""
    address, wiring = _wire(model)
    lanes, n_values = max(LANES, model.n_learning + 1), len(model.weights)
    design = np.empty((lanes, n_values + len(model.terms), len(trials)))
    for row, term in enumerate(model.terms, start=n_values):
        design[:, row] = (
            trials["sign"] * trials["previous"] if term.name == KAPPA.name else trials["sign"]
        )
    p = np.empty((lanes, len(model.rule.inputs)))
    state = np.empty((lanes, 2, model.rule.size))
    return Learner(address, model.n_learning, n_values, wiring, trials, p, state, design)


@lru_cache(maxsize=256)
def _wire(model: Model) -> tuple[int, Floats]:
    divides = {each.name for each in model.weights if each.divides}
    wiring = np.zeros((len(model.sources), 4))
    for row, (name, source) in zip(wiring, model.sources.items(), strict=True):
        row[DIVIDES] = name in divides
        if isinstance(source, str):
            row[SOURCE] = model.names.index(source)
            row[SCALE] = _SCALES[model.parameter(source).scale]
        else:
            row[SOURCE], row[CONSTANT] = -1, source
    return compile_rule(model.rule, len(model.weights)).address, wiring


@inner
def wired(wiring: Floats, row: int, natural: Floats) -> float:
    """The input or weight in one row of the wiring, given the free parameters."""
    source = int(wiring[row, SOURCE])
    value = natural[source] if source >= 0 else wiring[row, CONSTANT]
    return 1 / value if wiring[row, DIVIDES] else value


@inner
def load(learner: Learner, natural: Floats, weights: Floats) -> None:
    """Give the first lane its parameters, and fill in the weights."""
    n_inputs = learner.p.shape[1]
    for i in range(n_inputs):
        learner.p[0, i] = wired(learner.wiring, i, natural)
    for k in range(len(weights)):
        weights[k] = wired(learner.wiring, n_inputs + k, natural)


@inner
def run_lanes(learner: Learner, natural: Floats, first: int, count: int) -> None:
    """Fill the design of `count` lanes, one for each row of `natural` from `first` on."""
    p, trials = learner.p, learner.trials
    for lane in range(count):
        for i in range(p.shape[1]):
            p[lane, i] = wired(learner.wiring, i, natural[first + lane])
    advance(learner.address, p, learner.state, trials, learner.design, count, 0, len(trials))


@kernel
def replay(learner: Learner, natural: Floats, weights: Floats, values: Floats) -> None:
    """Fill `values`, (trials, pairs, 2), as they stood before each choice, and `weights`."""
    load(learner, natural, weights)
    for t in range(len(learner.trials)):
        advance(
            learner.address, learner.p, learner.state, learner.trials, learner.design, 1, t, t + 1
        )
        for k in range(learner.n_values):
            for side in range(2):
                values[t, k, side] = learner.state[0, 0, 2 * k + side]
