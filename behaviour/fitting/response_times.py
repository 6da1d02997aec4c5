"""The response times that a diffusion model expects: as draws, and beside the observed ones."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from behaviour.fitting.choices import Choices, from_arrays
from behaviour.fitting.kernels.learner import Floats
from behaviour.fitting.kernels.wiener import compile_passages, log_densities
from behaviour.fitting.prediction import leanings, response_of
from behaviour.models.diffusion import FASTEST_S, SLOWEST_S, is_timed
from behaviour.models.model import Model
from behaviour.models.trial import LEFT, RIGHT

# Decision times over boundary², evenly spaced on the log scale. Next to none fall outside them.
_STEP = 0.02
_LOG_TIMES = np.arange(math.log(1e-6), math.log(10), _STEP)
_AT_ONCE = 2000  # trials
# The same bins for every fit, so that their tables can be added up.
EDGES_S = np.geomspace(FASTEST_S, SLOWEST_S, 87)


def _masses(drift: Floats, side: int, boundary: float, start: float) -> Iterator[Floats]:
    """The chance of reaching `side` at each of _LOG_TIMES, as (trials, times), a few at a time."""
    u = np.exp(_LOG_TIMES)
    # A second's delay keeps every time within the limits of a real one.
    probes = from_arrays(np.full(len(u), side), np.zeros(len(u)), response_time=1 + u)
    driftless = log_densities(compile_passages().address, probes, 0 * u, 1.0, start, 1.0, 0.0)
    toward, distance = (drift, 1 - start) if side == LEFT else (-drift, start)
    for first in range(0, len(drift), _AT_ONCE):
        v = boundary * toward[first : first + _AT_ONCE, None]
        yield _STEP * np.exp(driftless + _LOG_TIMES + v * (distance - v * u / 2))


def draw_times(
    model: Model, parameters: Mapping[str, float], choices: Choices, random: np.random.Generator
) -> Floats:
    """A time in seconds for each choice, given its side. A watched trial has none."""
    boundary, start, delay, share = response_of(model, parameters)
    drift, times = leanings(model, choices, parameters), np.full(len(choices), np.nan)
    for side, sign in ((LEFT, 1), (RIGHT, -1)):
        rows = np.flatnonzero(choices["sign"] == sign)
        for masses in _masses(drift[rows], side, boundary, start):
            now, rows = rows[: len(masses)], rows[len(masses) :]
            which, within, strays = random.random((3, len(now)))
            below = masses.cumsum(axis=1)
            index = (below < which[:, None] * below[:, -1:]).sum(axis=1)
            decided = delay + boundary**2 * np.exp(_LOG_TIMES[index] + _STEP * (within - 0.5))
            is_stray = strays * ((1 - share) * below[:, -1] + share / 2) < share / 2
            times[now] = np.where(is_stray, which / (1 - which), decided)
    return times


def time_histogram(model: Model, choices: Choices, parameters: Mapping[str, float]) -> pd.DataFrame:
    """The `observed` and `fitted` number of each `response` from `from_s` to `to_s` seconds.

    A response is correct or incorrect if every trial has a correct choice, and otherwise the
    choice itself. The model's drifts are those that the animal's own history gave it.
    """
    timed = is_timed(choices["response_time"]) & (choices["sign"] != 0)
    drift, made = leanings(model, choices, parameters)[timed], choices[timed]
    is_scored = (made["instructed"] >= 0).all()
    first = made["instructed"] if is_scored else np.full(len(made), LEFT)
    tables = []
    for index, label in enumerate(("correct", "incorrect") if is_scored else model.layout.choices):
        sides = first ^ index
        observed = np.histogram(made["response_time"][made["choice"] == sides], EDGES_S)[0]
        fitted = sum(
            _expected(drift[sides == side], side, *response_of(model, parameters))
            for side in (LEFT, RIGHT)
        )
        bins = {"response": label, "from_s": EDGES_S[:-1], "to_s": EDGES_S[1:]}
        tables.append(pd.DataFrame(bins | {"observed": observed, "fitted": fitted}))
    return pd.concat(tables, ignore_index=True)


def _expected(
    drift: Floats, side: int, boundary: float, start: float, delay: float, share: float
) -> Floats:
    """How many of these trials end on `side` in each bin."""
    masses = np.zeros(len(_LOG_TIMES))
    for some in _masses(drift, side, boundary, start):
        masses += some.sum(axis=0)
    ends = delay + boundary**2 * np.exp(_LOG_TIMES + _STEP / 2)
    decided = np.diff(np.interp(EDGES_S, ends, masses.cumsum()))
    return (1 - share) * decided + share / 2 * len(drift) * np.diff(EDGES_S / (1 + EDGES_S))
