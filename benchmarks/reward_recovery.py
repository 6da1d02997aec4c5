"""How often the reward task's analysis finds what was planted, at the size of Kangas et al.

    python -m benchmarks.reward_recovery [--quick] [--only models|deficits|flags]

A study has 17 control and 15 affected rats, each with five sessions of 100 trials. The rats come
from reward_animals.py, which shares no code with the models that are fitted.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind
from threadpoolctl import threadpool_limits

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.em import fit_em, integrated_bic
from behaviour.fitting.map import to_unbounded
from behaviour.models.catalogue import get_model
from behaviour.tasks.reward.measures import log_b
from behaviour.tasks.reward.quality import flags
from benchmarks import reward_animals as plain

AFFECTED = np.arange(32) >= 17
DEFICIT_SD = 1.46  # the paper's Cohen's d, here planted in the true values
TESTED = ("reward_sensitivity", "alpha")


def draw_study(model, seed, lowered=None):
    """Each rat's true parameters, and its sessions."""
    rng = np.random.default_rng(seed)
    truth = [plain.draw_rat(model, rng, lowered if each else None, DEFICIT_SD) for each in AFFECTED]
    return truth, [plain.play_rat(model, p, rng) for p in truth]


def as_unit(sessions, scores=None):
    stimulus, choice, reward = np.concatenate(sessions).T
    session = np.repeat(np.arange(len(sessions)), [len(each) for each in sessions])
    x = np.nan if scores is None else np.asarray(scores, dtype=float)[session]
    return from_arrays(choice, reward, session, stimulus=stimulus, x=x)


def ibics(generating, seed):
    units = [as_unit(each) for each in draw_study(generating, seed, "reward_sensitivity")[1]]
    return {name: integrated_bic(fit_em(get_model(name), units), units) for name in plain.MODELS}


def model_recovery(studies):
    """A row for each generating model: the studies that each model wins, and its median lead."""
    rows = {}
    for number, name in enumerate(plain.MODELS):
        scores = pd.DataFrame([ibics(name, [1, number, study]) for study in range(studies)])
        wins = scores.idxmin(axis="columns").value_counts().reindex(plain.MODELS, fill_value=0)
        lead = scores.drop(columns=name).min(axis="columns") - scores[name]
        rows[name] = {**wins, "median lead": lead.median()}
    return pd.DataFrame(rows).T


def deficit_study(lowered, seed):
    """Which of the two parameters differ at p < 0.05 on their scales, and how well they return."""
    model = get_model("prt-belief")
    truth, rats = draw_study(model.name, seed, lowered)
    population = fit_em(model, [as_unit(each) for each in rats])
    true, found = (
        np.array([to_unbounded(model, each) for each in values])
        for values in (truth, [fit.estimates for fit in population.fits])
    )
    test = ttest_ind(found[~AFFECTED], found[AFFECTED])
    row = {"converged": population.converged}
    for j, name in enumerate(model.names):
        row[f"r {name}"] = np.corrcoef(true[:, j], found[:, j])[0, 1]
        if name in TESTED:
            row[name] = test.pvalue[j] < 0.05
            row[f"d {name}"] = test.statistic[j] * np.sqrt(1 / 17 + 1 / 15)
    if lowered:
        other = next(name for name in TESTED if name != lowered)
        row["only the planted one"] = row[lowered] and not row[other] and row[f"d {lowered}"] > 0
        row["only the other"] = row[other] and not row[lowered]
    cells = [np.concatenate(each)[:, :2] @ [2, 1] for each in rats]
    bias = log_b([np.bincount(each, minlength=4).reshape(2, 2) for each in cells])
    row["log b"] = ttest_ind(bias[~AFFECTED], bias[AFFECTED]).pvalue < 0.05
    return row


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
