"""False positives of the default model when no effect exists, beside (1 | animal) alone.

    python benchmarks/mixed_models_null.py [--quick]

Every scenario tests sex × treatment × stress, with three sessions before and after stress.
The data come from plain normal draws here, not from the code under test.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import binom
from threadpoolctl import threadpool_limits

from behaviour.statistics.correlations import correlate
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.model import design_for, fit_outcome
from behaviour.statistics.tidy import f_test

FORMULA = parse_formula("sex * treatment * stress")
METHODS = {"default": ("design", "kenward-roger"), "thesis": ("animal", "containment")}


@dataclass(frozen=True)
class Scenario:
    """SDs are relative to a session's noise. With no litter size, litters are not known."""

    name: str
    term: str
    n_animals: int
    litter_size: int = 0
    litter_sd: float = 0.0
    response_sd: float = 0.0
    lost_share: float = 0.0


SCENARIOS = (
    Scenario("small groups (4 a cell)", "treatment", 16, lost_share=0.15),
    Scenario("treatment per litter", "treatment", 48, litter_size=4, litter_sd=0.8),
    Scenario("animals differ in response", "stress", 48, response_sd=0.6),
    Scenario("all three (6 litters)", "treatment", 24, 4, 0.8, 0.6, 0.15),
)


def layout(scenario, rng):
    animal = np.repeat(np.arange(scenario.n_animals), 6)
    litter = animal // (scenario.litter_size or 2)
    rows = pd.DataFrame(
        {
            "litter": litter,
            "animal": animal,
            "sex": np.where(animal % 2, "male", "female"),
            "treatment": np.where(litter % 2, "separated", "control"),
            "stress": np.tile(np.repeat(["before", "after"], 3), scenario.n_animals),
        }
    )
    rows = rows[rng.random(len(rows)) >= scenario.lost_share]
    return rows if scenario.litter_size else rows.drop(columns="litter")


def null_outcomes(scenario, rows, n_studies, rng):
    animal = rows["animal"].to_numpy()
    sources = [
        (scenario.litter_sd, np.asarray(rows.get("litter", animal))),
        (1.0, animal),
        (scenario.response_sd, 2 * animal + (rows["stress"] == "after").to_numpy()),
        (1.0, np.arange(len(rows))),
    ]
    return sum(rng.normal(0, sd, (n_studies, ids.max() + 1))[:, ids] for sd, ids in sources)


def false_positives(rows, outcomes, random, df):
    design, _ = design_for(rows, FORMULA, np.ones(len(rows), bool), random)
    fits = (fit_outcome(design, y, df=df) for y in outcomes)
    p = pd.DataFrame({term: f_test(fit, term)[3] for term in design.hypotheses} for fit in fits)
    assert p.notna().all(axis=None)
    return (p < 0.05).mean()


def when_litters_differ(factor, sd, term, n_studies):
    """What "reduced" assumes away: litters that differ in the effect of a factor."""
    rng, scenario = np.random.default_rng(len(SCENARIOS)), SCENARIOS[1]
    rows = layout(scenario, rng)
    ids = rows.groupby(["litter", factor]).ngroup().to_numpy()
    outcomes = null_outcomes(scenario, rows, n_studies, rng)
    outcomes += rng.normal(0, sd, (n_studies, ids.max() + 1))[:, ids]
    for random in ("design", "reduced"):
        share = false_positives(rows, outcomes, random, "kenward-roger")[term]
        print(f'If litters differ in {factor} (SD {sd}), {term} with "{random}": {share:.1%}')


def correlations_among_littermates(n_studies):
    """Two unrelated variables in 12 litters of 4; litters hold a share of each one's variance."""
    rng, animals = np.random.default_rng(0), pd.DataFrame({"litter": np.arange(48) // 4})
    for share in (0.0, 0.4, 0.7):
        p = []
        for _ in range(n_studies):
            shared = rng.normal(0, share**0.5, (12, 2))[animals["litter"]]
            pair = pd.DataFrame(shared + rng.normal(0, (1 - share) ** 0.5, (48, 2)))
            p.append([correlate(pair, animals=known)["p.value"][0] for known in (animals, None)])
        ours, plain = (np.array(p) < 0.05).mean(axis=0)
        print(f"Correlations, litters' share {share}: {ours:.1%}; ignoring litters {plain:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="check that it runs")
    n_studies = 100 if parser.parse_args().quick else 4000
    # The band that 28 exact tests (7 terms in 4 scenarios) all stay within, 95 times in 100.
    tail = 0.025 / (7 * len(SCENARIOS))
    low, high = binom.ppf([tail, 1 - tail], n_studies, 0.05) / n_studies
    print(f"{n_studies} studies each. Exact 5% tests would all lie in {low:.1%} to {high:.1%}.")
    print("scenario                    term       default  thesis  default, all 7 terms")
    rates = {}
    for seed, scenario in enumerate(SCENARIOS):
        rng = np.random.default_rng(seed)
        rows = layout(scenario, rng)
        outcomes = null_outcomes(scenario, rows, n_studies, rng)
        ours, thesis = (false_positives(rows, outcomes, *method) for method in METHODS.values())
        rates[scenario.name] = ours
        print(
            f"{scenario.name:<27} {scenario.term:<10} {ours[scenario.term]:7.1%} "
            f"{thesis[scenario.term]:7.1%}  {ours.min():.1%} to {ours.max():.1%}"
        )
    rate = pd.concat(rates)
    # A variance cannot be estimated below zero, which makes tests cautious where it is near zero.
    for side, outside in (("above", rate[rate > high]), ("below", rate[rate < low])):
        print(f"{len(outside)} of {len(rate)} tests are {side} that band.")
        for (name, term), share in outside.items():
            print(f"  {name}, {term}: {share:.1%}")
    when_litters_differ("stress", 0.3, "treatment:stress", n_studies)
    when_litters_differ("sex", 0.8, "sex:treatment", n_studies)
    correlations_among_littermates(n_studies)
    return int((rate > high).any())


if __name__ == "__main__":
    with threadpool_limits(1):
        raise SystemExit(main())
