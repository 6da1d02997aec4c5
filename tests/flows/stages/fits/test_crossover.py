"""A crossover as a study and on the command line, and hierarchical fits of other designs."""

import io

import numpy as np
import pandas as pd
import pytest

import behaviour
from flows.cli.app import main
from flows.engine.report_content import Text
from flows.stages.fits import stage as fits
from flows.stages.hierarchical import stage as hierarchical
from flows.stages.run import open_run
from flows.stages.sessions.stage import run_stage as run_sessions
from flows.stages.statistics import stage as statistics
from flows.study.folder import open_study
from flows.study.tables.catalogue import TABLES
from tests.behaviour.reference.cohort_studies import Reversal, as_trials
from tests.flows.studies import add_table, make_study

RATS = [f"R{number:02}" for number in range(1, 9)]
ANIMALS = "animal,group\n" + "".join(f"{rat},{'ab'[i % 2]}\n" for i, rat in enumerate(RATS))
CROSSOVER = """workers = 1
[design]
factors = ["dose"]
[sessions]
factor_table = "doses.csv"
[fitting]
models = ["ql4"]
map = []
[[statistics.analyses]]
name = "every"
table = "parameters"
[[statistics.analyses]]
name = "natural"
table = "parameters"
outcomes = ["beta"]
scale = "identity"
[[statistics.analyses]]
name = "one-dose"
table = "parameters"
formula = "kappa ~ group"
where = { dose = "treated" }
[[statistics.analyses]]
name = "earlier"
table = "parameters"
outcomes = ["kappa"]
parameter_tests = "estimates"
[[statistics.analyses]]
name = "daily"
table = "parameters"
where = { role = "thesis" }
[[statistics.correlations]]
name = "few"
x = { table = "parameters", outcomes = ["kappa", "beta"] }
"""
SHORT = "chains = 2\ndraws = 100\nretries = 0\n"


def run_stages(study, monkeypatch, *stages):
    """The last stage's result. No figure is drawn."""
    for module in ("fits", "statistics", "hierarchical"):
        no_figures = lambda run, result, title, plots: [Text(text="") for _ in plots]  # noqa: E731
        monkeypatch.setattr(f"flows.stages.{module}.report.draw", no_figures)
    with open_run(open_study(study.root)) as run:
        for stage in (run_sessions, *(each.run_stage for each in stages)):
            result = stage(run)
            run.tables.update({name: TABLES[name].conform(t) for name, t in result.tables.items()})
    return result


def test_a_study_and_the_command_test_a_crossover_in_the_population(tmp_path, monkeypatch, capsys):
    trials = as_trials(
        Reversal(8, 4, {"kappa": 0.6}, n_animals=8).draw(np.random.default_rng(0), 1)[0]
    )
    trials["date"] = "2026-03-0" + trials.pop("session").astype(str)
    study = make_study(tmp_path / "study", CROSSOVER, ANIMALS)
    trials[["animal", "date", "dose"]].drop_duplicates().to_csv(
        study.root / "doses.csv", index=False
    )
    add_table(study, "trials.csv", trials.drop(columns="dose"))
    result = run_stages(study, monkeypatch, fits, statistics)
    assert not result.problems
    p = result.tables["anova"].set_index(["analysis", "outcome"])["p.value"]
    assert p["every", "kappa"] < 0.01 < p["every"].drop("kappa").min()
    assert p["natural", "beta"] == pytest.approx(p["every", "beta"], rel=0.02)
    assert 0.01 < p["one-dose", "kappa"] < 1
    sizes = result.tables["contrasts"].set_index(["analysis", "outcome"])["estimate"].abs()
    assert sizes["earlier", "kappa"] < sizes["every", "kappa"] == pytest.approx(0.6, abs=0.2)
    text = {each.title: str(each.blocks) for each in result.sections}
    assert "confounded with the order of days" in text["Effects: every"]
    assert "own estimates are tested" in text["Effects: earlier"]
    assert "start each session afresh" in text["Effects: daily"]
    assert "start each session afresh" not in text["Effects: every"]
    assert "every-thesis-method" not in p
    assert "pseudo-values" in " ".join(result.methods)

    trials.drop(columns="dose").to_csv(tmp_path / "all.csv", index=False)
    doses = ["--factor-table", str(study.root / "doses.csv")]
    capsys.readouterr()
    assert main(["fit", str(tmp_path / "all.csv"), "--formula", "dose", *doses]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert printed["p.value"].tolist() == pytest.approx(p["every"].tolist(), rel=1e-4)


def test_mcmc_takes_whole_animals_a_covariate_and_a_bayes_factor(tmp_path, monkeypatch):
    settings = f"""workers = 1
[[timepoints]]
name = "pre"
last_day = 2026-03-01
[[timepoints]]
name = "post"
first_day = 2026-03-02
[[hierarchical]]
name = "scores"
models = ["no-learning"]
unit = "animal"
formula = "anxiety"
bayes_factors = ["kappa ~ anxiety", "side_bias ~ anxiety"]
covariates = [{{ table = "maze.csv", outcomes = ["anxiety"] }}]
{SHORT}"""
    study, anxiety = make_study(tmp_path / "study", settings, ANIMALS), np.arange(8)
    maze = pd.DataFrame({"animal": RATS, "anxiety": anxiety})
    maze[:-1].to_csv(study.root / "maze.csv", index=False)
    played = [
        behaviour.simulate(
            "no-learning", {"kappa": 0.3 * x, "side_bias": 0}, sessions=2, seed=int(x)
        )
        for x in anxiety
    ]
    trials = pd.concat(each.assign(animal=rat) for rat, each in zip(RATS, played, strict=True))
    trials["date"] = "2026-03-0" + trials["session"].astype(str)
    add_table(study, "trials.csv", trials[["animal", "date", "choice", "reward"]])
    tables = run_stages(study, monkeypatch, hierarchical).tables
    assert tables["fits"][["unit", "n_sessions"]].to_numpy().tolist() == [["animal", 2]] * 7
    slope = (
        tables["posterior_coefficients"].set_index(["parameter", "term"]).loc["kappa", "anxiety"]
    )
    assert 0.1 < slope["conf.low"] < 0.3 < slope["conf.high"] < 0.5
    factors = tables["posterior_bayes_factors"].set_index("parameters")["bayes_factor"]
    assert factors["kappa"] > 10 and factors["side_bias"] < 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model", "others"),
    [("leaky", {"retention": 0.9}), ("choice-two-rates", {"alpha_free": 0.4, "alpha_forced": 0.2})],
)
def test_mcmc_finds_a_difference_in_each_value_task(model, others, monkeypatch):
    monkeypatch.setattr("behaviour.fitting.hierarchical.predictive.REPLICATES", 3)
    played = {
        group: behaviour.simulate(
            model, others | {"inverse_temperature": weight}, animals=4, sessions=3, seed=seed
        )
        for seed, (group, weight) in enumerate({"a": 8.0, "b": 2.0}.items())
    }
    trials = pd.concat(t.assign(group=g, animal=g + t["animal"]) for g, t in played.items())
    how = {"formula": "group", "chains": 2, "draws": 100, "retries": 0}
    found = behaviour.fit(trials, model, method="mcmc", **how)
    row = found.posterior_contrasts.set_index("parameter").loc["inverse_temperature"]
    assert 0 < row["conf.low"] < np.log(4) < row["conf.high"]
    assert set(found.posterior_checks["level"]) == {"a", "b"}
