import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import behaviour
from flows.cli.app import main
from tests.flows.studies import session_table

RATS = pd.DataFrame(
    {
        "Animal": np.repeat(["007", "7", "a", "b", "c", "d"], 2),
        "outcome": ["pre", "post"] * 6,
        "weight (g)": np.random.default_rng(0).normal(300, 20, 12).round(1),
    }
)
PAIRED = stats.ttest_rel(RATS["weight (g)"][::2], RATS["weight (g)"][1::2])


@pytest.fixture
def call(tmp_path, capsys):
    def run(command, table, *arguments, status=0, **how):
        table.to_csv(tmp_path / "rats.csv", index=False, **how)
        assert main([command, str(tmp_path / "rats.csv"), *map(str, arguments)]) == status
        printed, messages = capsys.readouterr()
        return pd.read_csv(io.StringIO(printed)) if printed else None, messages

    return run


@pytest.mark.parametrize("how", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}])
def test_two_rows_an_animal_give_the_paired_t_test(call, how):
    table, messages = call("lme", RATS, "weight (g) ~ outcome", **how)
    assert list(table.loc[0, ["den.df", "p.value"]]) == pytest.approx([5, PAIRED.pvalue])
    assert "(1 | animal): 12 rows used, 0 dropped" in messages


def test_levels_set_the_sign_and_figures_are_drawn(call, tmp_path):
    options = ("--table", "contrasts", "--levels", "outcome=post,pre", "--figures", tmp_path)
    table, _ = call("lme", RATS, "`weight (g)` ~ outcome + (1 | Animal)", *options)
    assert table.contrast[0] == "post - pre"
    assert table.estimate[0] == pytest.approx(RATS["weight (g)"].diff()[1::2].mean())
    assert {path.name for path in tmp_path.glob("*.png")} == {"means.png", "residuals.png"}


def test_a_long_table_is_never_pooled_over_its_measures(call, tmp_path):
    rows = RATS.set_axis(["animal", "timepoint", "estimate"], axis=1)
    long = pd.concat([rows.assign(parameter="kappa"), rows.assign(parameter="beta")])
    assert "--each parameter" in call("lme", long, "estimate ~ timepoint", status=1)[1]
    animals = rows[["animal"]].drop_duplicates().assign(sex=["F", "male", "f", "M", "female", "M"])
    animals.to_csv(tmp_path / "animals.csv", index=False)
    options = (
        "--each",
        "parameter",
        "--join",
        tmp_path / "animals.csv",
        "--where",
        "timepoint=pre",
    )
    table, _ = call("lme", long, "estimate ~ sex", *options, "--df", "kenward-roger")
    assert table[["outcome", "num.df", "den.df"]].to_numpy().tolist() == [
        ["kappa", 1, 4],
        ["beta", 1, 4],
    ]


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (RATS, ["weight (g) ~ outcom"], "Did you mean 'outcome'"),
        (RATS, ["outcome"], "needs an outcome on the left"),
        (RATS, ["outcome ~ 1"], "line 2, column 'outcome': 'pre' is not a number"),
        (RATS, ["weight (g) ~ outcome", "--contrast", "sex"], "'sex' is not a factor"),
        (RATS, ["weight (g) ~ outcome", "--where", "outcome"], "column=value"),
        (RATS.head(0), ["weight (g) ~ outcome"], "no rows"),
        (RATS.assign(age=[*range(11), "12 d"]), ["weight (g) ~ age"], "'12 d' is not a number"),
    ],
)
def test_a_mistake_is_a_message(call, table, arguments, message):
    assert message in call("lme", table, *arguments, status=1)[1]


def test_power_names_the_smallest_size_that_is_enough(call):
    options = ("--animals", 3, 40, "--difference", 15, "--simulations", 40)
    table, messages = call("power", RATS, "weight (g) ~ outcome", *options)
    assert table.power[0] < 0.5 and table.power[1] > 0.9
    assert "80% power is 40 animals." in messages


def test_four_lines_of_python_give_the_commands_f_test(call, tmp_path, capsys):
    days = [(f"R{rat}", f"2026-03-2{day}") for rat in range(8) for day in range(2)]
    trials = pd.concat(session_table(*each, seed=seed) for seed, each in enumerate(days))
    trials.to_csv(tmp_path / "trials.csv", index=False)
    animals = pd.DataFrame({"rat": [f"R{rat}" for rat in range(8)], "group": [*"ab"] * 4})
    animals.to_csv(tmp_path / "animals.csv", index=False)

    found = behaviour.read_sessions(tmp_path / "trials.csv")
    fitted = behaviour.fit(found.trials, model="ql3")
    test = behaviour.lme(fitted.parameters, "alpha ~ group", join=animals).anova

    assert main(["fit", str(tmp_path / "trials.csv"), "--model", "ql3"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    options = ("--where", "parameter=alpha", "--join", tmp_path / "animals.csv")
    expected, _ = call("lme", printed, "logit(estimate) ~ group", *options)
    columns = ["den.df", "statistic", "p.value"]
    assert list(test.loc[0, columns]) == pytest.approx(list(expected.loc[0, columns]))
    measured = behaviour.lme(behaviour.measures(found.trials), "win_stay ~ group", join=animals)
    assert measured.models["nobs"][0] == 16
