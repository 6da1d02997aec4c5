import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import false_discovery_control

from behaviour.statistics import plots
from behaviour.statistics.analysis import Analysis, analyse
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.model import fit_model
from behaviour.statistics.r_script import model_script
from behaviour.statistics.tidy import anova
from tests.behaviour.statistics.sudmex import FORMULA, read_connections

ANALYSIS = Analysis(parse_formula("sex * stress"))


@pytest.fixture(scope="module")
def table(rats):
    parts = {
        "plain": rats(seed=1).assign(value=lambda t: t.y + 3 * (t.stress == "after")),
        "rate": rats(seed=2).assign(value=lambda t: expit(t.y), scale="logit"),
        "once": rats(seed=3).assign(value=lambda t: t.y.where(t.session == 1)),
        "flat": rats().assign(value=1.0),
    }
    return pd.concat(p.assign(outcome=name) for name, p in parts.items()).fillna(
        {"scale": "identity"}
    )


@pytest.fixture(scope="module")
def results(table):
    return analyse(table, ANALYSIS)


def test_each_outcome_gets_the_fit_that_it_would_get_alone(table, results):
    for outcome, response in {"plain": "value", "rate": "logit(value)", "once": "value"}.items():
        alone = fit_model(table[table.outcome == outcome], f"{response} ~ sex * stress")
        found = results.tables["anova"].query("outcome == @outcome")
        assert list(found["p.value"]) == pytest.approx(list(anova(alone)["p.value"]))
    assert list(results.tables["models"]["n.dropped"][:3]) == [0, 0, 96]
    assert len(results.rows) == 144 + 144 + 48


def test_each_term_is_adjusted_across_the_outcomes_that_could_be_tested(results):
    tests = results.tables["anova"]
    assert (
        tests.query("outcome == 'flat'").reason.str.contains("does not vary").tolist() == [True] * 3
    )
    for _, term in tests.dropna(subset="p.value").groupby("term"):
        assert list(term["adj.p.value"]) == pytest.approx(false_discovery_control(term["p.value"]))


def test_the_figure_has_a_point_for_each_animal_in_each_cell(table, results):
    panel = plots.plot_means(results.rows, results.cells).axes[0]
    points, means = (line.get_ydata() for line in panel.lines[:2])
    before = table.query("outcome == 'plain' and stress == 'before'")
    assert np.sort(points) == pytest.approx(np.sort(before.groupby("animal").value.mean()))
    assert list(means) == pytest.approx(list(before.groupby("sex").value.mean()))


def test_the_script_has_each_outcomes_model_and_keeps_labels_as_strings(table, results):
    rows = results.rows.replace({"sex": {"male": 'm"); stop("'}})
    script = model_script(rows, ANALYSIS, results.formulas)
    start = "lmer(value ~ sex * stress + (1 | litter) + (1 | litter:stress) + (1 | litter:sex)"
    start += " + (1 | animal) + (1 | litter:sex:stress)"
    assert f'"once" = {start}, d, control = control)' in script
    assert f"  {start} + (1 | animal:stress), d, control = control)" in script
    assert r'c("female", "m\"); stop(\"")' in script


def test_real_connections_give_rs_four_way_test(shared):
    rows = read_connections(shared / "data/mri/rat-fc-sudmex")
    rows = rows[rows.outcome.isin(rows.outcome.unique()[:20])]
    tables = analyse(rows, Analysis(FORMULA, "kenward-roger")).tables
    assert tables["anova"]["p.value"].notna().all() and set(tables["models"]["n.animals"]) == {94}
    first = tables["anova"].set_index(["outcome", "term"]).sort_index()
    found = first.loc[("l_Insular.Cortex - r_Insular.Cortex", "sex:stress:alcohol:age")]
    # From lmerTest 3.1-3 with pbkrtest 0.5.2.
    assert list(found[["den.df", "statistic", "p.value"]]) == pytest.approx(
        [233.9592, 0.3728215, 0.7726875], rel=1e-5
    )
