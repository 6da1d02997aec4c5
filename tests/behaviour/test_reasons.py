"""A blind sentence is made only from fields that are known to be safe."""

import pickle
from string import Formatter

from behaviour.errors import InputError
from behaviour.reasons import SAFE_FIELDS, WORDINGS, Reason, reason_of


def fields_of(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def test_no_blind_sentence_shows_a_field_that_could_hold_a_dose():
    for code, wording in WORDINGS.items():
        assert fields_of(wording.blind) <= SAFE_FIELDS, code
        names = {"file", *fields_of(wording.full), *fields_of(wording.blind)}
        reason = Reason(code, **{n: 7 if n in SAFE_FIELDS else "cocaine" for n in names})
        assert "cocaine" in str(reason) and "cocaine" not in reason.blind, code


def test_a_reason_says_where_and_survives_the_trip_from_another_process():
    reason = Reason("bad_value", detail="'{x}' is no code.", line=3, column="choice")
    arrived = reason_of(pickle.loads(pickle.dumps(InputError(reason)))).with_fields(file="a.csv")
    assert str(arrived) == "a.csv, line 3: '{x}' is no code."
    assert arrived.blind.startswith("Line 3, 'choice': ")
    assert reason_of(InputError("a.csv is odd")).code == "unreadable"
