"""A model bound to some trials, in the form that the kernels take."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.fitting.kernels.jit import inner, kernel
from behaviour.fitting.kernels.rules import advance, compile_rule
from behaviour.fitting.kernels.wiener import compile_passages
from behaviour.models.model import Model
from behaviour.models.parameters import KAPPA
from behaviour.models.trial import NUMBER_FIELDS, STIMULUS_FIELDS

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

LANES = 8
IDENTITY, LOG, LOGIT = range(3)
_SCALES = {"identity": IDENTITY, "log": LOG, "logit": LOGIT}
# The columns of `Learner.wiring`, which has a row for each of `Model.sources`.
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
    unscored: int  # trials whose sign is 0
    passages: int  # the address of the diffusion likelihood, or 0 for a model of choices alone
    scores: Floats  # what that fills


def bind(model: Model, trials: NDArray[np.void]) -> Learner:
    """`trials` is a contiguous array of TRIAL records."""
    address, wiring = _wire(model)
    if model.rule.needs:
        trials = _with_needs(model, trials)
    lanes, n_values = max(LANES, model.n_learning + 1), len(model.weights)
    design, sign = np.empty((lanes, n_values + len(model.terms), len(trials))), trials["sign"]
    for row, term in enumerate(model.terms, start=n_values):
        design[:, row] = sign * trials["previous"] if term.name == KAPPA.name else sign
    p = np.empty((lanes, len(model.rule.inputs)))
    state = np.empty((lanes, 2, model.rule.size))
    unscored = len(trials) - int(np.count_nonzero(sign))
    passages = compile_passages().address if model.response else 0
    scores = np.empty(5 * len(trials) if passages else 0)
    return Learner(
        address, model.n_learning, n_values, wiring, trials, p, state, design,
        unscored, passages, scores,
    )  # fmt: skip


def _with_needs(model: Model, trials: NDArray[np.void]) -> NDArray[np.void]:
    """Check that the trials hold what the rule reads, and number their stimuli from 0."""
    for name in model.rule.needs:
        lacking = ~np.isfinite(trials[name]) if name in NUMBER_FIELDS else trials[name] < 0
        if name not in STIMULUS_FIELDS:  # these index the state, so even watched trials need them
            lacking &= trials["watched"] == 0
        if lacking.any():
            raise InputError(
                f"{model.name} needs the column {getattr(model.layout, name) or name} in every "
                f"trial, and it is missing in {lacking.sum()} of {len(trials)}."
            )
    shown = [name for name in STIMULUS_FIELDS if name in model.rule.needs]
    if not any((trials[name] >= model.rule.stimuli).any() for name in shown):
        return trials
    found, codes = np.unique([trials[name] for name in shown], return_inverse=True)
    if len(found) > model.rule.stimuli or model.layout.stimuli:
        raise InputError(
            f"{model.name} has room for {model.rule.stimuli} stimuli in one fit, and these trials "
            f"show {len(found)}, or others than its own. Fit fewer sessions together."
        )
    trials = trials.copy()
    for name, numbered in zip(shown, codes, strict=True):
        trials[name] = numbered
    return trials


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
def response(learner: Learner, natural: Floats) -> tuple[float, float, float, float]:
    """A diffusion model's boundary, start point, non-decision time and contaminant share."""
    wiring, row = learner.wiring, len(learner.wiring) - 4
    return (
        wired(wiring, row, natural),
        wired(wiring, row + 1, natural),
        wired(wiring, row + 2, natural),
        wired(wiring, row + 3, natural),
    )


@inner
def run_lanes(learner: Learner, natural: Floats, first: int, count: int) -> None:
    """Fill the design of `count` lanes, one for each row of `natural` from `first` on."""
    p, trials = learner.p, learner.trials
    for lane in range(count):
        for i in range(p.shape[1]):
            p[lane, i] = wired(learner.wiring, i, natural[first + lane])
    advance(learner.address, p, p, learner.state, trials, learner.design, count, 0, len(trials))


@kernel
def replay(
    learner: Learner, natural: Floats, condition: Integers, weights: Floats, values: Floats
) -> None:
    """Fill `values`, (trials, pairs, 2), as they stood before each choice, and `weights`.

    `natural` and `weights` have a row for each condition, and `condition` is each trial's.
    """
    p, before = learner.p, learner.p[1:]
    for t in range(len(learner.trials)):
        for i in range(p.shape[1]):
            before[0, i] = p[0, i]
        load(learner, natural[condition[t]], weights[condition[t]])
        advance(
            learner.address, p, before, learner.state, learner.trials, learner.design, 1, t, t + 1
        )
        for k in range(learner.n_values):
            for side in range(2):
                values[t, k, side] = learner.state[0, 0, 2 * k + side]
