"""Which units a permutation test may swap."""

import numpy as np
import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.statistics.exchange import term_designs
from behaviour.statistics.formula import parse_formula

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
        "sex:group": "within litters",
    }
    assert found["group"].averaging @ np.arange(12) == pytest.approx([1.5, 4.5, 6.5, 9.5])
    assert found["group"].tested[:, 0] == pytest.approx([1, 1, -1, -1])
    assert found["group"].direction == "control − separated"
    assert list(found["sex"].blocks) == [int(litter) - 1 for litter in ANIMALS["litter"]]


def test_an_uneven_sex_ratio_does_not_reach_the_litters_means():
    animals = ANIMALS.drop(index=[0, 9])
    is_male = (animals["sex"] == "male").to_numpy(float)
    assert designs(animals, "sex * group")["group"].averaging @ is_male == pytest.approx([0.5] * 4)


def test_without_litters_animals_are_swapped_freely_and_a_mean_by_signs():
    found = designs(ANIMALS.drop(columns="litter"), "group", test_mean=True)
    assert [design.scheme for design in found.values()] == ["animals", "animals"]
    assert found["(Intercept)"].blocks is None
    assert not found["group"].blocks.any()


def test_an_empty_cell_is_refused():
    with pytest.raises(InputError, match="a group is empty"):
        designs(ANIMALS.query("sex == 'male' or group == 'control'"), "sex * group")
