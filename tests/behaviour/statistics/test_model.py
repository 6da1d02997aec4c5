"""The engine against textbook ANOVA and a dense likelihood, with no outside data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from behaviour.errors import InputError
from behaviour.statistics import model
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.layout import confounding_notes
from behaviour.statistics.means import contrasts, marginal_means, parse_comparison
from behaviour.statistics.model import fit_model
from behaviour.statistics.tidy import anova, coefficients, summary
from tests.behaviour.statistics.welch import welch

NUMBERS = ["den.df", "statistic", "p.value"]


def f_tests(table, formula, **how):
    return anova(fit_model(table, formula, **how)).set_index("term")


@pytest.mark.parametrize("df", ["kenward-roger", "satterthwaite", "containment"])
def test_a_balanced_design_gives_the_t_tests_on_litter_and_animal_means(rats, df):
    table = rats(32, litter_sd=2)
    found = f_tests(table, "y ~ treatment + stress", df=df, random="reduced")
    litters = table.groupby(["treatment", "litter"]).y.mean()
    animals = table.groupby(["stress", "animal"]).y.mean()
    for term, test in {
        "treatment": stats.ttest_ind(litters["control"], litters["separated"]),
        "stress": stats.ttest_rel(animals["before"], animals["after"]),
    }.items():
        expected = [test.df, test.statistic**2, test.pvalue]
        assert list(found.loc[term, NUMBERS]) == pytest.approx(expected, rel=1e-6)


def test_one_row_per_animal_is_a_one_way_anova_with_tukeys_limits():
    groups = [np.random.default_rng(n).normal(n / 10, 1, n) for n in (5, 9, 7)]
    table = pd.DataFrame({"y": np.concatenate(groups), "g": np.repeat([*"abc"], [5, 9, 7])})
    fit = fit_model(table.assign(animal=range(21)), "y ~ g + (1 | animal)", df="kenward-roger")
    assert list(anova(fit).loc[0, NUMBERS]) == pytest.approx([18, *stats.f_oneway(*groups)])
    assert summary(fit)["df.method"] == "ols"
    assert "each animal has one row" in summary(fit)["notes"]
    ours, tukey, pairs = contrasts(fit), stats.tukey_hsd(*groups), np.triu_indices(3, 1)
    assert list(ours["adj.p.value"]) == pytest.approx(tukey.pvalue[pairs])
    assert list(ours["conf.low"]) == pytest.approx(tukey.confidence_interval().low[pairs])
    assert list(ours["effect.size"]) == pytest.approx(ours.estimate / summary(fit)["sigma"])


@pytest.mark.parametrize(
    "groups", [["animal"], ["litter", "animal"], ["animal", "session"]], ids="+".join
)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000))
def test_no_variances_have_a_higher_dense_likelihood(rats, groups, seed):
    table = rats(12, sessions=3, seed=seed, litter_sd=0.3).sample(50, random_state=seed)
    fit = fit_model(table, "y ~ stress + " + " + ".join(f"(1 | {g})" for g in groups))
    x = np.column_stack([np.ones(50), np.where(table.stress == "before", 1, -1)])
    same = [np.equal.outer(*[table[g].to_numpy()] * 2) for g in groups] + [np.eye(50)]

    def minus_reml(sds):
        v = sum(sd**2 * matrix for sd, matrix in zip(sds, same, strict=True))
        precision = x.T @ np.linalg.solve(v, x)
        r = table.y - x @ np.linalg.solve(precision, x.T @ np.linalg.solve(v, table.y))
        log_dets = np.linalg.slogdet(v)[1] + np.linalg.slogdet(precision)[1]
        return (log_dets + r @ np.linalg.solve(v, r) + 48 * np.log(2 * np.pi)) / 2

    ours = coefficients(fit).query("effect == 'ran_pars'").estimate
    assert fit.log_likelihood == pytest.approx(-minus_reml(ours), abs=1e-8)
    assert fit.log_likelihood > -optimize.minimize(minus_reml, np.ones(len(same))).fun - 1e-7


@settings(max_examples=8)
@given(st.integers(-8, 8), st.integers(-4, 4), st.integers(0, 100))
def test_units_origins_and_row_order_change_no_test(rats, y_power, x_power, seed):
    table = rats(12).sample(60, random_state=1)
    formula = "y ~ sex + session + (1 + session | animal)"
    changed = table.sample(frac=1, random_state=seed)
    changed = changed.assign(
        y=(changed.y + 1000) * 10.0**y_power, session=(changed.session + 500) * 10.0**x_power
    )
    expected = f_tests(table, formula)[NUMBERS].to_numpy()
    assert f_tests(changed, formula)[NUMBERS].to_numpy() == pytest.approx(expected, rel=1e-5)


def test_a_statsmodels_failure_changes_nothing(rats, monkeypatch):
    design = fit_model(rats(), "y ~ stress").design
    assert not np.allclose(design.memo["start"], model._even_start(design.components))
    expected = f_tests(rats(), "y ~ stress")[NUMBERS].to_numpy()
    monkeypatch.setattr(model, "_fit_variances", lambda *_: np.linalg.inv(np.zeros((2, 2))))
    assert f_tests(rats(), "y ~ stress")[NUMBERS].to_numpy() == pytest.approx(expected)


def test_a_zero_variance_is_flagged(rats):
    table = rats()
    table["y"] -= table.groupby("animal").y.transform("mean")
    assert fit_model(table, "y ~ stress + (1 | animal)").singular
    assert not fit_model(rats(), "y ~ stress + (1 | animal)").singular


def test_means_on_a_log_scale_are_geometric_and_contrasts_are_ratios(rats):
    table = rats().assign(beta=lambda t: np.exp(t.y))
    fit = fit_model(table, "log(beta) ~ stress")
    geometric = table.groupby("stress").beta.agg(stats.gmean)
    means = marginal_means(fit).set_index("level")
    assert list(means.estimate) == pytest.approx(list(geometric[["before", "after"]]))
    assert list(means["conf.low"] * means["conf.high"]) == pytest.approx(list(means.estimate**2))
    assert contrasts(fit).ratio[0] == pytest.approx(geometric["before"] / geometric["after"])


def test_an_empty_cell_blanks_only_what_needs_it(rats):
    table = rats().query("not (sex == 'male' and stress == 'after')")
    fit = fit_model(table, "y ~ sex * stress")
    simple = contrasts(fit, [parse_comparison("stress | sex")]).set_index("by.level")
    assert "empty" in simple.reason["male"] and np.isnan(simple.estimate["male"])
    found = anova(fit).set_index("term")
    assert found["p.value"]["stress"] == pytest.approx(simple["p.value"]["female"])
    by_stress = contrasts(fit, [parse_comparison("sex | stress")])
    assert found["p.value"]["sex"] == pytest.approx(by_stress["p.value"][0])
    assert "empty" in found.reason["sex:stress"]


def test_one_litter_for_each_treatment_cannot_test_the_treatment(rats):
    found = f_tests(rats(8), "y ~ treatment + sex")
    assert np.isnan(found["p.value"]["treatment"])
    assert "only one litter" in found.reason["treatment"]
    assert found["den.df"]["sex"] == pytest.approx(1)  # Two litters' sex differences.


@pytest.mark.parametrize(
    ("change", "fixed", "random"),
    [
        (
            lambda t: t,
            "stress",
            "(1 | litter) + (1 | animal) + (1 | animal:stress) + (1 | litter:stress)",
        ),
        (
            lambda t: t.query("session == 1"),
            "stress",
            "(1 | litter) + (1 | animal) + (1 | litter:stress)",
        ),
        (
            lambda t: t.query("session == 1 and stress == 'after'"),
            "sex",
            "(1 | litter) + (1 | litter:sex)",
        ),
        (lambda t: t.query("session == 1 and stress == 'after'"), "treatment", "(1 | litter)"),
        (lambda t: t.assign(litter=None), "sex", "(1 | animal)"),
        (lambda t: t.assign(litter=t.animal), "sex", "(1 | animal)"),
        (lambda t: t.drop(columns="litter"), "session", "(1 + session | animal)"),
        (
            lambda t: t.drop(columns="litter").assign(timepoint=t.stress),
            "sex",
            "(1 | animal) + (1 | animal:timepoint)",
        ),
    ],
)
def test_the_random_part_follows_the_design(rats, change, fixed, random):
    assert (
        str(fit_model(change(rats()), f"y ~ {fixed}").design.formula) == f"y ~ {fixed} + {random}"
    )


def test_sex_by_treatment_is_a_t_test_on_the_litters_sex_differences(rats):
    table = rats(48, sessions=1, litter_sd=20).query("stress == 'after'")
    is_male = table.sex == "male"
    table["y"] += (
        5 * np.random.default_rng(0).normal(size=12)[pd.factorize(table.litter)[0]] * is_male
    )
    gaps = (
        table.assign(y=table.y.where(is_male, -table.y)).groupby(["treatment", "litter"]).y.mean()
    )
    expected = welch(gaps["control"], gaps["separated"])[1]
    found = f_tests(table, "y ~ sex * treatment")["p.value"]["sex:treatment"]
    assert found == pytest.approx(expected, rel=1e-4)


def test_the_default_random_part_tests_a_response_against_litters(rats):
    table = rats(32, sessions=1)
    assert f_tests(table, "y ~ stress")["den.df"]["stress"] == pytest.approx(7)
    reduced = f_tests(table, "y ~ stress", random="reduced", df="kenward-roger")
    assert reduced["den.df"]["stress"] == pytest.approx(31)
    assert f_tests(table, "y ~ stress", df="containment")["den.df"]["stress"] == 31


def test_an_animal_of_unknown_litter_is_kept_and_missing_rows_are_counted(rats):
    table = rats()
    table.loc[table.animal == "003", "litter"] = None
    table.loc[0, "y"], table.loc[50, "sex"] = np.nan, None
    row = summary(fit_model(table, "y ~ sex"))
    assert (row["nobs"], row["n.dropped"], row["n.animals"]) == (142, 2, 24)


def test_a_stray_label_and_group_numbers_are_pointed_out(rats):
    table = rats()
    table.loc[0, "treatment"] = "contrl"
    notes = summary(fit_model(table, "y ~ treatment + session + (1 | animal)"))["notes"]
    assert "'contrl'. Is it misspelt?" in notes and "factor(session)" in notes


def test_confounded_factors_are_named(rats):
    table = rats().assign(timepoint=lambda t: t.stress, cohort=lambda t: t.treatment)
    notes = confounding_notes(table, parse_formula("sex * treatment * stress"))
    assert [note.split(":")[0] for note in notes] == [
        "treatment and cohort are confounded",
        "stress is confounded with time",
    ]


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        (lambda t: t, "y ~ stres", "Did you mean 'stress'"),
        (lambda t: t, "sex ~ stress", "must hold numbers"),
        (lambda t: t, "log(y) ~ stress", "must be above 0"),
        (lambda t: t, "y ~ y", "both sides"),
        (lambda t: t.assign(y=np.inf), "y ~ sex", "must be finite"),
        (lambda t: t.assign(y=3.0), "y ~ sex", "does not vary"),
        (lambda t: t.query("sex == 'male'"), "y ~ sex", "only the level 'male'"),
        (lambda t: pd.concat([t.query("session == 1")] * 2), "y ~ stress", "rows are repeated"),
        (lambda t: t.query("session == 1"), "y ~ sex + (stress | animal)", "cannot be told apart"),
        (lambda t: t.head(0), "y ~ sex", "y is missing in every row"),
    ],
)
def test_what_cannot_be_fitted_says_why(rats, change, formula, message):
    with pytest.raises(InputError, match=message):
        fit_model(change(rats()), formula)


def test_containment_refuses_crossed_groups(rats):
    with pytest.raises(InputError, match="crossed"):
        fit_model(rats(), "y ~ sex + (1 | animal) + (1 | session)", df="containment")


def test_the_blocks_do_not_grow_with_the_study(rats):
    small, large = (fit_model(rats(n), "y ~ stress").design.blocks.patterns for n in (24, 240))
    assert (small.shape, large.shape) == ((5, 6, 8, 8), (5, 60, 8, 8))
