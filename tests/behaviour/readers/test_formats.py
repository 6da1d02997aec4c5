"""The registry of formats, and the reasons that every format gives."""

import pytest

from behaviour.errors import InputError
from behaviour.readers import formats
from behaviour.readers.inspection import inspect_file
from behaviour.reasons import reason_of
from tests.behaviour.readers.toy_format import TOY

TRIALS = '[trials]\nchoice = "side"\nreward = "paid"\n'


def test_a_format_is_one_module_and_one_line(read, save, monkeypatch):
    monkeypatch.setattr(formats, "FORMATS", [TOY, *formats.FORMATS])
    found = read("TOY R1\nL1\nR0\n", 'format = "toy"\n' + TRIALS)
    assert found.sessions.loc[0, ["animal", "format", "status"]].tolist() == ["R1", "toy", "ok"]
    assert found.trials[["choice", "reward"]].to_numpy().tolist() == [["left", 1], ["right", 0]]
    starter = inspect_file(save("TOY R1\nL1\n")).starter()
    assert 'format = "toy"' in starter and 'column 2 "paid" (1): 1' in starter
    failed = read("TOY R1\nL1\nX0\n", 'format = "toy"\n' + TRIALS).sessions
    assert failed["reason"][0].startswith("day.csv, line 3: 'side' is 'X'")


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ('format = "klimbick"', "no `format` 'klimbick'. Did you mean 'klimbic'"),
        ('format = "medpc"', r"needs the section \[medpc\]"),
        ('report = { trials = "a" }', r"\[report\] does not apply to the format 'table'"),
    ],
)
def test_a_protocol_must_suit_its_format(read, top, message):
    with pytest.raises(InputError, match=message):
        read("animal,choice,reward\nR1,L,1\n", f"{top}\n{TRIALS}")


@pytest.mark.parametrize(
    ("text", "code", "place"),
    [
        ("", "empty_file", ""),
        ("saline,dose\n1,2\n", "not_a_session_file", "Line 1: "),
        ("<saline></saline>", "not_a_session_file", ""),
        ("<saline>", "cut_short", ""),
        ("animal,choice,saline\nR1,L,1\n", "missing_column", "Line 1: "),
        ("animal,choice,reward\nR1,L,1\nR1,L,1,saline\n", "damaged", "Line 3: "),
        ("animal,date,choice,reward\nR1,01/02/2024,L,1\n", "ambiguous_date", ""),
        ("animal,date,choice,reward\nR1,saline,L,1\n", "bad_date", ""),
        ("animal,choice,reward\nR1,L,1\nR1,saline,1\n", "bad_value", "Line 3, 'choice': "),
        ("animal,choice,reward\nR1,,0\n", "no_choices", ""),
        ("animal,choice,reward\nNA,L,0\n", "no_animal", ""),
        ("Start Date: 03/01/24\nMSN: saline\nA: 1", "cut_short", "Line 3: "),
        ("Start Date: 03/01/24\nMSN: saline\n", "other_program", ""),
    ],
)
def test_a_fault_has_a_code_and_a_blind_sentence_that_quotes_nothing(read, text, code, place):
    try:
        found = read(text, name="saline.csv").sessions.iloc[0]
    except InputError as error:
        found = reason_of(error).columns()
    assert found["reason_code"] == code and "saline" in found["reason"]
    assert found["blind_reason"].startswith(place) and "saline" not in found["blind_reason"]
