"""The resource-bounded learner: the effects that Bari et al. describe, and what fits recover.

    python -m benchmarks.reward_compression [--quick] [--only effects|treatment|score|mcmc]

Data for the fits come from reward_animals.py, which shares no code with the fitted model.
"""

import argparse
import math

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind
from threadpoolctl import threadpool_limits

from behaviour.fitting.em import fit_em
from behaviour.fitting.hierarchical.analysis import prepare
from behaviour.fitting.hierarchical.request import Sampling, Structure
from behaviour.fitting.hierarchical.summaries import posterior_tables
from behaviour.fitting.units import Unit
from behaviour.models.catalogue import get_model
from tests.behaviour.reference import reward_animals as plain
from tests.behaviour.reference.reward_studies import as_unit, played

# The paper prints no baseline values. These give the complexities that it reports, near 0.3 bits.
PEOPLE = {
    "alpha": ("logit", -1.8, 0.5),
    "alpha_perseveration": ("logit", -5.0, 0.5),
    "inverse_temperature": ("log", math.log(5), 0.4),
}
SCALINGS = ["scaling_perseveration", "scaling_inverse_temperature"]


def draw_person(rng, scalings=(0.0, 0.0)):
    p = {name: plain.NATURAL[s](rng.normal(mean, sd)) for name, (s, mean, sd) in PEOPLE.items()}
    return p | dict(zip(SCALINGS, scalings, strict=True))


def effects(n_sessions):
    """Figure 3E and Figure S3 of the paper, as a table."""
    shown = ["policy_complexity", "reward_rate", "expected_inefficiency"]
    cells = {
        (beta, rate): played(beta, rate, n_sessions)[shown].mean()
        for beta in (1, 2, 4, 8)
        for rate in (0.001, 0.01, 0.03, 0.1)
    }
    return pd.DataFrame(cells).T.rename_axis(["inverse_temperature", "alpha_perseveration"])


def treatment_study(rng, placebo, drug):
    """31 and 24 people play 200 trials before and after. Returns their units and who is treated."""
    treated = np.arange(55) >= 31
    people = [draw_person(rng, drug if each else placebo) for each in treated]
    sessions = [[plain.play(plain.BoundedLearner(p, x), rng, 200) for x in (0, 1)] for p in people]
    return [as_unit(each, (0, 1)) for each in sessions], treated


def treatment(studies):
    """How often each scaling differs between the groups, by a t test of the `em` estimates."""
    model, rows = get_model("compression-scaled"), {}
    planted = {"nothing": (0, 0), "perseveration": (0.6, 0), "inverse temperature": (0, 0.18)}
    for number, (name, drug) in enumerate(planted.items()):
        found = []
        for study in range(studies):
            units, treated = treatment_study(
                np.random.default_rng([4, number, study]), (0, 0), drug
            )
            s = np.array([fit.values[-2:] for fit in fit_em(model, units).fits])
            difference = s[treated].mean(axis=0) - s[~treated].mean(axis=0)
            found.append([*(ttest_ind(s[treated], s[~treated]).pvalue < 0.05), *difference])
        rows[f"{name} {drug}"] = np.mean(found, axis=0)
    labels = [f"{what} {name}" for what in ("found", "difference") for name in SCALINGS]
    return pd.DataFrame(rows, index=labels)


def score(studies):
    """100 people with a z score play 300 trials once: the population's scalings, by `em`."""
    model, rows = get_model("compression-scaled"), {}
    for number, planted in enumerate([(0, 0), (-0.4, 0), (0, -0.1)]):
        found = []
        for study in range(studies):
            rng = np.random.default_rng([5, number, study])
            learners = {
                x: plain.BoundedLearner(draw_person(rng, planted), x) for x in rng.normal(size=100)
            }
            units = [as_unit([plain.play(each, rng, 300)], [x]) for x, each in learners.items()]
            population = fit_em(model, units)
            mean, error = population.mean[-2:], population.mean_error[-2:]
            found.append([*mean, *(np.abs(mean) > 1.96 * error), np.isnan(error).any()])
        rows[str(planted)] = np.mean(found, axis=0)
    labels = [f"{what} {name}" for what in ("mean", "found") for name in SCALINGS]
    return pd.DataFrame(rows, index=[*labels, "no standard error"])


def mcmc(draws):
    """One trial in which the drug scales both parameters, as the paper's does."""
    choices, treated = treatment_study(np.random.default_rng(6), (0, 0), (0.6, 0.18))
    units = []
    for i, group in enumerate(np.where(treated, "drug", "placebo").tolist()):
        columns = {"animal": str(i), "timepoint": None, "session": None, "group": group}
        units.append(Unit(str(i), "animal", (), columns, choices[i]))
    analysis = prepare(get_model("compression-scaled"), units, Structure("group"))
    posterior = analysis.sample(Sampling(draws=max(draws, 100), retries=0))
    print(posterior.diagnostics.row())
    contrasts = posterior_tables(analysis, posterior)["posterior_contrasts"]
    return contrasts[["parameter", "contrast", "estimate", "conf.low", "conf.high"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["effects", "treatment", "score", "mcmc"])
    arguments = parser.parse_args()
    for run, size in ((effects, 1000), (treatment, 20), (score, 20), (mcmc, 500)):
        if arguments.only in (None, run.__name__):
            size = size // 20 if arguments.quick else size
            print(f"\n{run.__name__}, {size} of each\n{run(size).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
