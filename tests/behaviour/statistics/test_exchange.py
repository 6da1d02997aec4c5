"""Which units a permutation test may swap."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.statistics.exchange import term_designs
from behaviour.statistics.formula import parse_formula
from rodent_mri.inference.permutation import PermutationDesign, permutation_test

ANIMALS = pd.DataFrame(
    {
        "animal": list("abcdefghijkl"),
        "litter": list("111122334444"),
        "group": ["control"] * 6 + ["separated"] * 6,
        "sex": ["female", "male"] * 6,
    }
)


def designs(animals, formula, **how):
    return {design.term: design for design in term_designs(animals, parse_formula(formula), **how)}


def test_a_treatment_given_per_litter_is_permuted_by_litter_and_sex_within_litters():
    found = designs(ANIMALS, "sex * group")
    assert {term: design.scheme for term, design in found.items()} == {
        "sex": "within litters",
        "group": "litters",
        "sex:group": "litters",
    }
    assert found["group"].averaging @ np.arange(12) == pytest.approx([1.5, 4.5, 6.5, 9.5])
    assert found["group"].tested[:, 0] == pytest.approx([1, 1, -1, -1])
    assert found["group"].direction == "control − separated"
    assert list(found["sex"].blocks) == [int(litter) - 1 for litter in ANIMALS["litter"]]


def test_sex_by_treatment_compares_the_litters_own_sex_differences():
    design = designs(ANIMALS, "sex * group")["sex:group"]
    females_ahead_by = np.array([2, 4, 6, 8])[design_litters()]
    values = 10 * design_litters() + females_ahead_by * (ANIMALS["sex"] == "female")
    assert design.averaging @ values == pytest.approx([1, 2, 3, 4])
    assert design.tested[:, 0] == pytest.approx([1, 1, -1, -1])


def design_litters():
    return ANIMALS["litter"].astype(int).to_numpy() - 1


def test_a_covariate_that_differs_between_the_groups_stays_a_nuisance():
    kappa = np.random.default_rng(0).normal(size=12) + 2 * (ANIMALS["group"] == "control")
    design = designs(ANIMALS.assign(kappa=kappa), "kappa + group")["group"]
    assert design.nuisance[:, 1] == pytest.approx(
        (kappa - kappa.mean()).groupby(design_litters()).mean()
    )


def test_an_uneven_sex_ratio_does_not_reach_the_litters_means():
    animals = ANIMALS.drop(index=[0, 8])
    is_male = (animals["sex"] == "male").to_numpy(float)
    assert designs(animals, "sex + group")["group"].averaging @ is_male == pytest.approx([0.5] * 4)


def test_without_litters_animals_are_swapped_freely_and_a_mean_by_signs():
    found = designs(ANIMALS.drop(columns="litter"), "group", test_mean=True)
    assert [design.scheme for design in found.values()] == ["animals", "animals"]
    assert found["(Intercept)"].blocks is None
    assert not found["group"].blocks.any()


def test_an_empty_cell_is_refused():
    with pytest.raises(InputError, match="a group is empty"):
        designs(ANIMALS.query("sex == 'male' or group == 'control'"), "sex * group")


def test_dose_by_treatment_moves_each_litters_dose_effects_together():
    litter, dose = np.divmod(np.arange(18), 3)
    animals = pd.DataFrame({"litter": litter, "group": litter % 2 > 0, "dose": dose.astype(str)})
    design = designs(animals, "dose * group")["dose:group"]
    assert (design.scheme, design.rows_per_unit) == ("litters", 2)
    values = np.random.default_rng(0).normal(size=(6, 3)) + 2 * np.outer(
        np.arange(6) % 2, [0, 1, 2]
    )

    def interaction(treated):
        profiles = values - values.mean(axis=1, keepdims=True)
        return ((profiles[list(treated)].mean(axis=0) - profiles.mean(axis=0)) ** 2).sum()

    null = np.array([interaction(treated) for treated in combinations(range(6), 3)])
    test = permutation_test(
        design.averaging @ values.reshape(-1, 1),
        np.ones((1, 1, 1), bool),
        PermutationDesign(design.tested, design.nuisance, design.blocks, design.rows_per_unit),
    )
    assert test.df == (2, 8)
    assert test.p_fwe[0] == pytest.approx(np.mean(null > interaction((1, 3, 5)) - 1e-9))


def test_each_term_is_tested_by_the_coarsest_grouping_that_it_is_given_to():
    animal = np.arange(32)
    animals = pd.DataFrame({"litter": animal // 4, "cage": animal // 2}).assign(
        rearing=animal // 4 % 2 > 0, diet=animal // 2 % 2 > 0, drug=animal % 2 > 0
    )
    found = designs(animals, "rearing + diet + drug")
    schemes = [design.scheme for design in found.values()]
    assert schemes == ["litters", "cages within litters", "within cages"]
    assert list(found["diet"].blocks) == list(np.arange(16) // 2)


def test_groups_of_unlike_size_have_their_signs_flipped():
    animals = pd.DataFrame({"group": ["a"] * 6 + ["b"] * 18})
    design = designs(animals, "group")["group"]
    assert (design.scheme, design.blocks) == ("signs of animals", None)
    assert designs(animals, "group", equal_spreads=True)["group"].scheme == "animals"
