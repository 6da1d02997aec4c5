"""What the fitting methods recover, and how often they find a kappa effect that is not there.

    python -m benchmarks.models_recovery [--quick] [--only recovery|null]

Rats play three sessions of 80/20, stopped at the fourth reversal (see reversal_animals.py).
"""

import argparse

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from behaviour.fitting.map import fit_map
from behaviour.models.parameters import to_scale
from tests.behaviour.reference.reversal_animals import draw_rat, play
from tests.behaviour.reference.reversal_studies import (
    GROUP_SIZE,
    MAIN,
    N_STUDIES,
    NULL_SCENARIOS,
    QL4,
    WIDE,
    false_positives,
    on_scales,
    recovery,
)


def single_sessions(n_rats, seed=1):
    """How well one session, and three, pin each parameter down."""
    rng = np.random.default_rng(seed)
    rats = [draw_rat(rng, carry=rng.uniform(0.05, 0.95)) for _ in range(n_rats)]
    played = [play(rat, rng) for rat in rats]
    tables = {}
    for count in (1, 3):
        rows = pd.DataFrame(
            row | {"true": rat[row["parameter"]]}
            for rat, sessions in zip(rats, played, strict=True)
            for row in fit_map(MAIN, np.concatenate(sessions[:count])).parameter_rows()
        )
        tables[f"{count} session(s)"] = rows.groupby("parameter", sort=False).apply(_pinned_down)
    return pd.concat(tables, axis="columns")


def _pinned_down(rows):
    true, estimate = (to_scale(rows[c], rows["scale"].iloc[0]) for c in ("true", "estimate"))
    return pd.Series(
        {"r": np.corrcoef(true, estimate)[0, 1], "identified": rows["identified"].mean()}
    )


def slow_learners(n_rats, seed=3):
    """Rates around 0.03, two prior SDs below its mean, with the default and wider priors."""
    rng = np.random.default_rng(seed)
    group = {"logit_reward": -3.5, "logit_nonreward": -3.0, "beta": 0.2, "carry": 0.7}
    rats = [draw_rat(rng, **group) for _ in range(n_rats)]
    units = [np.concatenate(play(rat, rng, between_days=True)) for rat in rats]
    truth, rows = pd.DataFrame(map(on_scales, rats)), {}
    for label, model in (("default", MAIN), ("3 times as wide", WIDE)):
        found = pd.DataFrame(on_scales(fit_map(model, each).estimates) for each in units)
        for name in QL4.names:
            error = found[name] - truth[name]
            slope = np.polyfit(truth[name], found[name], 1)[0]
            rows[name, label] = {
                "slope": slope,
                "bias": error.mean(),
                "rmse": (error**2).mean() ** 0.5,
            }
    return pd.DataFrame(rows).T.sort_index()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["recovery", "null"])
    arguments = parser.parse_args()
    if arguments.only != "null":
        n = 20 if arguments.quick else 2000
        print(f"kappa 0.6 against 1.0, {n} rats a group; errors are on the test scales")
        print(recovery(n).round(3).to_string(), end="\n\n")
        print(slow_learners(n).round(2).to_string(), end="\n\n")
        print(single_sessions(n).round(2).to_string(), end="\n\n", flush=True)
    if arguments.only != "recovery":
        n = 30 if arguments.quick else 4000
        print(f"{N_STUDIES} studies of {GROUP_SIZE} against {GROUP_SIZE}, from {n} rats a group")
        print(f"{'The groups differ in':50}{'grid':>8}{'pooled map':>12}")
        for scenario in NULL_SCENARIOS:
            grid, pooled = false_positives(scenario, n)
            print(f"{scenario:50}{grid:8.1%}{pooled:12.1%}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
