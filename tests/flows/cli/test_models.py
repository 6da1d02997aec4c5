"""`simulate`, `fit` and `recover`."""

import io

import pandas as pd
import pytest

from flows.cli.app import main

RAT = ["--model", "ql3", "alpha=0.4", "beta=0.3", "kappa=0.5"]


@pytest.fixture
def run(capsys):
    def printed(*arguments):
        assert main([str(each) for each in arguments]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    return printed


@pytest.fixture
def rats(run, tmp_path):
    path = tmp_path / "rats.csv"
    run("simulate", *RAT, "--animals", 8, "--sessions", 3).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("options", "n_fits"),
    [([], 8), (["--method", "grid"], 24), (["--method", "em"], 8), (["--unit", "session"], 24)],
)
def test_fit_returns_what_was_simulated(run, rats, options, n_fits):
    table = run("fit", rats, "--model", "ql3", *options)
    assert table["fit_id"].nunique() == n_fits
    assert (table["log_likelihood"] < 0).all()
    medians = table.groupby("parameter")["estimate"].median().to_dict()
    assert medians == pytest.approx({"alpha": 0.4, "beta": 0.3, "kappa": 0.5}, abs=0.1)


def test_fit_gives_the_known_optimum_of_a_real_session(run, shared):
    file = shared / "data/behaviour/rat-reversal-zhukovsky/4.txt"
    table = run("fit", file, "--protocol", "zhukovsky", "--model", "ql3", "--method", "grid")
    assert table["estimate"].tolist() == [0.051, 0.605, 0.1]
    assert table["log_likelihood"].tolist() == pytest.approx([-155.1921] * 3, abs=5e-5)


def test_the_true_model_wins_every_comparison(run, rats):
    table = run("fit", rats, "--model", "all", "--table", "model_comparison").set_index("model")
    assert len(table) == 9
    assert table["bic"].idxmin() == table["protected_exceedance"].idxmax() == "ql3"
    assert table["held_out_per_trial"].idxmax() in ("ql3", "ql4")


def test_the_checks_pass_the_true_model_and_fail_a_wrong_one(run, rats):
    def gaps(model):
        """In standard errors."""
        table = run("fit", rats, "--model", model, "--table", "predicted_measures")
        gap = (table["simulated"] - table["observed"]).groupby(table["measure"]).sum()
        return gap.abs() / (table["simulated_sd"] ** 2).groupby(table["measure"]).sum() ** 0.5

    assert len(true := gaps("ql3")) == 7
    assert true.max() < 3
    assert gaps("no-learning")["lose_shift"] > 5


def test_the_other_tables_and_the_figures(run, rats, tmp_path):
    fit = ["fit", rats, "--model", "ql3", "--model", "ql2", "--method", "grid", "--table"]
    assert len(run(*fit, "trial_values", "--plots", tmp_path / "figures")) == 8 * 3 * 200
    assert len(list((tmp_path / "figures").glob("*.png"))) == 7
    assert len(run(*fit, "profile")) == 24 * (20 + 34 + 21)
    assert run(*fit, "model_pairs")["df"].tolist() == [24]
    assert run(*fit, "fits", "--up-to-reversal", 1)["n_trials"].median() < 50
    curves = run(*fit, "choice_curves")
    assert (curves.loc[curves["offset"].between(-8, -1), "value"] == 0).all()


def test_recover_tells_distinct_models_apart(run, rats, tmp_path):
    recover = ["recover", rats, "--model", "ql3", "--model", "no-learning", "--simulations", 20]
    confusion = run(*recover, "--table", "confusion", "--plots", tmp_path / "figures")
    assert confusion.query("simulated == fitted")["share"].min() >= 0.9
    assert len(list((tmp_path / "figures").glob("*.png"))) == 2
    table = run(*recover)
    assert (table["n"] == 20).all()
    assert table["rmse"].between(0.01, 0.4).all()


def test_simulate_follows_a_protocols_rule(run):
    table = run("simulate", *RAT, "--protocol", "abet-location-reversal", "--rewards", 1, 0)
    windows = table["correct"].rolling(8).sum()[table["reversal"] == 1]
    assert windows.min() == 7
    assert table["reward"].equals(table["correct"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulate", "--model", "ql3", "alpha=0.4"], "needs a value for beta, kappa"),
        (["simulate", *RAT, "--criterion", "9", "8"], "reversal rule"),
        (["simulate", *RAT, "--protocol", "metha"], "no reversal rule"),
        (["simulate", *RAT, "--animals", "0"], "animals"),
        (["fit", "FILE", "--model", "ql7"], "no model 'ql7'"),
        (["fit", "FILE", "--model", "ql2", "--method", "em"], "at least 5"),
        (["fit", "FILE", "--model", "ql2", "--conditions", "dose"], "not a factor"),
        (["fit", "FILE", "--model", "ql2", "--table", "choice_curves"], "better side"),
        (["recover", "FILE", "--model", "ql2"], "better side"),
    ],
)
def test_a_mistake_gets_a_message(capsys, tmp_path, arguments, message):
    file = tmp_path / "rat.csv"
    file.write_text("animal,choice,reward\n" + "a,left,1\na,right,0\na,left,0\n" * 5)
    assert main([str(file) if each == "FILE" else each for each in arguments]) == 1
    assert message in capsys.readouterr().err
