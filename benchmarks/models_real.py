"""What the priors do to real animals, and whether the search misses a higher peak.

    RODENT_PHENO_SHARED=<folder of public data> python -m benchmarks.models_real [--quick]

Every fit is repeated with priors three times as wide. A prior that squashed estimates would
narrow their spread or shift the slowest learners; one that piled them up would put many at
its mean.
"""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

from behaviour.models.catalogue import get_model
from tests.behaviour.reference.reversal_animals import REAL, real_units
from tests.behaviour.reference.reversal_studies import (
    RANDOM_STARTS,
    missed_peaks,
    prior_effects,
)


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
