"""CPU time of each fitting method beside its baseline, and of the `fit` command.

    [RODENT_PHENO_SHARED=<folder of public data>] python -m benchmarks.models_speed [--quick]
        [--only grid|map|em|command]

The baselines are in reversal_models.py. `map` here includes its search for other peaks and its
standard errors; SciPy gets one start and computes no errors.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from behaviour.fitting.choices import model_for
from behaviour.fitting.em import fit_em
from behaviour.fitting.grid import fit_grid
from behaviour.fitting.map import fit_map, to_unbounded, weak_prior
from behaviour.models.catalogue import SIDE_MODELS, get_model
from tests.behaviour.reference import reversal_models as baselines
from tests.behaviour.reference.reversal_animals import draw_rat, play, real_units

# The exhaustive pass of bl-prior takes seconds a session, so it gets one session of each kind.
HUGE_GRID = 1_000_000


def cpu_time(work, at_least=0.0):
    """The result, and the CPU seconds of one call."""
    calls, start = 0, time.process_time()
    while True:
        result, calls = work(), calls + 1
        if (spent := time.process_time() - start) >= at_least:
            return result, spent / calls


def data_sets(count, quick):
    rng = np.random.default_rng(1)
    sets = {
        f"simulated, {n} trials": [
            play(draw_rat(rng), rng, n_sessions=1, n_trials=n, last_reversal=0)[0]
            for _ in range(count)
        ]
        for n in ((50,) if quick else (50, 200, 1000))
    }
    if not quick:
        rats = [each for each in real_units("izquierdo", "session") if len(each) >= 50]
        sets["real rat sessions"] = rats[:: max(len(rats) // count, 1)][:count]
        sets["real mice, 10 days pooled"] = real_units("metha", "timepoint", ())[:count]
    return {name: units for name, units in sets.items() if units}


def report(label, name, n, ours, theirs, agreement):
    print(
        f"{label:33}{name:28}{1e3 * ours / n:9.3f} ms {1e3 * theirs / n:10.1f} ms "
        f"{theirs / ours:7.0f}x  {agreement}",
        flush=True,
    )


def time_grid(name, model, units):
    grids = {each.name: each.grid for each in model.parameters}
    if np.prod([len(axis) for axis in grids.values()]) > HUGE_GRID:
        units = units[:1]
    fit_grid(model, units[0])
    fits, ours = cpu_time(lambda: [fit_grid(model, each) for each in units], 0.2)
    plain = [baselines.as_sessions(each) for each in units]
    best, theirs = cpu_time(
        lambda: [baselines.first_best(grids, baselines.exhaustive(grids, each)) for each in plain]
    )
    same = sum(fit.values.tolist() == cell for fit, cell in zip(fits, best, strict=True))
    report(f"grid {model.name}", name, len(units), ours, theirs, f"same cell {same}/{len(units)}")


def time_map(name, model, units):
    model = model_for(model, units[0])
    scales, prior = {each.name: each.scale for each in model.parameters}, weak_prior(model)
    fit_map(model, units[0])
    fits, ours = cpu_time(lambda: [fit_map(model, each) for each in units], 0.2)
    plain = [baselines.as_sessions(each) for each in units]
    found, theirs = cpu_time(lambda: [baselines.scipy_map(scales, each, *prior) for each in plain])
    gains = [
        result.fun
        - baselines.negative_log_posterior(to_unbounded(model, fit.estimates), scales, each, *prior)
        for fit, result, each in zip(fits, found, plain, strict=True)
    ]
    agreement = f"log posterior {min(gains):+.0e} to {max(gains):+.0e}"
    report(f"map {model.name}", name, len(units), ours, theirs, agreement)


def time_em(name, model, units):
    scales, prior = {each.name: each.scale for each in model.parameters}, weak_prior(model)
    fit_map(model, units[0])
    population, ours = cpu_time(lambda: fit_em(model, units), 0.2)
    plain = [baselines.as_sessions(each) for each in units]
    start = (prior.mean, np.linalg.inv(prior.precision))
    (mean, *_), theirs = cpu_time(lambda: baselines.scipy_em(scales, plain, *start))
    agreement = f"prior means within {np.abs(mean - population.mean).max():.0e}"
    report(f"em {model.name}", name, len(units), ours, theirs, agreement)


def time_command():
    program = Path(sys.executable).with_name("rodent-pheno")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "session.csv"
        simulate = [program, "simulate", "--model", "ql2", "alpha=0.4", "beta=0.3"]
        file.write_bytes(subprocess.check_output(simulate))
        for model, method in (("ql4", "grid"), ("ql4+bias+carry", "map"), ("bl-prior", "grid")):
            for _ in range(2):
                start = time.perf_counter()
                subprocess.check_output(
                    [program, "fit", file, "--model", model, "--method", method]
                )
            print(
                f"fit --model {model} --method {method}: {time.perf_counter() - start:.2f} s wall"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["grid", "map", "em", "command"])
    arguments = parser.parse_args()
    quick, wanted = arguments.quick, lambda part: arguments.only in (None, part)
    print(f"{'':61}{'ours':>12}{'baseline':>14}{'ratio':>9}   (times are for one unit)")
    if wanted("grid"):
        for name, units in data_sets(1 if quick else 3, quick).items():
            for model in SIDE_MODELS.values():
                time_grid(name, model, units)
    rng = np.random.default_rng(2)
    rats = [np.concatenate(play(draw_rat(rng), rng)) for _ in range(8 if quick else 46)]
    pooled = {"simulated, 3 sessions pooled": rats}
    if wanted("map"):
        for name, units in (data_sets(2 if quick else 10, quick) | pooled).items():
            for model in ("ql3", "ql4", "ql4+bias+carry", "ql-differential-forgetting", "bl"):
                time_map(name, get_model(model), units[:10])
    if wanted("em"):
        mice = [] if quick else real_units("metha", "timepoint", ())
        time_em("simulated, 3 sessions pooled", get_model("ql3" if quick else "ql4"), rats)
        if mice:
            time_em("real mice, 10 days pooled", get_model("ql4"), mice)
    if wanted("command"):
        time_command()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
