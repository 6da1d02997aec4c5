"""CPU time of `em` with iBIC for the four reward-task learners, beside SciPy and plain Python.

    python -m benchmarks.reward_speed [--quick]

Both fit 32 rats of 500 trials from the same first prior, stop by the same rule, and use the same
number of draws for iBIC. The baseline is the usual EM: one run of L-BFGS-B for each rat from its
last mode, on a likelihood written as one tight loop. Ours also searches for other peaks.
"""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

from behaviour.fitting import em
from behaviour.models.catalogue import get_model
from benchmarks.models_speed import cpu_time
from tests.behaviour.reference import reward_animals as plain
from tests.behaviour.reference.reward_studies import as_unit, draw_study, scipy_em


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
