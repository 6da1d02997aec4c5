"""decisions.csv, as we write it and as a spreadsheet saves it."""

import pytest

from behaviour.errors import InputError
from flows.study.decisions import read_decisions, record_decision
from tests.flows.studies import make_study

HEADER = "when,who,action,target,value,reason"
ROW = "2026-05-01T10:00:00+00:00,Zoë,exclude,007,,otite sévère"


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "study")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("separator", "ending"), [(",", "\r\n"), (";", ""), ("\t", "\r\n")])
def test_a_spreadsheets_file_is_appended_to_as_it_is(study, encoding, separator, ending):
    saved = f"{HEADER}\r\n{ROW}{ending}".replace(",", separator).encode(encoding)
    study.decisions.write_bytes(saved)
    record_decision(study, "exclude", "008", '=ill; "très", très', who="José")
    assert study.decisions.read_bytes().startswith(saved)
    assert read_decisions(study).exclusions == {
        "007": ("Zoë", "otite sévère"),
        "008": ("José", '=ill; "très", très'),
    }


def test_a_letter_that_the_code_page_lacks_is_not_lost(study):
    study.decisions.write_bytes(f"{HEADER}\n{ROW}\n".encode("cp1252"))
    record_decision(study, "exclude", "008", "κ", who="Łukasz")
    assert [*read_decisions(study).exclusions.values()] == [
        ("Zoë", "otite sévère"),
        ("Łukasz", "κ"),
    ]


def test_columns_can_be_moved_and_added_but_not_taken_away(study):
    study.decisions.write_text("Rat,Action,Seen by,Reason,Who,When\n007,Exclude,vet,ill,me,\n")
    record_decision(study, "exclude", "008", "lame", who="you")
    assert read_decisions(study).exclusions == {"007": ("me", "ill"), "008": ("you", "lame")}
    with pytest.raises(InputError, match="no column 'value'"):
        record_decision(study, "rename", "007_day-1", "mistyped", value="008")


def test_the_latest_decision_stands_however_the_rows_are_sorted(study):
    study.decisions.write_text("")
    for action in ("exclude", "include", "exclude", "include"):
        record_decision(study, action, "007", "why not")
    header, *rows = study.decisions.read_text().splitlines()
    for order in (rows[::-1], sorted(rows, key=lambda row: row.split(",")[2], reverse=True)):
        study.decisions.write_text("\n".join([header, *order]))
        decisions = read_decisions(study)
        assert not decisions.exclusions and not decisions.included


@pytest.mark.parametrize("when", ["", "2026-05-01", "yesterday"])
def test_a_row_typed_without_a_time_follows_the_rows_above(study, when):
    study.decisions.write_text(f"{HEADER}\n{ROW}\n{when},me,include,007,,well again\n", "utf-8")
    assert not read_decisions(study).exclusions
