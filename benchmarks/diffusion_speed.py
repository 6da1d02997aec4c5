"""CPU time and recovery of the four-parameter diffusion model beside PyDDM, and their densities.

    python -m benchmarks.diffusion_speed [--quick]

It needs `pip install pyddm`. The simulated subjects have 2% of uniform contaminants, as PyDDM
assumes. PyDDM fits by its default search, and by a simplex from the middle of the true ranges,
which is quicker. `map` includes its search for other peaks, the contaminant share and its errors.
"""

import argparse
import logging

import numpy as np
import pandas as pd
import pyddm

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.kernels.wiener import compile_passages, log_densities
from behaviour.fitting.map import fit_map
from behaviour.models.catalogue import get_model
from benchmarks.models_speed import cpu_time
from tests.behaviour.reference.diffusion_animals import draw_subject, respond

RANGES = {
    "drift": (-1.0, 3.3),
    "boundary": (0.5, 3.0),
    "start_point": (0.2, 0.8),
    "non_decision_time": (0.0, 0.65),
}


def peer_model(parameters, **settings):
    return pyddm.gddm(
        drift=lambda drift: drift,
        bound=lambda boundary: boundary / 2,
        starting_position=lambda start_point: 2 * start_point - 1,
        nondecision=lambda non_decision_time: non_decision_time,
        parameters=parameters,
        **settings,
    )


def peer_fit(choices, method):
    time, upper = choices["response_time"], choices["choice"] == 0
    sample = pyddm.Sample(time[upper], time[~upper], 0)
    middle = {
        name: pyddm.Fittable(minval=a, maxval=b, default=(a + b) / 2)
        for name, (a, b) in RANGES.items()
    }
    model = peer_model(middle, T_dur=round(time.max() + 0.1, 1))
    options = {"seed": 0} if method == "differential_evolution" else None
    model.fit(sample, fitting_method=method, fitparams=options, verbose=False)
    return dict(
        zip(
            model.get_model_parameter_names(), map(float, model.get_model_parameters()), strict=True
        )
    )


def density_gap(subject):
    """The largest difference from PyDDM's Fokker-Planck solver, as a share of the peak."""
    # On the solver's grid, so that neither is rounded.
    subject = subject | {"boundary": round(subject["boundary"], 1), "non_decision_time": 0.2}
    subject["start_point"] = round(subject["start_point"], 1)
    solution = peer_model(
        subject, mixture_coef=0, dx=0.005, dt=0.00005, T_dur=1.5
    ).solve_numerical_c()
    theirs = np.concatenate([solution.pdf("correct"), solution.pdf("error")])
    choice = np.repeat([0, 1], len(solution.t_domain))
    trials = from_arrays(choice, 0 * choice, response_time=np.tile(solution.t_domain, 2))
    drift, *response = subject.values()
    ours = np.exp(
        log_densities(compile_passages().address, trials, drift * trials["sign"], *response, 0.0)
    )
    return np.abs(ours - theirs)[trials["response_time"] > 0.2].max() / theirs.max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count = 2 if parser.parse_args().quick else 20
    pyddm.set_log_level(logging.CRITICAL)
    rng, model = np.random.default_rng(0), get_model("ddm")
    truth = pd.DataFrame(draw_subject(rng) for _ in range(count))
    subjects = truth.to_dict("records")
    units = [respond(subject, rng, 500) for subject in subjects]
    gap = max(map(density_gap, subjects[:5]))
    print(f"Densities differ from PyDDM's solver by at most {gap:.2%} of their peak.")
    fit_map(model, units[0])
    fitters = {
        "map": lambda choices: fit_map(model, choices).estimates,
        "PyDDM, default search": lambda choices: peer_fit(choices, "differential_evolution"),
        "PyDDM, simplex": lambda choices: peer_fit(choices, "simplex"),
    }
    rows = {}
    for name, fit in fitters.items():
        found, seconds = cpu_time(lambda fit=fit: [fit(choices) for choices in units], 0.5)
        errors = ((pd.DataFrame(found)[truth.columns] - truth) ** 2).mean() ** 0.5
        rows[name] = {"ms a fit": 1e3 * seconds / count, **errors.add_prefix("rmse ")}
    table = pd.DataFrame(rows).T
    table.insert(1, "ratio", table["ms a fit"] / table.loc["map", "ms a fit"])
    print(f"{count} subjects of 500 trials\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
