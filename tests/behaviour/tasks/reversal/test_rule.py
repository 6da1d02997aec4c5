import pytest

from behaviour.errors import InputError
from behaviour.tasks.reversal.rule import ReversalRule


def hits(text):
    return [digit == "1" for digit in text]


def test_an_error_breaks_a_run():
    assert ReversalRule(3, 3).reached(hits("110111111")) == [5, 8]


def test_the_window_must_fill_again_after_each_reversal():
    assert ReversalRule(3, 4).reached(hits("1110" + "1111" + "001011")) == [3, 7, 13]


def test_choices_of_the_first_side_become_errors_after_a_reversal():
    assert ReversalRule(2, 2).reached(hits("11110011"), swap=True) == [1, 5, 7]


def test_an_impossible_rule_is_refused():
    with pytest.raises(InputError):
        ReversalRule(9, 8)
