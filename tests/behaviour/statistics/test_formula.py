import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.statistics.formula import parse_formula, quote, term_name


@pytest.mark.parametrize(
    ("text", "terms"),
    [  # As R's terms() gives them.
        ("a*b*c", "1 a b c a:b a:c b:c a:b:c"),
        ("(a + b + c)^2", "1 a b c a:b a:c b:c"),
        ("a*b*c - a:b:c - c:a", "1 a b c a:b b:c"),
        ("a/b/c", "1 a a:b a:b:c"),
        ("(a + b):c + b", "1 b a:c b:c"),
        ("0 + a", "a"),
        ("a - 1", "a"),
        ("b:a + a:b + a:a", "1 a b:a"),
        ("log(x) + I(x^2) + factor(d)", "1 log(x) I(x^2) d"),
    ],
)
def test_fixed_terms_expand_as_in_r(text, terms):
    names = [term_name(term) for term in parse_formula(f"y ~ {text}").fixed]
    assert " ".join(names).replace("(Intercept)", "1") == terms


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("(1 | litter/animal)", "(1 | litter) + (1 | litter:animal)"),
        ("(day | animal)", "(1 + day | animal)"),
        ("(day || animal)", "(1 | animal) + (0 + day | animal)"),
        ("(day - 1 | a:b)", "(0 + day | a:b)"),
    ],
)
def test_random_terms_expand_as_in_lme4(text, expanded):
    assert str(parse_formula(f"y ~ {text}")) == f"y ~ 1 + {expanded}"


@given(st.text("ab1 .`\\~|()\nκ%", min_size=1))
def test_any_name_survives_quoting(name):
    formula = parse_formula(f"y ~ {quote(name)} + (1 | {quote(name)})")
    assert formula.columns == [name]
    assert parse_formula(str(formula)) == formula


def test_a_columns_own_name_needs_no_backticks():
    formula = parse_formula("% correct ~ weight (g) * yield", ["% correct", "weight (g)", "yield"])
    assert str(formula) == "`% correct` ~ `weight (g)` * yield"


@given(st.text(alphabet="ab01 ~+-*:/^()|`", max_size=25))
def test_any_text_is_a_formula_or_a_message(text):
    try:
        formula = parse_formula(text)
    except InputError as error:
        assert "Cannot read the formula" in str(error)
    else:
        assert set(map(frozenset, parse_formula(str(formula)).fixed)) == set(
            map(frozenset, formula.fixed)
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ print(a)", "not among its functions"),
        ("y ~ a b", "found 'b'"),
        ("y ~ a + (1 | animal", "found the end"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "more than 256 terms"),
        ("y ~ " + "(" * 500, "deep"),
    ],
)
def test_what_is_not_a_formula_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text)
