"""Hierarchical fits in a study and on the command line."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from flows.cli.app import main
from flows.stages.fits import stage as fits
from flows.stages.hierarchical import stage
from flows.stages.run import open_run
from flows.stages.sessions.stage import run_stage as run_sessions
from flows.study.folder import open_study
from flows.study.tables.catalogue import TABLES
from tests.flows.stages.fits.in_process import dispatch_here
from tests.flows.studies import add_table, make_study

RATS = [f"{number:03}" for number in range(12)]
ANIMALS = "animal,litter,group\n" + "".join(
    f"{rat},{i // 2},{'sticky' if i // 2 % 2 else 'control'}\n" for i, rat in enumerate(RATS)
)
# Too few draws to pass the checks, which is what the marks are tested with.
SETTINGS = """workers = 1
[design]
factors = ["group"]
[fitting]
models = []
main_model = "ql3"
[[hierarchical]]
name = "sticky"
models = ["ql3", "ql2"]
chains = 2
draws = 100
retries = 0
[[hierarchical]]
name = "typo"
formula = "gruop"
"""


def rat_trials(index, n=150):
    """A Q-learner with alpha 0.4 and beta 0.4. Kappa is 0, or 1.2 in every other litter."""
    random, q, previous, rows = np.random.default_rng(index), [0.0, 0.0], 0, []
    for trial in range(n):
        better = trial // 25 % 2
        log_odds = (q[0] - q[1]) / 0.4 + 1.2 * (index // 2 % 2) * previous
        choice = int(random.logistic() > log_odds)
        reward = int(random.random() < (0.8 if choice == better else 0.2))
        q[choice] += 0.4 * (reward - q[choice])
        previous = 1 - 2 * choice
        rows.append((RATS[index], ["left", "right"][choice], reward, ["left", "right"][better]))
    return pd.DataFrame(rows, columns=["animal", "choice", "reward", "correct_side"])


def run_stage(study):
    with open_run(open_study(study.root), dispatch_here) as run:
        run.tables.update(run_sessions(run).tables)
        run.tables.update(fits.run_stage(run).tables)
        before = len(run.runner.computed)
        result = stage.run_stage(run)
        result.tables = {name: TABLES[name].conform(each) for name, each in result.tables.items()}
        return result, run.runner.computed[before:]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("hierarchical") / "study", SETTINGS, ANIMALS)
    add_table(study, "rats.csv", *map(rat_trials, range(12)))
    return study


@pytest.fixture(scope="module")
def result(study):
    return run_stage(study)[0]


def test_a_planted_difference_is_found_in_its_own_parameter(result):
    assert result.tables["posterior_fits"]["formula"][0] == "factor(group) + (1 | litter)"
    rows = result.tables["posterior_contrasts"].query("model == 'ql3'").set_index("parameter")
    assert rows["contrast"].eq("control - sticky").all()
    assert rows.at["kappa", "conf.low"] < -1.2 < rows.at["kappa", "conf.high"] < 0
    assert rows.at["alpha", "conf.low"] < 0 < rows.at["alpha", "conf.high"]
    own = result.tables["parameters"].query("method == 'mcmc' and parameter == 'kappa'")
    assert (own["estimate"] > 0.6).tolist() == [bool(i // 2 % 2) for i in range(12)]


def test_the_generating_model_wins_and_the_other_fails_its_predictive_check(result):
    comparison = result.tables["posterior_comparison"].set_index("model")
    assert comparison.at["ql3", "probability"] > 0.99
    assert comparison.at["ql2", "elpd_diff"] < -10
    checks = result.tables["posterior_checks"].query("measure == 'lose_shift'")
    missed = (checks["observed"] < checks["conf.low"]) | (checks["observed"] > checks["conf.high"])
    assert set(checks.loc[missed, "model"]) == {"ql2"}


def test_a_fit_that_fails_its_checks_is_marked_everywhere(result):
    for name, table in result.tables.items():
        if name != "fit_sessions":
            own = table[table["analysis"] == "sticky"]
            assert len(own) and own["converged"].eq(False).all(), name
    assert sum("did not converge" in problem.reason for problem in result.problems) == 2
    assert "did NOT converge" in result.methods[0]
    texts = [block.text for block in result.sections[0].blocks if block.kind == "text"]
    assert any("ql3 did not converge" in text for text in texts)
    with xr.open_datatree(result.files["hierarchical/sticky/ql3.nc"]) as saved:
        assert saved["posterior"].attrs["converged"].startswith("no")
        assert saved["posterior"]["value"].shape == (2, 100, 12, 3)


def test_shrunken_estimates_join_the_others_but_have_no_role(result):
    roles = result.tables["parameters"].groupby("method")["role"].count()
    assert roles.to_dict() == {"map": 36, "mcmc": 0}


def test_a_mistake_stops_only_its_own_analysis(result):
    others = [each for each in result.problems if "did not converge" not in each.reason]
    assert [each.subject for each in others] == ["hierarchical fit typo"]
    assert "'gruop'" in others[0].reason


def test_a_second_run_repeats_nothing(study, result):
    assert run_stage(study)[1] == []


def test_the_command_gives_the_studys_numbers(study, result, capsys):
    (file,) = study.raw.rglob("*.csv")
    arguments = ["fit", str(file), "--model", "ql3", "--method", "mcmc", "--formula", "group"]
    arguments += ["--animals", str(study.root / "animals.csv"), "--table", "posterior_means"]
    status = main([*arguments, "--chains", "2", "--draws", "100", "--retries", "0"])
    printed = capsys.readouterr()
    assert status == 1 and "did not converge" in printed.err
    expected = result.tables["posterior_means"].query("model == 'ql3'")["estimate"]
    assert pd.read_csv(io.StringIO(printed.out))["estimate"].tolist() == pytest.approx(
        list(expected)
    )
