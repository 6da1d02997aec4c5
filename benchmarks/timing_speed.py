"""CPU time of the interval-timing simulation beside a NumPy loop over each learner.

    python -m benchmarks.timing_speed [--quick]

Both run the paper's first simulation: 200 learners and 1,000 trials. Ours also draws the rewards,
runs the later trials and builds its tables; the baseline is handed its rewards.
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from behaviour.tasks.timing.settings import Settings
from behaviour.tasks.timing.simulation import draw_upbringing, simulate
from tests.behaviour.reference.timing_learner import one_learner, tabulate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    settings = Settings(richness=(0.75,), learners=5 if parser.parse_args().quick else 100)
    simulate(Settings(learners=1, trials=2))  # compiles, or loads the compiled code
    start = time.process_time()
    simulation = simulate(settings)
    ours = time.process_time() - start

    keys = simulation.learners[["group", "richness", "learner"]].itertuples(index=False)
    met = [draw_upbringing(settings, *key) for key in keys]
    rewards = [(each.due * each.rewarded).tolist() for each in met]
    start = time.process_time()
    table = tabulate(settings)
    curves = [one_learner(settings, table, each)[1].mean(axis=0) for each in rewards]
    theirs = time.process_time() - start

    gap = np.abs(simulation.curves["mean_value"] - np.concatenate(curves)).max()
    print(
        f"{len(met)} learners: ours {ours:.3f} s, NumPy loop {theirs:.1f} s, {theirs / ours:.0f}x"
    )
    print(f"Largest difference between their value curves: {gap:.1e}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
