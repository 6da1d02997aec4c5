"""What the factor table gives each session, and which of its columns are conditions."""

from itertools import product

import pandas as pd
import pytest

from behaviour.errors import InputError
from flows.stages.sessions.factors import read_factor_table, session_conditions
from tests.flows.studies import animals_of, make_study

ROWS = pd.DataFrame(
    product(["007", "008", "009"], [f"2026-03-2{day}" for day in range(4)]),
    columns=["animal", "date"],
)
SESSIONS = ROWS[["animal"]].assign(
    session_id=ROWS["animal"] + "_" + ROWS["date"], started=pd.to_datetime(ROWS["date"] + " 10:00")
)


def read(tmp_path, table, settings="", sessions=SESSIONS):
    study = make_study(tmp_path / "study", f'sessions.factor_table = "doses.csv"\n{settings}')
    table.to_csv(study.root / "doses.csv", index=False)
    found = read_factor_table(study, sessions, animals_of(study))
    return found, session_conditions(found, study.settings)


def test_a_dose_has_one_spelling_and_the_usual_missing_marks(tmp_path):
    table = ROWS.assign(dose=["0", "0.5", "0.50", "NA"] * 3).rename(columns={"animal": "Rat ID"})
    found, conditions = read(tmp_path, table)
    assert list(found["dose"].fillna("")) == ["0", "0.5", "0.5", ""] * 3 and conditions == ["dose"]


@pytest.mark.parametrize(
    ("name", "cells", "is_condition"),
    [
        ("weight", range(300, 312), False),
        ("Weight (g)", [300, 300, 305, "-"] * 3, False),
        ("treatment day", [1, 2, 3, 4] * 3, False),
        ("glucose", [5 + n / 10 for n in range(12)], False),
        ("notes", ["", "slow to start", "", "fine"] * 3, False),
        ("Dose (mg/kg)", [0, 0.1, 0.3, 1] * 3, True),
        ("laser", [0, 10] * 6, True),
        ("drug", ["vehicle", "ketamine"] * 6, True),
    ],
)
def test_only_a_condition_keeps_sessions_apart(tmp_path, name, cells, is_condition):
    found, conditions = read(tmp_path, ROWS.assign(**{name: list(cells)}))
    assert conditions == (list(found) if is_condition else [])
    assert (found.dtypes.iloc[0] == "float64") == (not is_condition and name != "notes")


@pytest.mark.parametrize("setting", ["design.factors", "fitting.conditions"])
def test_a_column_that_the_study_names_is_a_condition(tmp_path, setting):
    table = ROWS.assign(weight=[50, 100] * 6)
    assert read(tmp_path, table, f'{setting} = ["weight"]')[1] == ["weight"]


def test_what_the_animals_table_says_may_be_repeated(tmp_path):
    found, _ = read(tmp_path, ROWS.assign(sex=[*"FFFFMMMMFFFF"], dose="low"))
    assert list(found) == ["dose"]


def test_a_session_that_gained_a_suffix_keeps_its_row(tmp_path):
    table = SESSIONS[["session_id"]].assign(dose=["low", "high"] * 6)
    sessions = SESSIONS.assign(session_id=SESSIONS["session_id"] + "~3fa91c")
    assert list(read(tmp_path, table, sessions=sessions)[0]["dose"]) == list(table["dose"])


def test_a_table_with_no_rows_yet_gives_no_values(tmp_path):
    assert read(tmp_path, ROWS.assign(dose=1).head(0))[0]["dose"].isna().all()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (ROWS.assign(weight=[*range(300, 311), "305 g"]), "line 13, column 'weight': '305 g'"),
        (ROWS.assign(sex="F"), "line 6, column 'sex': 008 has 'F' here, but 'male' in the animals"),
        (ROWS.assign(drug=["vehicle"] * 11 + ["vehicel"]), "line 13.*Did you mean 'vehicle'"),
        (ROWS.assign(drug=[0, 1] * 5 + [0, "#REF!"]), "line 13.*other labels are numbers"),
        (SESSIONS[["session_id"]].assign(animal="007"), "line 6.*'007' here, but '008'"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table, 'design.factors = ["drug"]')


def test_dates_that_no_session_has_are_not_passed_over(tmp_path):
    undated = SESSIONS.assign(started=SESSIONS["started"].mask(SESSIONS.index >= 0))
    with pytest.raises(InputError, match="no session has one"):
        read(tmp_path, ROWS.assign(dose=1), sessions=undated)
