"""Recovery of the value-learning models by `em`, at the sizes of Rupprechter (2020).

    python -m benchmarks.value_recovery [--quick] [--only parameters|models|priors|carry]

A study has 32 subjects with 60 Pavlovian decisions each, or 475 with 33 free and 33 forced choices.
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from behaviour.fitting.choices import from_trials
from behaviour.fitting.em import compare_priors, fit_em, integrated_bic
from behaviour.fitting.kernels.posterior import Prior
from behaviour.fitting.map import highest_mode, to_natural
from behaviour.models import choice_value, pavlovian
from behaviour.models.catalogue import get_model
from behaviour.models.parameters import to_scale
from behaviour.tasks.value.simulation import simulate_sessions
from tests.behaviour.reference.value_models import POPULATION

SUBJECTS = {pavlovian: 32, choice_value: 475}
# The patients' medians, against controls at 0.96 and 5.9.
PATIENTS = {"none": (0.96, 5.9), "as printed": (0.91, 4.7), "large": (0.7, 3.0)}


def population(model, medians=None):
    medians = medians or [POPULATION[name][0] for name in model.names]
    mean = [to_scale(m, each.scale) for m, each in zip(medians, model.parameters, strict=True)]
    return np.array(mean), np.array([POPULATION[name][1] for name in model.names])


def study(model, count, random, medians=None):
    """The true parameters on their unbounded scales, and each subject's choices."""
    truth = random.normal(*population(model, medians), (count, len(model.names)))
    played = [
        simulate_sessions(model, dict(zip(model.names, each, strict=True)), seed=random)
        for each in to_natural(model, truth)
    ]
    return truth, [from_trials(each, model.layout) for each in played]


def estimates(fitted):
    values, parameters = (
        np.array([fit.values for fit in fitted.fits]),
        fitted.fits[0].model.parameters,
    )
    return np.column_stack(
        [to_scale(v, p.scale) for v, p in zip(values.T, parameters, strict=True)]
    )


def generators():
    for family, count in SUBJECTS.items():
        yield from ((family, each, count) for each in family.MODELS if each is not family.BASELINE)


def parameters(share):
    """`r_known_prior` is what MAP reaches when it is told the true population."""
    rows = []
    for family, model, count in generators():
        random, (mean, sd) = np.random.default_rng(1), population(model)
        known = Prior(mean, np.diag(sd**-2))
        for _ in range(max(1, round(share * (20 if family is pavlovian else 4)))):
            truth, units = study(model, count, random)
            fitted = fit_em(model, units)
            found, best = (
                estimates(fitted),
                np.array([highest_mode(model, u, known).x for u in units]),
            )
            rows += [
                {
                    "model": model.name,
                    "parameter": name,
                    "r": np.corrcoef(truth[:, k], found[:, k])[0, 1],
                    "r_known_prior": np.corrcoef(truth[:, k], best[:, k])[0, 1],
                    "true_median": POPULATION[name][0],
                    "found_median": to_natural(model, fitted.mean[None])[0, k],
                    "converged": fitted.converged,
                }
                for k, name in enumerate(model.names)
            ]
    print(
        pd.DataFrame(rows).groupby(["model", "parameter"], sort=False).mean().round(2).to_string()
    )


def models(share):
    for family, model, count in generators():
        random, winners = np.random.default_rng(2), Counter()
        for _ in range(max(1, round(share * (10 if family is pavlovian else 3)))):
            units = study(model, count, random)[1]
            scores = {m.name: integrated_bic(fit_em(m, units), units) for m in family.MODELS}
            winners[min(scores, key=scores.get)] += 1
        print(f"Played by {model.name}, the lowest iBIC went to {dict(winners)}", flush=True)


def priors(share):
    """17 controls and 15 patients play Leaky. A test is Welch's, of the estimates."""
    model, groups, rows = pavlovian.LEAKY, ["control"] * 17 + ["patient"] * 15, []
    for difference, medians in PATIENTS.items():
        random = np.random.default_rng(3)
        for _ in range(max(1, round(share * (60 if difference == "none" else 30)))):
            a, b = (
                study(model, 17, random, PATIENTS["none"])[1],
                study(model, 15, random, medians)[1],
            )
            shared = estimates(fit_em(model, a + b))
            tests = {"shared": (shared[:17], shared[17:])}
            tests["own"] = estimates(fit_em(model, a)), estimates(fit_em(model, b))
            ibic = compare_priors(model, a + b, groups)["ibic"]
            row = {"difference": difference, "per-group priors win": ibic[1] < ibic[0]}
            for prior, pair in tests.items():
                p = stats.ttest_ind(*pair, equal_var=False).pvalue
                row |= {
                    f"p < 0.05, {prior} prior: {n}": p[k] < 0.05 for k, n in enumerate(model.names)
                }
            rows.append(row)
    print(pd.DataFrame(rows).groupby("difference", sort=False).mean().T.round(2).to_string())


def carry(share):
    """32 animals that keep 90% of what they learned, over four sessions."""
    values = {"alpha_free": 0.2, "alpha_forced": 0.1, "inverse_temperature": 3, "carry_over": 0.9}
    model, random = get_model("choice-two-rates+carry"), np.random.default_rng(4)
    played = [simulate_sessions(model, values, n_sessions=4, seed=random) for _ in range(32)]
    units = [from_trials(each, model.layout) for each in played]
    print("True:", values)
    for each in (model, choice_value.TWO_RATES):
        found = to_natural(each, fit_em(each, units).mean[None])[0].round(2).tolist()
        print(f"{each.name}:", dict(zip(each.names, found, strict=True)))


def main():
    parts = {each.__name__: each for each in (parameters, models, priors, carry)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(0.02 if arguments.quick else 1)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
