"""Effective samples per CPU second on hierarchical `ql4`, beside NumPyro and CmdStan.

    python -m benchmarks.hierarchical_speed --peer-python PYTHON --build FOLDER [--quick]

All three get the same 46 rats of 600 trials, priors, chains, tuning and draws. The figure is the
lowest bulk ESS of the four means and four spreads. No time includes compilation; ours includes
each rat's first fit and the pilot runs.
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from behaviour.fitting.hierarchical.analysis import prepare
from behaviour.fitting.hierarchical.libraries import effective_size
from behaviour.fitting.hierarchical.request import Sampling
from behaviour.models.catalogue import get_model
from benchmarks.hierarchical_animals import add_peer_options, run_peer
from tests.behaviour.reference.reversal_animals import as_units, draw_rat, play

MODEL = get_model("ql4")


def rats(n_animals, n_trials):
    rng, how = np.random.default_rng(0), {"n_sessions": 1, "n_trials": n_trials, "last_reversal": 0}
    return [play(draw_rat(rng, bias=(0, 0)), rng, **how)[0] for _ in range(n_animals)]


def ours(choices, **size):
    started = time.process_time()
    posterior = prepare(MODEL, as_units(choices)).sample(Sampling(**size, retries=0))
    draws, chains = posterior.group_level, posterior.chains
    return draws, time.process_time() - started, chains.n_gradients, chains.diverging.sum()


def main(asked):
    choices = rats(8, 100) if asked.quick else rats(46, 600)
    size = (
        {"chains": 2, "tune": 100, "draws": 100}
        if asked.quick
        else {"chains": 2, "tune": 400, "draws": 500}
    )
    ours(rats(3, 20), chains=1, tune=20, draws=20)  # compiles
    runs = {"rodent-pheno": ours(choices, **size)}
    for peer in ("numpyro", "stan"):
        run = run_peer(asked, peer, MODEL, choices, **size)
        draws = np.concatenate([run["mu"], run["sigma"]], axis=2)
        runs[peer] = draws, float(run["seconds"]), int(run["gradients"]), int(run["divergences"])
    rates, own = {}, runs["rodent-pheno"][0]
    for name, (draws, seconds, gradients, divergences) in runs.items():
        lowest = effective_size(draws).min()
        rates[name] = lowest / seconds
        apart = np.abs(draws.mean(axis=(0, 1)) - own.mean(axis=(0, 1))) / own.std(axis=(0, 1))
        print(
            f"{name:13} {seconds:6.1f} CPU s  ESS {lowest:5.0f}  {rates[name]:6.1f} a second  "
            f"{1000 * lowest / gradients:5.1f} per 1,000 gradients  {divergences} divergences  "
            f"means within {apart.max():.2f} SD of ours"
        )
    print(f"{rates.pop('rodent-pheno') / max(rates.values()):.1f} times the better peer")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_peer_options(parser)
    parser.add_argument("--quick", action="store_true")
    with threadpool_limits(1):
        main(parser.parse_args())
