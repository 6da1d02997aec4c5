"""What the fitting methods recover, and how often they find a kappa effect that is not there.

    python -m benchmarks.models_recovery [--quick] [--only recovery|null]

Rats play three sessions of 80/20, stopped at the fourth reversal (see model_animals.py).
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind
from threadpoolctl import threadpool_limits

from behaviour.fitting.em import fit_em
from behaviour.fitting.grid import best_cell, fit_grid
from behaviour.fitting.map import fit_map
from behaviour.models.catalogue import get_model
from behaviour.models.parameters import to_scale
from benchmarks.model_animals import draw_rat, play
from benchmarks.models_real import MAIN, WIDE

QL4 = get_model("ql4")
GROUP_SIZE, N_STUDIES = 23, 40_000

# What the two groups are drawn from, and how the task is run.
NULL_SCENARIOS = {
    "nothing": ({}, {}, {}),
    "alpha_reward (0.5 / 0.27)": ({}, {"logit_reward": -1.0}, {}),
    "alpha_nonreward (0.31 / 0.55)": ({}, {"logit_nonreward": 0.2}, {}),
    "beta (0.25 / 0.5)": ({"beta": 0.25}, {"beta": 0.5}, {}),
    "side preference, SD 0.1 / 1": ({"bias": (0, 0.1)}, {"bias": (0, 1.0)}, {}),
    "side preference, mean 0 / 0.7": ({}, {"bias": (0.7, 0.3)}, {}),
    "both rates (0.27 / 0.05), reversals between days": (
        {"logit_reward": -1.0, "logit_nonreward": -1.0, "carry": 0.9},
        {"logit_reward": -3.0, "logit_nonreward": -3.0, "carry": 0.9},
        {"between_days": True, "n_trials": 130},
    ),
    "both rates (0.27 / 0.12), reversals between days": (
        {"logit_reward": -1.0, "logit_nonreward": -1.0, "carry": 0.9},
        {"logit_reward": -2.0, "logit_nonreward": -2.0, "carry": 0.9},
        {"between_days": True, "n_trials": 130},
    ),
    "beta (0.3 / 0.45)": ({"beta": 0.3}, {"beta": 0.45}, {}),
}


def on_scales(estimates):
    return {name: float(to_scale(estimates[name], QL4.parameter(name).scale)) for name in QL4.names}


def mean_of(fits):
    """An animal's sessions averaged on the test scales, as a mixed model would."""
    return pd.DataFrame(on_scales(fit.estimates) for fit in fits).mean().to_dict()


def natural_mean_of(fits):
    return on_scales(
        dict(zip(QL4.names, np.mean([fit.values for fit in fits], axis=0), strict=True))
    )


def recovery(n_per_group, seed=0, methods=None):
    """For each method: the share of a kappa difference returned, and each parameter's error."""
    rng = np.random.default_rng(seed)
    rats = [draw_rat(rng, kappa=kappa) for kappa in (0.6, 1.0) for _ in range(n_per_group)]
    played = [play(rat, rng) for rat in rats]
    pooled = [np.concatenate(sessions) for sessions in played]

    @cache
    def grid_fits():
        return [[fit_grid(QL4, each) for each in sessions] for sessions in played]

    def by_grid(average):
        yield from map(average, grid_fits())

    def by_em():
        yield from (on_scales(fit.estimates) for fit in fit_em(MAIN, pooled).fits)

    estimates = {
        "grid, mean of sessions": by_grid(natural_mean_of),
        "grid, mean on test scale": by_grid(mean_of),
        "map, mean of sessions": (mean_of(fit_map(QL4, each) for each in s) for s in played),
        "pooled map (default)": (on_scales(fit_map(MAIN, each).estimates) for each in pooled),
        "pooled em": by_em(),
    }
    truth = pd.DataFrame(map(on_scales, rats))

    def difference(table):
        return table["kappa"][n_per_group:].mean() - table["kappa"][:n_per_group].mean()

    rows = {}
    for method in methods or estimates:
        table = pd.DataFrame(estimates[method])
        errors = np.sqrt(((table - truth) ** 2).mean()).add_prefix("rmse ")
        rows[method] = {"share of difference": difference(table) / difference(truth), **errors}
    return pd.DataFrame(rows).T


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


def kappas(sessions):
    grid = np.mean([best_cell(QL4, each)[0][QL4.names.index("kappa")] for each in sessions])
    return grid, fit_map(MAIN, np.concatenate(sessions)).estimates["kappa"]


@cache
def population(group, task, n_rats):
    """Both estimates of kappa for each of many rats. Every population has the same true kappas."""
    traits, chance = np.random.default_rng(2), np.random.default_rng([3, *repr(group).encode()])
    rats = [draw_rat(traits, **dict(group)) for _ in range(n_rats)]
    return np.array([kappas(play(rat, chance, **dict(task))) for rat in rats])


def false_positives(scenario, n_rats):
    """The share of studies with p < 0.05 for kappa, by per-session grid and by pooled map.

    Each study draws its groups from two simulated populations. With one time point and no
    litters, the study's group test is this t test.
    """
    *groups, task = (tuple(each.items()) for each in NULL_SCENARIOS[scenario])
    rng = np.random.default_rng(4)
    samples = [
        population(group, task, n_rats)[rng.integers(n_rats, size=(GROUP_SIZE, N_STUDIES))]
        for group in groups
    ]
    return (ttest_ind(*samples).pvalue < 0.05).mean(axis=0)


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
