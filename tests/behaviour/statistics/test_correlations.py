import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import nnls

from behaviour.errors import InputError
from behaviour.statistics.correlations import bayes_factor, correlate, per_animal
from behaviour.statistics.formula import parse_formula


@pytest.fixture
def animals():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(30, 3)), columns=["a", "b", "weight"])
    return table.assign(skewed=np.exp(2 * table.weight), sex=["female", "male"] * 15)


def test_the_rule_picks_pearson_or_spearman_and_both_equal_scipy(animals):
    animals.loc[0, "b"] = np.nan
    found = correlate(animals[["a"]], animals[["b", "skewed"]].iloc[::-1]).set_index("y")
    assert list(found.method) == ["pearson", "spearman"] and list(found.n) == [29, 30]
    pearson = stats.pearsonr(animals.a[1:], animals.b[1:])
    columns = ["estimate", "p.value", "conf.low", "conf.high"]
    assert list(found.loc["b", columns]) == pytest.approx(
        [*pearson, *pearson.confidence_interval()]
    )
    spearman = stats.spearmanr(animals.a, animals.skewed)
    assert list(found.loc["skewed", columns[:2]]) == pytest.approx(list(spearman))
    assert list(found["adj.p.value"]) == pytest.approx(
        stats.false_discovery_control(found["p.value"])
    )


def test_a_partial_correlation_has_the_regressions_p_and_ignores_a_group_difference(animals):
    is_male = (animals.sex == "male").astype(float)
    shifted = animals[["a", "b"]].add(6 * is_male, axis=0)
    assert correlate(shifted, method="pearson")["p.value"][0] < 1e-6
    found = correlate(
        shifted, control=parse_formula("sex + weight"), animals=animals, method="pearson"
    )
    design = sm.add_constant(np.column_stack([shifted.b, is_male, animals.weight]))
    assert found["p.value"][0] == pytest.approx(
        sm.OLS(shifted.a.to_numpy(), design).fit().pvalues[1]
    )
    assert found["p.value"][0] > 0.05 and found.parameter[0] == 26


def test_a_control_with_one_level_among_the_animals_changes_nothing(animals):
    males = animals.query("sex == 'male'")[["a", "b"]]
    assert correlate(males, control=parse_formula("sex"), animals=animals).equals(correlate(males))


def test_five_animals_in_perfect_order_have_the_exact_p():
    table = pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [2, 4, 8, 9, 30]})
    assert correlate(table, method="spearman")["p.value"][0] == pytest.approx(2 / 120)


def test_what_cannot_be_correlated_has_a_reason(animals):
    others = pd.DataFrame({"flat": 1.0, "few": animals.b.where(animals.index < 4)})
    found = correlate(animals[["a"]], others)
    assert found.estimate.isna().all()
    assert "flat does not vary" in found.reason[0] and "too few animals" in found.reason[1]
    with pytest.raises(InputError, match="one row for each animal"):
        correlate(pd.concat([animals[["a", "b"]]] * 2))


def test_an_animals_sessions_are_averaged_on_the_test_scale():
    rows = pd.DataFrame({"animal": "007", "outcome": "beta", "value": [1, 100], "scale": "log10"})
    assert per_animal(rows).to_dict() == {"beta": {"007": pytest.approx(1.0)}}


def test_identical_littermates_count_once(animals):
    once = animals[["a", "b"]].head(12)
    copies = once.loc[once.index.repeat(4)].rename_axis("litter").reset_index()
    found = correlate(copies[["a", "b"]], method="pearson", animals=copies[["litter"]])
    assert found["parameter"][0] == pytest.approx(10)
    assert found["p.value"][0] == pytest.approx(stats.pearsonr(once.a, once.b).pvalue)


def test_litters_of_one_and_unknown_litters_change_nothing(animals):
    litters = pd.DataFrame({"litter": [*map(str, range(15)), *[None] * 15]})
    pair = animals[["a", "b"]]
    pd.testing.assert_frame_equal(correlate(pair, animals=litters), correlate(pair))


@pytest.mark.parametrize(("r", "published"), [(0.423, 2.46), (0.410, 2.01), (0.382, 1.38)])
def test_the_bayes_factor_is_that_in_rupprechters_thesis(r, published):
    assert bayes_factor(r, 32) == pytest.approx(published, rel=0.015)


@pytest.mark.parametrize(("r", "n"), [(0, 5), (0.9, 8), (-0.3, 400)])
def test_the_bayes_factor_is_wetzels_and_wagenmakers_integral(r, n):
    def integrand(g):
        ratio = (n - 2) / 2 * np.log1p(g) - (n - 1) / 2 * np.log1p((1 - r**2) * g)
        return np.exp(ratio) * stats.invgamma.pdf(g, 0.5, scale=n / 2)

    assert bayes_factor(r, n) == pytest.approx(quad(integrand, 0, np.inf)[0], rel=1e-6)


def test_cages_count_as_litters_do_and_beside_them():
    rng, animal = np.random.default_rng(0), np.arange(48)
    litter, cage = animal // 4, animal * 5 % 48 // 4
    x = pd.DataFrame(sum(rng.normal(size=(48, 2))[ids] for ids in (animal, litter, cage)))

    def df(**groupings):
        return correlate(x, method="pearson", animals=pd.DataFrame(groupings))["parameter"][0]

    assert df(cage=cage) == df(litter=cage) == df(litter=cage, cage=cage) < 46
    patterns = [np.eye(48), litter == litter[:, None], cage == cage[:, None]]
    centre = np.eye(48) - 1 / 48
    patterns = np.array([(centre @ each @ centre).ravel() for each in patterns]).T
    u, v = (patterns @ nnls(patterns, np.outer(c, c).ravel())[0] for c in (centre @ x.to_numpy()).T)
    expected = (u @ patterns[:, 0]) * (v @ patterns[:, 0]) / (u @ v) - 1
    assert df(litter=litter, cage=cage) == pytest.approx(expected)
