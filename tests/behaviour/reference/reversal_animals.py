"""Simulated and real animals for the tests and benchmarks.

The simulated rats are played here in plain Python, not by the simulator under test.
"""

import math
import os
from pathlib import Path

import numpy as np
from scipy.special import expit

from behaviour.fitting.choices import by_session, from_arrays
from behaviour.fitting.units import Unit, make_units
from behaviour.protocols.load import load_protocol
from behaviour.readers.sessions import read_files

REAL = {
    "izquierdo": "rat-touchscreen-prl-izquierdo/trials.csv.gz",
    "metha": "mouse-prl-metha/properlycleanarm2.csv",
    "abet-location-reversal": "abet-report-location-reversal/W LD Data 11.08 All_processed.csv",
}


def draw_rat(
    rng, *, kappa=0.6, logit_reward=0.0, logit_nonreward=-0.8, beta=0.35, bias=(0, 0.3), carry=0
):
    """One rat's parameters, scattered about its group's. `bias` is a mean and an SD."""
    return {
        "alpha_reward": expit(rng.normal(logit_reward, 0.7)),
        "alpha_nonreward": expit(rng.normal(logit_nonreward, 0.7)),
        "beta": math.exp(rng.normal(math.log(beta), 0.4)),
        "kappa": rng.normal(kappa, 0.3),
        "side_bias": rng.normal(*bias),
        "carry_over": carry,
    }


def play(rat, rng, *, n_sessions=3, n_trials=200, last_reversal=4, between_days=False):
    """Each session's choices on 80/20, reversing after 8 in a row or else from day to day."""
    sessions, q, better = [], [0.0, 0.0], rng.integers(2)
    for _ in range(n_sessions):
        better = 1 - better if between_days else rng.integers(2)
        q, rows = [rat["carry_over"] * value for value in q], []
        previous = run = reversals = 0
        for to_choose, to_pay in rng.random((n_trials, 2)).tolist():
            log_odds = (q[0] - q[1]) / rat["beta"] + rat["kappa"] * previous + rat["side_bias"]
            choice = 0 if to_choose < 1 / (1 + math.exp(-log_odds)) else 1
            reward = to_pay < (0.8 if choice == better else 0.2)
            q[choice] += rat["alpha_reward" if reward else "alpha_nonreward"] * (reward - q[choice])
            rows.append((choice, reward))
            previous, run = 1 - 2 * choice, run + 1 if choice == better else 0
            if run == 8 and not between_days:
                better, run, reversals = 1 - better, 0, reversals + 1
                if reversals == last_reversal:
                    break
        sessions.append(from_arrays(*np.array(rows).T))
    return sessions


def real_units(protocol, kind, conditions=None):
    """The choices of each unit of a public data set; none unless RODENT_PHENO_SHARED is set."""
    if not (shared := os.environ.get("RODENT_PHENO_SHARED")):
        return []
    found = read_files(
        [Path(shared) / "data/behaviour" / REAL[protocol]], [load_protocol(protocol)]
    )
    choices = by_session(found.trials)
    units = make_units(found.sessions, choices, kind, factors=found.factors, conditions=conditions)
    return [unit.choices for unit in units]


def as_units(choices, **columns):
    """A unit for each animal. Each of `columns` has a value for each."""
    keys = {"task": "reversal", "timepoint": "all", "session": None}
    return [
        Unit(str(i), "timepoint", (str(i),), {"animal": str(i), **keys} | own, each)
        for i, each in enumerate(choices)
        for own in [{name: values[i] for name, values in columns.items()}]
    ]
