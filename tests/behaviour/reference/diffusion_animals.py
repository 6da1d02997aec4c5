"""Simulated and real subjects for the tests and benchmarks.

The simulated ones take a random walk, which shares nothing with the density under test.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from behaviour.fitting.choices import from_arrays

STEP_S = 0.002


def walk(rng, drift, boundary, start_point, non_decision_time):
    """For each `drift`: the boundary reached (0 is the upper), and when."""
    choice, time = np.zeros(len(drift), int), np.zeros(len(drift))
    walking, x, steps = np.arange(len(drift)), np.full(len(drift), start_point * boundary), 0
    while len(walking):
        steps += 1
        new = x + drift[walking] * STEP_S + rng.normal(0, STEP_S**0.5, len(x))
        # A path can cross a boundary and come back within one step.
        needed = STEP_S * rng.exponential(size=len(x)) / 2
        upper, lower = (boundary - x) * (boundary - new) < needed, x * new < needed
        ended = upper | lower
        choice[walking[ended]], time[walking[ended]] = ~upper[ended], (steps - 0.5) * STEP_S
        walking, x = walking[~ended], new[~ended]
    return choice, non_decision_time + time


def draw_subject(rng):
    return {
        "drift": rng.uniform(0.3, 2.0),
        "boundary": rng.uniform(1.0, 2.5),
        "start_point": rng.uniform(0.35, 0.65),
        "non_decision_time": rng.uniform(0.15, 0.5),
    }


def respond(subject, rng, n_trials, strays=0.02, longest_s=5.0):
    """Choices whose correct side is the upper one. A share are guesses at uniform times."""
    drift = np.full(n_trials, subject["drift"])
    choice, time = walk(rng, **subject | {"drift": drift})
    stray = rng.random(n_trials) < strays
    choice[stray] = rng.integers(2, size=stray.sum())
    time[stray] = rng.uniform(0.05, longest_s, stray.sum())
    return from_arrays(choice, 0 * drift, response_time=time, instructed=0)


def hddm_subjects(file):
    """The subjects of one of HDDM's example files. Each pair of stimuli is a session."""
    table = pd.read_csv(Path(os.environ["RODENT_PHENO_SHARED"]) / "data/behaviour/hddm" / file)
    if "split_by" not in table:
        table = table.assign(split_by=0, feedback=0)
    return [
        from_arrays(
            1 - rows["response"],
            rows["feedback"],
            rows["split_by"],
            response_time=rows["rt"],
            instructed=0,
        )
        for _, rows in table.sort_values("split_by", kind="stable").groupby("subj_idx")
    ]
