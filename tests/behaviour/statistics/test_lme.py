"""`behaviour.lme` and `behaviour.power`, against t tests of the animals' means."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import behaviour
from behaviour.errors import InputError
from behaviour.statistics.lme import ModelWarning
from behaviour.statistics.model import fit_model
from behaviour.statistics.tidy import anova
from tests.behaviour.statistics.welch import welch

pytestmark = pytest.mark.filterwarnings("error::behaviour.statistics.lme.ModelWarning")

RANDOM = np.random.default_rng(0)
RATS = pd.DataFrame(
    {
        "animal": np.repeat([f"R{i:02}" for i in range(12)], 6),
        "group": np.repeat(["control", "stress"], 36),
        "day": np.tile(range(1, 7), 12),
        "y": np.repeat(RANDOM.normal(size=12), 6) + RANDOM.normal(0, 0.5, 72),
    }
)
MEANS = RATS["y"].to_numpy().reshape(2, 6, 6).mean(axis=2)
BETWEEN, WITHIN = welch(*MEANS), [5, stats.ttest_rel(*MEANS).pvalue]
RESTARTED = RATS.assign(animal=np.tile(np.repeat(range(1, 7), 6), 2))
CROSSOVER = RESTARTED.assign(y=RESTARTED["y"] + 5 * RESTARTED["animal"])


def df_and_p(table, formula="y ~ group", **options):
    found = behaviour.lme(table, formula, **options).anova
    return pytest.approx(list(found.loc[0, ["den.df", "p.value"]]))


@pytest.mark.parametrize("heading", ["animal", "rat", "Animal ID", "Subject", "id"])
def test_every_id_heading_gets_the_random_part(tmp_path, heading):
    table = RATS.rename(columns={"animal": heading})
    table.to_csv(tmp_path / "rats.csv", index=False)
    assert df_and_p(table) == BETWEEN
    assert df_and_p(tmp_path / "rats.csv") == BETWEEN
    assert df_and_p(tmp_path / "rats.csv", f"y ~ group + (1 | `{heading}`)") == BETWEEN
    assert anova(fit_model(table, "y ~ group"))["den.df"][0] == pytest.approx(BETWEEN[0])


def test_a_table_that_does_not_plainly_name_its_animals_is_never_passed_over():
    with pytest.warns(ModelWarning, match="each row counts as a different animal"):
        behaviour.lme(RATS.rename(columns={"animal": "Ratte"}), "y ~ group")
    with pytest.warns(ModelWarning) as notes:
        behaviour.lme(RATS.assign(animal=RATS["animal"].where(RATS["day"] == 1)), "y ~ group")
    assert "ID is missing, in 60 of the rows" in str(notes[0].message)
    rats = RATS.rename(columns={"animal": "rat"})
    assert df_and_p(rats.assign(id=range(72))) == BETWEEN
    with pytest.raises(InputError, match="either 'subject' or 'rat'"):
        behaviour.lme(rats.assign(subject=range(72)), "y ~ group")


def test_null_is_a_genotype():
    table = RATS[RATS["day"] == 1].assign(genotype=["WT", "het", "null"] * 4)
    expected = stats.f_oneway(*table["y"].to_numpy().reshape(4, 3).T)
    assert df_and_p(table, "y ~ genotype", df="kenward-roger") == [9, expected.pvalue]


@pytest.mark.parametrize("name", ["group", "sex", "genotype"])
def test_ids_that_start_again_in_each_group_are_refused(name):
    table = RESTARTED.rename(columns={"group": name})
    for formula in (f"y ~ {name}", "y ~ day"):
        with pytest.raises(InputError, match=f"If IDs start again in each {name}"):
            behaviour.lme(table, formula)
    assert df_and_p(table, f"y ~ {name} + (1 | {name}:animal)") == BETWEEN
    assert len(behaviour.lme(table, "y ~ scale(day)", each=name).anova) == 2
    with pytest.warns(ModelWarning, match="taken as those of one animal"):
        behaviour.lme(table, f"y ~ {name} + (1 | animal)")


def test_a_crossover_is_tested_within_animals_and_says_so():
    in_turn = CROSSOVER.assign(day=CROSSOVER["day"] + 6 * (CROSSOVER["group"] == "stress"))
    for table, name in ((CROSSOVER.rename(columns={"group": "drug"}), "drug"), (in_turn, "group")):
        with pytest.warns(ModelWarning, match="6 of the animals have rows in more than one"):
            assert df_and_p(table, f"y ~ {name}") == WITHIN
    assert df_and_p(CROSSOVER.rename(columns={"group": "phase"}), "y ~ phase") == WITHIN


@pytest.mark.parametrize("labels", [["control", "stress"], [0, 1]])
def test_one_row_in_the_wrong_group_is_refused_by_its_line(tmp_path, labels):
    table = RATS.drop(columns="group").assign(treatment=np.repeat(labels, 36))
    table.loc[3, "treatment"] = labels[1]
    table.to_csv(tmp_path / "rats.csv", index=False)
    with pytest.raises(InputError, match=r"line 5.*R00.*only 1 of the 12 animals"):
        behaviour.lme(tmp_path / "rats.csv", "y ~ treatment")


def test_a_treatment_that_some_animals_begin_midway_is_not_refused():
    is_treated = (RATS["animal"] < "R02") & (RATS["day"] > 3)
    with pytest.warns(ModelWarning, match="2 of the animals"):
        behaviour.lme(RATS.assign(drug=np.where(is_treated, "on", "off")), "y ~ drug")


def test_a_filter_finds_every_spelling():
    table = pd.concat([RATS.assign(dose=["0.5", "0.50"] * 36), RATS.assign(dose="1", y=0.0)])
    assert df_and_p(table, where={"dose": 0.5}) == BETWEEN
    assert (
        df_and_p(table.replace({"dose": {"0.5": "Low", "0.50": "low"}}), where={"dose": "Low"})
        == BETWEEN
    )


def test_a_dash_and_a_misspelt_group_are_pointed_out():
    for label, note in (("-", "'-' counts as a missing value"), ("contorl", "mean 'control'")):
        table = RATS.assign(group=RATS["group"].mask(RATS["animal"] == "R00", label))
        with pytest.warns(ModelWarning, match=note):
            behaviour.lme(table, "y ~ group", df="kenward-roger")


def test_a_joined_table_is_read_by_the_same_rules_and_must_agree(tmp_path):
    animals = RATS.drop_duplicates("animal")[["animal", "group"]]
    animals = animals.assign(animal=animals["animal"].str.lower(), weight=[*range(11), "305 g"])
    animals.set_axis(["Rat ID", "Group", "Weight"], axis=1).to_csv(tmp_path / "a.csv", index=False)
    assert df_and_p(RATS.drop(columns="group"), join=tmp_path / "a.csv") == BETWEEN
    with pytest.raises(InputError, match=r"a\.csv, line 13, column 'weight': '305 g'"):
        behaviour.lme(RATS, "y ~ weight", join=tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"has 'control' here, but 'stress' in the joined table"):
        behaviour.lme(RATS, "y ~ group", join=animals.assign(group="stress"))


def test_a_parameter_or_measure_can_be_named_and_is_tested_as_a_study_tests_it():
    rows = RATS.drop(columns="y")
    parameters = pd.concat(
        [
            rows.assign(parameter="alpha", estimate=expit(RATS["y"]), scale="logit"),
            rows.assign(parameter="kappa", estimate=RATS["y"], scale="identity"),
        ]
    )
    assert df_and_p(parameters, "alpha ~ group") == BETWEEN
    every = behaviour.lme(parameters, "~ group")
    assert list(every.anova["p.value"]) == pytest.approx([BETWEEN[1]] * 2)
    assert list(every.models["scale"]) == ["logit", "identity"]
    with pytest.raises(InputError, match="more than one model"):
        behaviour.lme(pd.concat([parameters.assign(model=m) for m in "ab"]), "alpha ~ group")
    whole = rows.assign(measure="win_stay", value=RATS["y"], session_id="s", block=np.nan)
    measures = pd.concat([whole, whole.assign(block=1, value=0.0)])
    assert df_and_p(measures, "win_stay ~ group") == BETWEEN
    assert df_and_p(measures, "value ~ group", where={"block": None}) == BETWEEN


def test_a_misspelt_option_is_refused():
    with pytest.raises(InputError, match="adjust cannot be 'bonferroni'"):
        behaviour.lme(RATS, "y ~ group", adjust="bonferroni")


def test_power_does_not_depend_on_the_order_of_the_pilots_rows():
    options = {"animals": [10], "difference": 1, "simulations": 30}
    shuffled = RATS.sample(frac=1, random_state=0).rename(columns={"animal": "rat"})
    first, second = (behaviour.power(t, "y ~ group", **options) for t in (RATS, shuffled))
    assert first.equals(second) and first.attrs["formula"] == "y ~ group + (1 | animal)"


def test_a_covariate_with_two_values_is_averaged_over_both():
    rows = RATS[RATS["day"] == 1].assign(cohort=[0, 0, 0, 0, 1, 1] * 2)
    with pytest.warns(ModelWarning, match="where cohort is 0"):
        found = behaviour.lme(rows, "y ~ group * cohort").marginal_means["estimate"]
    cells = rows.groupby(["group", "cohort"])["y"].mean()
    assert list(found) == pytest.approx(list(cells.groupby("group").mean()))


def test_an_empty_column_and_a_double_bar_on_a_factor_are_named_as_the_cause():
    with pytest.raises(InputError, match="age is missing in every row"):
        behaviour.lme(RATS.assign(age=np.nan), "y ~ group + age + (1 | animal)")
    with pytest.raises(InputError, match=r"\|\| on a factor is redundant"):
        behaviour.lme(RATS.assign(late=RATS["day"] > 3), "y ~ late + (late || animal)")


def test_rank_tests_take_one_value_for_each_independent_unit():
    def test(table):
        found = behaviour.lme(table, "y ~ group + (1 | animal)", rank_tests=True).rank_tests
        return list(found.loc[0, ["method", "n1", "n2", "p.value"]])

    assert test(RATS) == ["rank-sum", 6, 6, pytest.approx(stats.mannwhitneyu(*MEANS).pvalue)]
    with pytest.warns(ModelWarning, match="more than one group"):
        assert test(CROSSOVER) == [
            "signed-rank",
            6,
            6,
            pytest.approx(stats.wilcoxon(*MEANS).pvalue),
        ]
