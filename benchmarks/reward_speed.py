"""CPU time of `em` with iBIC for the four reward-task learners, beside SciPy and plain Python.

    python -m benchmarks.reward_speed [--quick]

Both fit 32 rats of 500 trials from the same first prior, stop by the same rule, and use the same
number of draws for iBIC. The baseline is the usual EM: one run of L-BFGS-B for each rat from its
last mode, on a likelihood written as one tight loop. Ours also searches for other peaks.
"""

import argparse
import math

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from behaviour.fitting import em
from behaviour.fitting.map import weak_prior
from behaviour.models.catalogue import get_model
from benchmarks import reward_animals as plain
from benchmarks.model_baselines import hessian
from benchmarks.models_speed import cpu_time
from benchmarks.reward_recovery import as_unit, draw_study


def log_likelihood(name, p, trials):
    alpha, gain = p.get("alpha", 0.0), p.get("reward_sensitivity", 0.0)
    loss = -p.get("aversion_sensitivity", 0.0)
    zeta, gamma = (1 + p.get("certainty", 1.0)) / 2, p["instruction_sensitivity"]
    doubt, exp, log1p = 1 - zeta, math.exp, math.log1p
    on_rich = [p["initial_bias"], 0.0]
    on_lean = on_rich if name == "prt-action" else on_rich.copy()
    views, total = ((on_rich, on_lean, gamma), (on_lean, on_rich, -gamma)), 0.0
    for stimulus, choice, reward in trials:
        q, other, z = views[stimulus]
        z += zeta * (q[0] - q[1]) + doubt * (other[0] - other[1]) if doubt else q[0] - q[1]
        if not choice:
            z = -z
        total -= z if z > 35 else log1p(exp(z))
        q[choice] += alpha * ((gain if reward else loss) - q[choice])
    return total


def scipy_em(model, rats):
    """The prior's means, the iBIC and the iterations."""
    scales = {each.name: plain.NATURAL[each.scale] for each in model.parameters}

    def fit(x, trials):
        p = {name: natural(v) for (name, natural), v in zip(scales.items(), x, strict=True)}
        return log_likelihood(model.name, p, trials)

    def cost(x, trials):
        return 0.5 * (((x - mean) / sd) ** 2).sum() - fit(x.tolist(), trials)

    mean, precision = weak_prior(model)
    sd, modes = precision.diagonal() ** -0.5, np.tile(mean, (len(rats), 1))
    within, bounds, moved, iterations = np.empty_like(modes), [(-15, 15)] * len(mean), math.inf, 0
    while moved >= em.SETTLED and iterations < em.MAX_ITERATIONS:
        for i, trials in enumerate(rats):
            modes[i] = minimize(cost, modes[i], (trials,), "L-BFGS-B", bounds=bounds).x
            curvature = hessian(lambda x, trials=trials: cost(x, trials), modes[i])
            within[i] = np.abs(np.linalg.inv(curvature).diagonal())
        before, iterations = np.concatenate([mean, sd]), iterations + 1
        mean, sd = modes.mean(axis=0), np.sqrt(modes.var(axis=0) + within.mean(axis=0))
        moved = np.abs(np.concatenate([mean, sd]) - before).max()
    shape = (len(rats), em.POSTERIOR_DRAWS + em.PRIOR_DRAWS, len(mean))
    draws = np.random.default_rng(0).normal(mean, sd, shape).tolist()
    evidence = sum(
        np.logaddexp.reduce([fit(x, trials) for x in own]) - math.log(len(own))
        for own, trials in zip(draws, rats, strict=True)
    )
    return mean, -2 * evidence + 2 * len(mean) * math.log(sum(map(len, rats))), iterations


def ours(model, units):
    population = em.fit_em(model, units)
    return population.mean, em.integrated_bic(population, units), population.iterations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    rats = draw_study("prt-belief", 0, "reward_sensitivity")[1]
    rats = [each[:2] for each in rats[:6]] if parser.parse_args().quick else rats
    units = [as_unit(each) for each in rats]
    listed = [[trial for session in each for trial in session] for each in rats]
    totals = np.zeros(2)
    for model in map(get_model, plain.MODELS):
        ours(model, units)
        found, quick = cpu_time(lambda model=model: ours(model, units), 0.5)
        expected, slow = cpu_time(lambda model=model: scipy_em(model, listed))
        totals += quick, slow
        print(
            f"{model.name:20}{quick:7.3f} s, baseline {slow:6.1f} s {slow / quick:6.0f}x   "
            f"iterations {found[2]} and {expected[2]}, iBIC {found[1]:.1f} and {expected[1]:.1f}, "
            f"means within {np.abs(found[0] - expected[0]).max():.2f}",
            flush=True,
        )
    quick, slow = totals
    print(f"{'all four':20}{quick:7.3f} s, baseline {slow:6.1f} s {slow / quick:6.0f}x")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
