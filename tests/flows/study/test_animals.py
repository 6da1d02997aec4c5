"""The animals table, as people save it."""

import pandas as pd
import pytest

from behaviour.errors import InputError
from flows.study.animals import animal_of_subject
from tests.flows.studies import animals_of, make_study

CLEAN = (
    "animal,sex,birth_date,maternal_separation,weight_g\n"
    "007,female,2025-07-13,control,251.5\n"
    "008,male,2025-07-14,control,403.25\n"
    "HO2_1,male,2025-08-02,separated,\n"
)


def read(tmp_path, text, settings=""):
    folder = tmp_path / str(len(list(tmp_path.iterdir())))
    return animals_of(make_study(folder, settings, text))


def test_ids_stay_text_and_measurements_become_numbers(tmp_path):
    animals = read(tmp_path, CLEAN)
    assert list(animals["animal"]) == ["007", "008", "HO2_1"]
    assert list(animals["weight_g"][:2]) == [251.5, 403.25]
    assert animals["birth_date"][2] == pd.Timestamp(2025, 8, 2)


def test_a_spreadsheet_export_reads_like_the_clean_table(tmp_path):
    messy = (
        "\ufeffCohort 2 rats;;;;\r\n;;;;\r\n"
        "Rat ID; SEX ;Date of birth;Maternal separation;Weight (g)\r\n"
        "HO2_1;M;02/08/2025;separated ;NA\r\n;;;;\r\n"
        "007;f;13/07/2025;control;251,5\r\n"
        " 008;Male;14/07/2025;Control;403,25\r\n"
    )
    pd.testing.assert_frame_equal(read(tmp_path, messy), read(tmp_path, CLEAN))


def test_a_workbook_takes_the_place_of_the_empty_table(tmp_path):
    clean = read(tmp_path, CLEAN)
    study = make_study(tmp_path / "study", animals="animal,sex,litter\n")
    clean.to_excel(study.root / "animals.xlsx", index=False)
    pd.testing.assert_frame_equal(animals_of(study), clean)


def test_a_factor_coded_in_numbers_is_a_label(tmp_path):
    animals = read(tmp_path, "animal,group\na,1\nb,2\n", '[design]\nfactors = ["group"]')
    assert list(animals["group"]) == ["1", "2"]


def test_genotypes_that_differ_in_case_are_never_merged(tmp_path):
    text = "animal,genotype\na,Aa\nb,aa\nc,+/+\n"
    with pytest.raises(InputError, match="differ only in letter case"):
        read(tmp_path, text)
    settings = '[design.levels]\ngenotype = ["aa", "Aa", "+/+"]'
    assert list(read(tmp_path, text, settings)["genotype"]) == ["Aa", "aa", "+/+"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("animal,sex\nr1,F\nR1,M\n", "line 3: the animal 'R1' is listed twice"),
        ("animal,sex\nr1,F\n,M\n", "line 3: the animal's ID is missing"),
        ("name,sex\nr1,F\n", "no column named `animal`"),
        ("animal,sex\nr1,F\nr2,1\n", "line 3.*not a sex"),
        ("animal,birth_date\nr1,01/02/2025\n", "date_order"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_label_outside_the_declared_levels_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 3.*'contrl' is not one of control, separated"):
        read(
            tmp_path,
            "animal,g\na,CONTROL\nb,contrl\n",
            'design.levels.g = ["control", "separated"]',
        )


def test_one_misspelt_label_is_not_a_group(tmp_path):
    settings = 'design.factors = ["g"]'
    with pytest.raises(InputError, match=r"line 4.*Did you mean 'control'"):
        read(tmp_path, "animal,g\na,control\nb,control\nc,contorl\n", settings)
    assert len(read(tmp_path, "animal,g\na,dose 10\nb,dose 10\nc,dose 100\n", settings)) == 3


@pytest.mark.parametrize("mark", ["-", "?", "n/a"])
def test_a_missing_mark_leaves_a_covariate_a_number(tmp_path, mark):
    marked = read(tmp_path, CLEAN.replace("separated,", f"separated,{mark}"))
    pd.testing.assert_frame_equal(marked, read(tmp_path, CLEAN))


def test_an_id_is_taken_before_a_name(tmp_path):
    assert list(read(tmp_path, "Rat name,ID\nRemy,R1\n")["animal"]) == ["R1"]


def test_a_bids_label_finds_its_animal_but_7_is_not_007(tmp_path):
    animals = read(tmp_path, CLEAN)
    found = [animal_of_subject(label, animals) for label in ("007", "HO21", "7")]
    assert found == ["007", "HO2_1", None]
