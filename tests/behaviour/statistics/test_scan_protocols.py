"""Scans of several protocols: their offset is estimated, or the comparison is refused."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from behaviour.errors import InputError
from behaviour.statistics.analysis import Analysis, analyse
from behaviour.statistics.exchange import term_designs
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.scan_protocols import (
    protocols_of_animals,
    with_protocol_shares,
    with_protocols,
)

RATS = pd.DataFrame(
    {
        "animal": [f"r{number:02}" for number in range(24)],
        "sex": ["female", "male"] * 12,
        "group": ["control"] * 12 + ["separated"] * 12,
    }
)
IS_SEPARATED = RATS["group"] == "separated"
MOSTLY_SEPARATED = np.r_[np.arange(12) < 3, np.arange(12) < 9]
FORMULA = parse_formula("sex * group")


def scanned(is_thick):
    """Thick slices add 9% to a volume, and nothing else does."""
    noise = np.random.default_rng(0).normal(size=24)
    return RATS.assign(
        scan_protocol=np.where(is_thick, "thick", "thin"),
        outcome="amygdala",
        value=100 + 9 * is_thick + noise,
    )


def shares(before, after=None):
    table = pd.get_dummies(np.where(before, "thick", "thin")).reindex(columns=["thick", "thin"])
    table = table.astype(float).fillna(0)
    return table if after is None else shares(after) - table


def test_an_uneven_mix_of_protocols_is_not_taken_for_an_effect():
    rows = scanned(MOSTLY_SEPARATED)

    def p_of_group(formula):
        return (
            analyse(rows, Analysis(formula, "kenward-roger"))
            .anova.set_index("term")
            .loc["group", "p.value"]
        )

    expected = smf.ols("value ~ C(sex, Sum) * C(group, Sum) + scan_protocol", rows).fit()
    adjusted = p_of_group(with_protocols(rows, FORMULA))
    assert adjusted == pytest.approx(expected.pvalues["C(group, Sum)[S.control]"])
    assert p_of_group(FORMULA) < 0.05 < adjusted


@pytest.mark.parametrize("is_thick", [IS_SEPARATED, IS_SEPARATED & (RATS["sex"] == "male")])
def test_a_protocol_that_goes_with_a_group_or_a_cell_is_refused(is_thick):
    with pytest.raises(InputError, match=r"confounded with the scan protocol \(thick; thin\)"):
        with_protocols(scanned(is_thick), FORMULA)


def test_one_protocol_changes_nothing_and_an_empty_cell_is_not_blamed_on_two():
    assert with_protocols(scanned(np.zeros(24, bool)), FORMULA) == FORMULA
    rows = scanned(MOSTLY_SEPARATED).query("not (sex == 'male' and group == 'control')")
    assert str(with_protocols(rows, FORMULA)) == "sex * group + scan_protocol"


def test_each_outcome_goes_by_the_protocols_that_show_it():
    rows = scanned(MOSTLY_SEPARATED)
    is_thin = rows["scan_protocol"] == "thin"
    table = pd.concat(
        [
            rows,
            rows.assign(outcome="brain", value=rows["value"].where(is_thin)),
            rows.assign(outcome="bulb", value=rows["value"].where(is_thin != IS_SEPARATED)),
        ]
    )
    found = analyse(table, Analysis(with_protocols(table, FORMULA)))
    assert {name: "scan_protocol" in f.columns for name, f in found.formulas.items()} == {
        "amygdala": True,
        "brain": False,
    }
    assert "group is confounded" in found.models.set_index("outcome").loc["bulb", "reason"]


def test_a_permutation_design_gains_the_protocols_or_is_refused():
    mean, sex, group = term_designs(RATS, parse_formula("sex + group"), test_mean=True)
    assert with_protocol_shares(group, shares(np.zeros(24, bool))) is group
    nuisance = with_protocol_shares(group, shares(MOSTLY_SEPARATED)).nuisance
    assert np.linalg.lstsq(nuisance, MOSTLY_SEPARATED)[0] @ nuisance.T == pytest.approx(
        MOSTLY_SEPARATED.astype(float), abs=1e-9
    )
    with pytest.raises(InputError, match="group is confounded"):
        with_protocol_shares(group, shares(IS_SEPARATED))
    for unharmed in (mean, sex):
        with_protocol_shares(unharmed, shares(IS_SEPARATED))


def test_a_new_protocol_at_the_second_visit_confounds_only_the_mean_change():
    mean, group = term_designs(RATS, parse_formula("group"), test_mean=True)
    switched = shares(np.zeros(24, bool), np.ones(24, bool))
    with pytest.raises(InputError, match="confounded"):
        with_protocol_shares(mean, switched)
    with_protocol_shares(group, switched)
    assert with_protocol_shares(group, shares(IS_SEPARATED, IS_SEPARATED)) is group


def test_an_animals_protocols_come_from_every_table_of_scans():
    runs = pd.DataFrame({"animal": ["r00", "r00"], "scan_protocol": ["b", "a"]})
    found = protocols_of_animals([RATS, scanned(IS_SEPARATED), runs])
    assert found[["r00", "r23"]].tolist() == ["a; b; thin", "thick"]
    assert protocols_of_animals([RATS]).empty


def test_rank_tests_do_not_take_a_protocols_offset_for_an_effect():
    rows = scanned(MOSTLY_SEPARATED)
    analysis = Analysis(with_protocols(rows, parse_formula("group")), rank_tests=True)
    found = analyse(rows, analysis).tables["rank_tests"].set_index("term")["estimate"].abs()
    assert found["group"] < 1 and found["scan_protocol"] == pytest.approx(9, abs=1)
