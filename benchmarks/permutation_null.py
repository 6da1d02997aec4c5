"""Family-wise error of the voxel-wise tests when nothing differs.

    python benchmarks/permutation_null.py [--only TEXT] [--quick]

Each simulated study has smooth maps of 1,000 voxels and no effect of the tested term. It counts
as an error if any voxel has a corrected p of 0.05 or less.
"""

import argparse
import re

import numpy as np
import pandas as pd
from scipy import ndimage, stats
from threadpoolctl import threadpool_limits

from behaviour.statistics.exchange import term_designs
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.scan_protocols import with_protocol_shares
from rodent_mri.inference.permutation import PermutationDesign, permutation_test

MASK = np.ones((10, 10, 10), bool)


def noise(count, random):
    maps = ndimage.gaussian_filter(random.normal(size=(count, *MASK.shape)), (0, 1, 1, 1))[:, MASK]
    return maps / maps.std()


def plain(random):
    animals = pd.DataFrame({"group": ["a"] * 10 + ["b"] * 14})
    return animals, noise(24, random)


def strong_nuisance(random):
    """Weight correlates 0.8 with kappa, and moves the maps by three times their noise."""
    weight = random.normal(size=24)
    animals = pd.DataFrame({"weight": weight, "kappa": 0.8 * weight + 0.6 * random.normal(size=24)})
    return animals, noise(24, random) + 3 * weight[:, None] * noise(1, random)


def litters(random):
    """Twelve litters of two to six, treated whole. Half of the variance is the litter's."""
    litter = np.repeat(np.arange(12), random.integers(2, 7, 12))
    animals = pd.DataFrame(
        {
            "animal": np.arange(len(litter)).astype(str),
            "litter": litter.astype(str),
            "group": np.where(litter % 2, "a", "b"),
            "sex": np.resize(["female", "male"], len(litter)),
            "kappa": 0.6 * random.normal(size=12)[litter] + random.normal(size=len(litter)),
        }
    )
    return animals, noise(len(litter), random) + noise(12, random)[litter]


def covariate_differs(random):
    """Kappa is two SDs higher in one group, and moves the maps."""
    animals, maps = litters(random)
    animals["kappa"] += 2 * (animals["group"] == "a")
    return animals, maps + animals[["kappa"]].to_numpy() * noise(1, random)


def sex_effect_varies(random):
    animals, maps = litters(random)
    of_litter = noise(12, random)[animals["litter"].astype(int)]
    return animals, maps + 0.5 * np.where(animals[["sex"]] == "male", of_litter, -of_litter)


def dose_effect_varies(random, sizes=(6, 6)):
    """Three doses in each of twelve litters, which differ in how they respond."""
    litter = np.repeat(np.arange(12), random.integers(sizes[0], sizes[1] + 1, 12))
    dose = np.arange(len(litter)) % 3
    animals = pd.DataFrame(
        {"litter": litter, "group": np.where(litter % 2, "a", "b"), "dose": dose.astype(str)}
    )
    maps = noise(len(litter), random) + noise(12, random)[litter] + 2 * noise(3, random)[dose]
    return animals, maps + 0.7 * noise(36, random)[3 * litter + dose]


def doses_missing(random):
    return dose_effect_varies(random, sizes=(2, 6))


def cages(random):
    """Each of six litters is housed in two cages of three, and one of the two is treated."""
    cage = np.arange(36) // 3
    animals = pd.DataFrame(
        {"litter": cage // 2, "cage": cage, "group": np.where(cage % 2, "a", "b")}
    )
    return animals, noise(36, random) + noise(12, random)[cage] + noise(6, random)[cage // 2]


def unequal_spreads(random):
    animals = pd.DataFrame({"group": ["a"] * 6 + ["b"] * 18})
    return animals, noise(24, random) * np.where(animals[["group"]] == "a", 3, 1)


def mixed_protocols(random):
    """A protocol that moves the maps has 3 of one group and 9 of the other."""
    is_thick = np.r_[np.arange(12) < 3, np.arange(12) < 9]
    animals = pd.DataFrame({"group": ["a"] * 12 + ["b"] * 12, "scan_protocol": is_thick})
    return animals, noise(24, random) + 3 * is_thick[:, None] * noise(1, random)


def litters_ignored(random):
    animals, maps = litters(random)
    return animals.drop(columns="litter"), maps


CASES = (
    ("two groups", plain, "group", "group"),
    ("strong correlated nuisance", strong_nuisance, "kappa + weight", "kappa"),
    ("treatment per litter", litters, "sex * group", "group"),
    ("the same, with a covariate that differs", covariate_differs, "kappa + sex + group", "group"),
    ("sex x treatment, sex effect varying", sex_effect_varies, "sex * group", "sex:group"),
    ("covariate that runs in litters", litters, "kappa + sex + group", "kappa"),
    ("mean change, with litters", litters, "sex * group", "(Intercept)"),
    ("three doses x treatment, effect varying", dose_effect_varies, "dose * group", "dose:group"),
    ("the same, with doses missing in litters", doses_missing, "dose * group", "dose:group"),
    ("treatment per cage, within litters", cages, "group", "group"),
    ("6 against 18, with three times the SD", unequal_spreads, "group", "group"),
    ("protocols mixed unevenly", mixed_protocols, "group", "group"),
    ("control: litters not declared", litters_ignored, "sex * group", "group"),
)


def errs(simulate, formula, term, seed):
    animals, maps = simulate(np.random.default_rng(seed))
    designs = term_designs(animals, parse_formula(formula), test_mean=True)
    (of_term,) = (design for design in designs if design.term == term)
    if "scan_protocol" in animals:
        of_term = with_protocol_shares(of_term, pd.get_dummies(animals["scan_protocol"]))
    design = PermutationDesign(
        of_term.tested, of_term.nuisance, of_term.blocks, of_term.rows_per_unit
    )
    test = permutation_test(of_term.averaging @ maps, MASK, design, permutations=199, seed=seed)
    return test.p_fwe.min() <= 0.05


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", default="", help="run the cases whose titles match this pattern")
    asked = parser.parse_args()
    threadpool_limits(1)
    studies = 20 if asked.quick else 1000
    for title, simulate, formula, term in (c for c in CASES if re.search(asked.only, c[0])):
        errors = sum(errs(simulate, formula, term, seed) for seed in range(studies))
        low, high = stats.binomtest(int(errors), studies).proportion_ci()
        print(
            f"{title:40} {errors / studies:6.1%}  (95% interval {low:.1%} to {high:.1%})",
            flush=True,
        )
