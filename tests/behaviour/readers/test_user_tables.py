"""The rules that hold for every table that a person keeps."""

import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.readers.user_columns import as_ids, as_labels, as_numbers, as_predictor, disagree
from behaviour.readers.user_tables import join_agreeing, read_user_table, with_known_animals

WEIGHTS = ["305", "310", "298", "322", "310"]


def column(cells, name="x"):
    series = pd.Series(cells, index=range(2, len(cells) + 2), name=name, dtype="str")
    series.attrs = {"file": "t.csv"}
    return series


def table_of(tmp_path, text, *wanted, **how):
    (tmp_path / "t.csv").write_text(text)
    return read_user_table(tmp_path / "t.csv", wanted, **how)


@pytest.mark.parametrize(
    "heading", ["animal", "Animal ID", "RAT", "mouse_id", "Subject", "ID", "subjID", "Rat no."]
)
def test_every_id_heading_gives_the_column_animal(tmp_path, heading):
    table = table_of(tmp_path, f"Weights in May\n{heading},y\n007,1\n7,2\n")
    assert table["animal"].to_dict() == {3: "007", 4: "7"}


@pytest.mark.parametrize("text", ["rat,dose,dose\na,1,2\n", "rat,Dose,Dose\na,1,2\n"])
def test_a_needed_column_that_is_there_twice_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="two columns"):
        table_of(tmp_path, text, "dose")


@pytest.mark.parametrize("mark", ["NA", "n/a", "#N/A", "NaN", "-", "—", ".", "?"])
def test_a_mark_is_missing_among_numbers_and_labels_alike(mark):
    for read in (as_numbers, as_predictor, as_labels, as_ids):
        assert list(read(column([*WEIGHTS, mark])).isna()) == [False] * 5 + [True]
    assert as_predictor(column([*WEIGHTS, mark])).sum() == 1545


@pytest.mark.parametrize(
    "cells",
    [
        ["WT", "het", "null"],
        ["None", "low", "high"],
        ["+", "-", "+"],
        ["+/+", "+/-", "-/-"],
        ["vehicle", "0.5", "1"],
        ["None", "1", "3"] * 4,
        ["0", "1 mg/kg", "3 mg/kg"],
        ["5-HT", "6-OHDA", "sham"],
    ],
)
def test_groups_keep_their_labels(cells):
    assert list(as_predictor(column(cells))) == cells


@pytest.mark.parametrize("stray", ["305 g", "305g", "<5", "3O5", "dead", "#DIV/0!", "None"])
@pytest.mark.parametrize("numbers", [WEIGHTS, ["8", "10"] * 6, [str(n) for n in range(30)]])
def test_one_stray_cell_never_makes_numbers_a_factor(numbers, stray):
    with pytest.raises(InputError, match=f"t.csv, line {len(numbers) + 2}, column 'x': '{stray}'"):
        as_predictor(column([*numbers, stray]))


def test_a_stray_cell_counts_once_however_many_rows_its_animal_has():
    cells, animals = column([*WEIGHTS, "dead"] * 6), column([*"abcdef"] * 6)
    with pytest.raises(InputError, match="'dead' is not a number"):
        as_predictor(cells, animals)


def test_spellings_of_a_dose_are_one_level_but_ids_are_text():
    assert set(as_labels(column(["0.50", "0.5", ".5", "1", "1.0", "0", "0.00"]))) == {
        "0",
        "0.5",
        "1",
    }
    assert set(as_labels(column(["0.5 mg/kg", "0.50 mg/kg", "0.5 MG/kg"]))) == {"0.5 MG/kg"}
    assert as_labels(column(["1", "1,000"])).nunique() == 2
    assert as_ids(column(["1.1", "1.10", "007", "7"])).nunique() == 4
    assert list(as_labels(column(["0.50", "-"]), ["0.5", "-"])) == ["0.5", "-"]
    with pytest.raises(InputError, match=r"line 4.*'0\.5 mg' has a unit"):
        as_labels(column(["0", "0.5", "0.5 mg"]))


def test_an_accent_or_a_digit_is_the_same_however_it_is_stored():
    assert (
        as_labels(column(["s\u00e9par\u00e9", "se\u0301pare\u0301", "1", "\uff11"])).nunique() == 2
    )


def test_one_sex_spelt_two_ways_is_one_sex():
    assert set(as_labels(column(["F", "female"], "sex"))) == {"female"}
    assert set(as_labels(column(["F", "M"], "sex"))) == {"F", "M"}


def test_only_different_values_disagree():
    one = column(["F", "0.50", "Control", "Aa", "a", None])
    other = column(["female", "0.5", "control", "aa", "b", "b"])
    assert list(disagree(one, other, "sex")) == [False, False, False, True, True, False]
    assert list(disagree(column(["1.0", "2"]), pd.Series([1.0, 3.0]))) == [False, True]


def test_two_tables_fill_each_others_gaps_and_never_overrule_each_other(tmp_path):
    animals = pd.DataFrame({"animal": ["R1", "R2"], "group": ["control", None], "age": [8, 9]})
    table = with_known_animals(table_of(tmp_path, "rat,group\nr1,\nR2,stress\n"), animals)
    joined = join_agreeing(table, animals, "animal", ["group"], "animals.csv")
    assert joined[["group", "age"]].to_numpy().tolist() == [["control", 8], ["stress", 9]]
    table = table_of(tmp_path, "rat,group\nR2,stress\nR1,stress\n")
    with pytest.raises(InputError, match=r"line 3.*R1 has 'stress' here, but 'control' in animals"):
        join_agreeing(table, animals, "animal", ["group"], "animals.csv")


@pytest.mark.parametrize(
    ("foot", "kept"),
    [
        ("Mean,3.5\nSD,0.7\nn,2\n", []),
        ("Max,5\nAverage,4\nSEM,0.6\n", ["Max"]),
        ("Max,5\n", ["Max"]),
    ],
)
def test_rows_of_summaries_are_no_animals(tmp_path, foot, kept):
    (tmp_path / "t.csv").write_text(f"animal,weight\nR1,3\nR2,4\n{foot}")
    assert read_user_table(tmp_path / "t.csv")["animal"].tolist() == ["R1", "R2", *kept]


def test_a_few_weights_that_all_have_a_unit_are_no_factor():
    cells = pd.Series(["305 g", "310 g", "305 g", "298 g"], name="Body weight")
    with pytest.raises(InputError, match="'305 g' is not a number"):
        as_predictor(cells)
    assert as_predictor(cells.rename("dose")).nunique() == 3
