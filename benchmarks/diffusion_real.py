"""The diffusion models on HDDM's example data and on the Izquierdo laboratory's rats.

RODENT_PHENO_SHARED=<folder of public data> python -m benchmarks.diffusion_real
"""

import numpy as np
import pandas as pd

from behaviour.fitting.choices import model_for
from behaviour.fitting.em import fit_em, integrated_bic
from behaviour.fitting.kernels.learner import bind
from behaviour.fitting.kernels.posterior import NO_COVARIANCE, find_mode
from behaviour.fitting.map import TOLERANCE, fit_map, highest_mode, weak_prior
from behaviour.models.catalogue import get_model
from tests.behaviour.reference.diffusion_animals import hddm_subjects
from tests.behaviour.reference.reversal_animals import real_units


def compare(title, model, units, average="mean"):
    population = fit_em(model, units)
    fits = {"map": [fit_map(model, choices) for choices in units], "em": population.fits}
    tables = {method: pd.DataFrame(fit.estimates for fit in each) for method, each in fits.items()}
    for table in tables.values():
        if "alpha" in table:
            table["logit(alpha)"] = np.log(table["alpha"] / (1 - table["alpha"]))
    print(f"\n{title}: {model.name}, {average} of {len(units)} fits")
    print(
        pd.DataFrame({name: each.agg(average) for name, each in tables.items()})
        .T.round(3)
        .to_string()
    )
    print(
        f"em converged: {population.converged}, in {population.iterations} iterations; "
        f"iBIC {integrated_bic(population, units):.0f}"
    )
    if "alpha" in model.names:
        spreads = [modes[0].covariance for modes in population.modes]
        tied = np.median([each[0, 1] / np.sqrt(each[0, 0] * each[1, 1]) for each in spreads])
        print(f"Median posterior correlation of alpha and drift_scale: {tied:.2f}")
    return tables["em"]


def shortfall(model, choices, rng, count=25):
    """How far `map`'s log posterior is below the best of some climbs from draws of the prior."""
    model = model_for(model, choices)
    prior = weak_prior(model)
    starts = rng.normal(prior.mean, prior.precision.diagonal() ** -0.5, (count, len(prior.mean)))
    best = find_mode(bind(model, choices), prior, starts, TOLERANCE, NO_COVARIANCE)[1]
    return best - highest_mode(model, choices, prior).log_posterior


def main():
    people = hddm_subjects("cavanagh_theta_nn.csv")
    learners = hddm_subjects("rlddm_data.csv")
    for fixed in ("(start_point=0.5,contaminant=0)", "(start_point=0.5)"):
        found = compare("Cavanagh", get_model(f"ddm{fixed}"), people)
        print("Boundaries of subjects 0 and 1:", found["boundary"][:2].round(2).tolist())
        compare("Learning", get_model(f"rlddm{fixed}").configured(start_value=0.5), learners)
    rats, rng = real_units("izquierdo", "timepoint"), np.random.default_rng(0)
    for name in ("ddm", "rlddm"):
        compare("Izquierdo rats", get_model(name), rats, "median")
        gaps = np.array([shortfall(get_model(name), choices, rng) for choices in rats])
        print(f"Random starts beat map in {(gaps > 0.01).sum()} fits, by at most {gaps.max():.1f}")


if __name__ == "__main__":
    main()
