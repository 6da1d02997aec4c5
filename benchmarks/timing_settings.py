"""Whether the paper's claims hold under every mix of the settings that it leaves out.

    python -m benchmarks.timing_settings [--quick]

Each mix runs 25 learners a group at a richness of 75%. A claim holds if its effect has the printed
sign with p < 0.05.
"""

import argparse
from itertools import product
from typing import get_args

import pandas as pd

from behaviour.errors import InputError
from behaviour.tasks.timing.comparisons import comparisons
from behaviour.tasks.timing.settings import Extremes, Settings
from behaviour.tasks.timing.simulation import simulate

CHOICES = {
    "trace_decay": (0.95, 0.985, 0.995),
    "steps": (75, 100, 150),
    "reward_microstimuli": (True, False),
    "scale_by_height": (True, False),
    "credit_present": (False, True),
    "extremes": get_args(Extremes),
}
# The sign that the paper prints for the unpredictable group, against the controls or against zero.
CLAIMS = {
    ("imprecision", "control"): 1,
    ("positive_error", "control"): 1,
    ("negative_error", "control"): 1,
    ("peak_step", "control"): -1,
    ("value_before_reward", "control"): -1,
    ("value_after_reward", "control"): 1,
    ("peak_step_sd", "control"): 1,
    ("test_positive_error", "control"): -1,
    ("test_negative_error", "control"): -1,
    ("asymmetry", "control"): -1,
    ("asymmetry", "zero"): -1,
}


def try_mix(mix):
    tests = comparisons(simulate(Settings(richness=(0.75,), learners=25, **mix)))
    tests = tests[tests["group"] == "unpredictable"].set_index(["outcome", "against"])
    holds = {
        " against ".join(key): tests.at[key, "p.value"] < 0.05
        and tests.at[key, "estimate"] * sign > 0
        for key, sign in CLAIMS.items()
    }
    return mix | holds | {"mean_asymmetry": tests.at[("asymmetry", "zero"), "mean"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    mixes = [dict(zip(CHOICES, each, strict=True)) for each in product(*CHOICES.values())]
    rows, diverged = [], 0
    for mix in mixes[:: 41 if parser.parse_args().quick else 1]:
        try:
            rows.append(try_mix(mix))
        except InputError:
            diverged += 1
    table = pd.DataFrame(rows)
    claims = [" against ".join(key) for key in CLAIMS]
    print(f"{len(table)} mixes ran and {diverged} diverged. Mixes in which each claim holds:")
    by_rule = table.groupby("extremes", sort=False)[claims].sum().T
    print(by_rule.assign(all=table[claims].sum()).to_string())
    print(f"All hold in {table[claims].all(axis='columns').sum()}.")
    print("The unpredictable group's mean asymmetry:")
    print(table.groupby("extremes")["mean_asymmetry"].agg(["count", "min", "max"]).round(2))


if __name__ == "__main__":
    main()
