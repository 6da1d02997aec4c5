"""What the priors do to real animals, and whether the search misses a higher peak.

    RODENT_PHENO_SHARED=<folder of public data> python -m benchmarks.models_real [--quick]

Every fit is repeated with priors three times as wide. A prior that squashed estimates would
narrow their spread or shift the slowest learners; one that piled them up would put many at
its mean.
"""

import argparse

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from behaviour.fitting.choices import model_for
from behaviour.fitting.kernels.learner import bind
from behaviour.fitting.kernels.posterior import NO_COVARIANCE, find_mode
from behaviour.fitting.map import TOLERANCE, fit_map, highest_mode, informed, weak_prior
from behaviour.models.catalogue import get_model
from behaviour.models.parameters import to_scale
from benchmarks.model_animals import REAL, real_units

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    step = 10 if parser.parse_args().quick else 1
    pooled = {name: real_units(name, "timepoint") for name in REAL}
    if not all(pooled.values()):
        raise SystemExit("Set RODENT_PHENO_SHARED to the folder of public data.")
    for name, units in pooled.items():
        print(f"\n{name}: median {np.median([len(each) for each in units]):.0f} choices a fit")
        print(prior_effects(units).round(3).to_string())
    units = [each for units in pooled.values() for each in units] + real_units(
        "izquierdo", "session"
    )
    print(f"\nFits in which one of {RANDOM_STARTS} random starts found a higher peak")
    for name in ("ql3", "ql4", "ql4+bias+carry", "ql-differential-forgetting", "bl", "bl-prior"):
        gains = missed_peaks(get_model(name), units[::step], np.random.default_rng(0))
        print(f"{name:28}{(gains > 1e-3).sum():3} of {len(gains)}, by at most {gains.max():.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
