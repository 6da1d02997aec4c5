"""How often the reward task's analysis finds what was planted, at the size of Kangas et al.

    python -m benchmarks.reward_recovery [--quick] [--only models|deficits|flags]

A study has 17 control and 15 affected rats, each with five sessions of 100 trials. The rats come
from reward_animals.py, which shares no code with the models that are fitted.
"""

import argparse

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from behaviour.tasks.reward.quality import flags
from tests.behaviour.reference import reward_animals as plain
from tests.behaviour.reference.reward_studies import (
    TESTED,
    deficit_study,
    ibics,
)


def model_recovery(studies):
    """A row for each generating model: the studies that each model wins, and its median lead."""
    rows = {}
    for number, name in enumerate(plain.MODELS):
        scores = pd.DataFrame([ibics(name, [1, number, study]) for study in range(studies)])
        wins = scores.idxmin(axis="columns").value_counts().reindex(plain.MODELS, fill_value=0)
        lead = scores.drop(columns=name).min(axis="columns") - scores[name]
        rows[name] = {**wins, "median lead": lead.median()}
    return pd.DataFrame(rows).T


def deficits(studies):
    return pd.DataFrame(
        {
            lowered or "nothing": pd.DataFrame(
                [deficit_study(lowered, [2, number, study]) for study in range(studies)]
            ).mean()
            for number, lowered in enumerate((None, *TESTED))
        }
    )


def flag_rates(rats):
    """The share of sessions flagged, in rats that do the task and in rats that guess."""
    rng, rates = np.random.default_rng(3), {}
    guessing = {"alpha": 0, "reward_sensitivity": 0, "instruction_sensitivity": 0}
    for name, changed in (("trained", {}), ("guessing", guessing)):
        drawn = [plain.draw_rat("prt-belief", rng) | changed for _ in range(rats)]
        played = [plain.play_rat("prt-belief", p, rng) for p in drawn]
        raised = flags(pd.concat([plain.as_trials(s, f"r{i}") for i, s in enumerate(played)]))
        rates[name] = raised["flag"].value_counts() / (5 * rats)
    return pd.DataFrame(rates).fillna(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["models", "deficits", "flags"])
    arguments = parser.parse_args()
    for part, run, size in (
        ("models", model_recovery, 25),
        ("deficits", deficits, 200),
        ("flags", flag_rates, 400),
    ):
        if arguments.only in (None, part):
            size = size // 25 if arguments.quick else size
            print(f"\n{part}, {size} of each\n{run(size).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
