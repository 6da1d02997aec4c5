"""Simulated and real studies of reversal learning, on which the fitting methods are judged."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind

from behaviour.fitting.choices import model_for
from behaviour.fitting.em import fit_em
from behaviour.fitting.grid import best_point, fit_grid
from behaviour.fitting.kernels.learner import bind
from behaviour.fitting.kernels.posterior import NO_COVARIANCE, find_mode
from behaviour.fitting.map import TOLERANCE, fit_map, highest_mode, informed, weak_prior
from behaviour.models.catalogue import get_model
from behaviour.models.parameters import to_scale
from tests.behaviour.reference.reversal_animals import draw_rat, play

MAIN = get_model("ql4+bias+carry")
WIDE = MAIN.configured(priors={p.name: (p.prior[0], 3 * p.prior[1]) for p in MAIN.parameters})
RANDOM_STARTS = 25


def prior_effects(units):
    """A row for each parameter, over the estimates that go on to the statistics."""
    rows = []
    for choices in units:
        fit, wide = fit_map(MAIN, choices), fit_map(WIDE, choices).estimates
        for row, known in zip(fit.parameter_rows(), informed(fit, choices), strict=True):
            rows.append(row | {"wide": wide[row["parameter"]], "informed": known})
    return pd.DataFrame(rows).groupby("parameter", sort=False).apply(_effect)


def _effect(every):
    parameter, rows = MAIN.parameter(every.name), every[every["informed"]]
    x, wide = (pd.Series(to_scale(rows[c], parameter.scale)) for c in ("estimate", "wide"))
    lowest = (x + wide).rank(pct=True) <= 0.25
    return pd.Series(
        {
            "fits": len(every),
            "no effect": len(every) - len(rows),
            "identified": rows["identified"].mean(),
            "at prior mean": ((x - parameter.prior[0]).abs() < 0.05 * parameter.prior[1]).mean(),
            "lowest": rows["estimate"].min(),
            "median": rows["estimate"].median(),
            "median wide": rows["wide"].median(),
            "IQR ratio": np.ptp(x.quantile([0.25, 0.75])) / np.ptp(wide.quantile([0.25, 0.75])),
            "rank r": x.corr(wide, method="spearman"),
            "rank r, low quarter": x[lowest].corr(wide[lowest], method="spearman"),
        }
    )


def missed_peaks(model, units, rng):
    """How far above the product's mode the best of many random starts climbs, for each unit."""
    gains = []
    for choices in units:
        fitted = model_for(model, choices)
        prior = weak_prior(fitted)
        sd = 1.6 / np.sqrt(prior.precision.diagonal())
        starts = rng.normal(prior.mean, sd, (RANDOM_STARTS, len(sd)))
        best = find_mode(bind(fitted, choices), prior, starts, TOLERANCE, NO_COVARIANCE)[1]
        gains.append(best - highest_mode(fitted, choices, prior).log_posterior)
    return np.array(gains)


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


def kappas(sessions):
    grid = np.mean([best_point(QL4, each)[0][QL4.names.index("kappa")] for each in sessions])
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
