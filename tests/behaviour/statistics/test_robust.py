"""The default tests, against the textbook tests that they generalise and against clubSandwich."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import behaviour
from behaviour.statistics.lme import ModelWarning
from behaviour.statistics.means import contrasts
from behaviour.statistics.model import fit_model
from behaviour.statistics.tidy import anova, coefficients, summary
from tests.behaviour.statistics.welch import welch

RANDOM = np.random.default_rng(2)
CAGES = pd.DataFrame(
    {
        "animal": range(36),
        "unit": np.arange(36) // 3,
        "group": np.repeat(["a", "b"], [12, 24]),
        "y": np.repeat(RANDOM.normal(size=12), 3)
        + RANDOM.normal(size=36) * np.repeat([3, 1], [12, 24]),
    }
)
CAGE_MEANS = np.split(CAGES["y"].to_numpy().reshape(12, 3).mean(axis=1), [4])


def df_and_p(table):
    return pytest.approx(list(table.iloc[-1][["den.df", "p.value"]]))


@pytest.mark.parametrize("seed", range(4))
def test_pairs_of_groups_get_welchs_test_and_games_and_howells_adjustment(seed):
    rng = np.random.default_rng(seed)
    groups = [rng.normal(0, rng.uniform(1, 4), rng.integers(3, 15)) for _ in range(3)]
    table = pd.DataFrame(
        {"y": np.concatenate(groups), "g": np.repeat([*"abc"], [*map(len, groups)])}
    )
    found = contrasts(fit_model(table, "y ~ g")).iloc[0]
    assert list(found[["df", "p.value"]]) == pytest.approx(welch(*groups[:2]))
    t = stats.ttest_ind(*groups[:2], equal_var=False).statistic
    tail = stats.studentized_range.sf(np.sqrt(2) * abs(t), 3, found["df"])
    assert found["adj.p.value"] == pytest.approx(tail, rel=1e-5)


def test_a_plain_regression_loses_no_df():
    x, y = RANDOM.normal(size=(2, 20))
    found = anova(fit_model(pd.DataFrame({"x": x, "y": y}), "y ~ x"))
    assert df_and_p(found) == [18, stats.linregress(x, y).pvalue]


@pytest.mark.parametrize("heading", ["litter", "litter_id", "Cage", "home cage", "dam", "tank"])
def test_a_treatment_given_by_cage_is_tested_on_the_cages_means(heading):
    table, declared = CAGES.rename(columns={"unit": heading}), ["tank"] if heading == "tank" else []
    assert df_and_p(behaviour.lme(table, "y ~ group", clusters=declared).anova) == welch(
        *CAGE_MEANS
    )


def test_a_classical_df_allows_for_a_cage_only_if_it_is_declared_and_says_so():
    table = CAGES.rename(columns={"unit": "cage"})
    with pytest.warns(ModelWarning, match="does not allow for cage"):
        assert behaviour.lme(table, "y ~ group", df="kenward-roger").anova["den.df"][0] == 34
    found = behaviour.lme(table, "y ~ group", df="kenward-roger", clusters="cage").anova
    assert df_and_p(found) == [10, stats.ttest_ind(*CAGE_MEANS).pvalue]


@pytest.mark.parametrize("n_levels", [4, 15])
def test_a_repeated_factor_gets_huynh_and_feldts_correction_even_with_fewer_animals(n_levels):
    n, q = 10, n_levels - 1
    y = np.random.default_rng(0).normal(size=(n, n_levels)).cumsum(axis=1) * np.arange(n_levels)
    centred = y - y.mean(axis=1, keepdims=True)
    covariance = np.cov(centred.T)
    box = np.trace(covariance) ** 2 / (covariance**2).sum()
    df = (n * box - 2) / (n - 1 - box)
    f = n * (centred.mean(axis=0) ** 2).sum() / np.trace(covariance)
    table = pd.DataFrame(y).reset_index(names="animal").melt("animal", var_name="day")
    found = anova(fit_model(table, "value ~ factor(day) + (1 | animal)"))
    assert 1 < df < q == found["num.df"][0]
    assert df_and_p(found) == [df * (n - 1), stats.f.sf(f, df, df * (n - 1))]


def test_with_lost_rows_the_errors_and_df_are_clubsandwichs(rats):
    rows = rats(32).sample(frac=0.7, random_state=0)
    found = coefficients(fit_model(rows, "y ~ sex * stress + (1 | litter/animal)"))[:4]
    # From clubSandwich 0.5.8: CR2 by litter, of lm on the rows whitened by lmer's covariance.
    assert list(found["std.error"]) == pytest.approx(
        [0.353917, 0.352363, 0.175967, 0.213521], rel=1e-5
    )
    assert list(found["df"]) == pytest.approx([6.99782, 6.99682, 6.82921, 6.82946], rel=1e-5)


def test_what_the_clusters_cannot_tell_is_left_to_kenward_and_roger(rats):
    def both(rows, formula):
        fits = [fit_model(rows, formula, df=df) for df in ("robust", "kenward-roger")]
        return summary(fits[0]), *(anova(fit).set_index("term")["p.value"] for fit in fits)

    row, ours, classical = both(rats(16), "y ~ treatment")
    assert ours.equals(classical) and row["df.method"] == "kenward-roger"
    assert "assume equal spreads" in row["notes"]
    rows = rats(32).assign(strain=lambda t: t["litter"] == "L0")
    rows["weight"] = RANDOM.normal(size=32)[rows["animal"].astype(int)]
    row, ours, classical = both(rows, "y ~ strain + weight + stress + (1 | litter/animal)")
    assert list(ours == classical) == [True, True, False]
    assert "one or two litters" in row["notes"]
    row, ours, classical = both(CAGES[:30].assign(pair=CAGES["animal"] < 2), "y ~ pair")
    assert ours.equals(classical) and "one or two litters" in row["notes"]


def test_a_group_at_the_ceiling_gets_no_zero_error():
    table = CAGES.drop(columns="unit").assign(y=CAGES["y"].where(CAGES["group"] == "a", 5))
    found = behaviour.lme(table, "y ~ group")
    assert found.anova["den.df"][0] == pytest.approx(11)
    assert (found.marginal_means["std.error"] > 0.1).all()


def test_a_default_random_part_leaves_out_what_litters_and_cages_cannot_tell_apart():
    animal = np.arange(32)
    table = pd.DataFrame({"animal": animal, "litter": animal // 4, "cage": animal // 2}).assign(
        sex=animal % 2 > 0, drug=np.isin(animal % 4, (0, 3)), y=RANDOM.normal(size=32)
    )
    assert anova(fit_model(table, "y ~ sex * drug"))["den.df"].tolist() == pytest.approx([7] * 3)


def test_a_few_cages_do_not_take_the_df_of_a_dose_within_each_animal(rats):
    rows = rats(16, sessions=1).rename(columns={"litter": "cage"})
    assert anova(fit_model(rows, "y ~ stress"))["den.df"][0] == pytest.approx(15)
    assert anova(fit_model(rows, "y ~ treatment * stress"))["den.df"][2] == pytest.approx(2)


def test_a_random_part_that_leaves_out_the_litter_is_pointed_out(rats):
    with pytest.warns(ModelWarning, match="does not allow for litter"):
        behaviour.lme(rats(), "y ~ treatment + (1 | animal)")
