"""lme4's formula syntax, parsed as data: nothing in a formula is ever run as code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from behaviour.errors import InputError

# In a study's formula, this stands for the factors of the design, crossed.
DESIGN = "{design}"
MAX_LENGTH = 2000
MAX_TERMS = 256
MAX_DEPTH = 20
FUNCTIONS = ("factor", "log", "log2", "log10", "logit", "sqrt", "scale")
_SYNONYMS = {"as.factor": "factor", "C": "factor", "qlogis": "logit"}
_R_WORDS = r"if|else|repeat|while|function|for|next|break|in|TRUE|FALSE|NULL|Inf|NaN|NA(_\w+_)?"
_WORD = r"[\w.]+"


@dataclass(frozen=True)
class Variable:
    """A column, or a function of one: one of `FUNCTIONS`, or a power such as "^2"."""

    column: str
    function: str = ""

    @property
    def name(self) -> str:
        """What result tables call it."""
        return self.column if self.function in ("", "factor") else self._wrap(self.column)

    def __str__(self) -> str:
        return self._wrap(quote(self.column))

    def _wrap(self, text: str) -> str:
        if self.function.startswith("^"):
            return f"I({text}{self.function})"
        return f"{self.function}({text})" if self.function else text


Term = tuple[Variable, ...]
INTERCEPT: Term = ()


@dataclass(frozen=True)
class RandomTerm:
    """`(effects | group)`: correlated effects for each combination of the group's columns."""

    group: tuple[str, ...]
    effects: tuple[Term, ...] = (INTERCEPT,)

    @property
    def name(self) -> str:
        return ":".join(self.group)

    def __str__(self) -> str:
        effects = [_term_text(term) for term in self.effects]
        left = " + ".join(effects if INTERCEPT in self.effects else ["0", *effects])
        return f"({left} | {':'.join(map(quote, self.group))})"


@dataclass(frozen=True)
class Formula:
    """A model. `fixed` is in R's order: intercept, main effects, then interactions.

    `failures` is the second column of `cbind(successes, failures)`, and `offset` is what is
    inside `offset()`. Only a generalised model has them.
    """

    response: Variable | None
    fixed: tuple[Term, ...]
    random: tuple[RandomTerm, ...] = ()
    failures: str | None = None
    offset: Variable | None = None

    @property
    def predictors(self) -> tuple[Variable, ...]:
        return _variables(self.fixed)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The predictors, and whatever has a random slope."""
        return _variables([*self.fixed, *(e for term in self.random for e in term.effects)])

    @property
    def exposures(self) -> list[str]:
        """The columns of the failures and of the offset."""
        return [name for name in (self.failures, self.offset and self.offset.column) if name]

    @property
    def columns(self) -> list[str]:
        """Every column but the outcome's."""
        groups = [column for term in self.random for column in term.group]
        return list(dict.fromkeys([v.column for v in self.variables] + groups + self.exposures))

    def __str__(self) -> str:
        offset = [f"offset({self.offset})"] if self.offset else []
        right = " + ".join([self._fixed_text(), *offset, *map(str, self.random)])
        if self.response and self.failures:
            return f"cbind({self.response}, {quote(self.failures)}) ~ {right}"
        return f"{self.response} ~ {right}" if self.response else right

    def _fixed_text(self) -> str:
        terms = [term for term in self.fixed if term]
        parts = [_term_text(term) for term in terms]
        crossed = _variables(term for term in terms if len(term) > 1)
        if crossed and sum(set(term) <= set(crossed) for term in terms) == 2 ** len(crossed) - 1:
            others = [_term_text(term) for term in terms if not set(term) <= set(crossed)]
            parts = [" * ".join(str(v) for v in self.predictors if v in crossed), *others]
        return " + ".join(parts if INTERCEPT in self.fixed else ["0", *parts]) or "1"


def quote(column: str) -> str:
    """A column's name as a formula needs it: in backticks unless it is a plain word."""
    if re.fullmatch("[A-Za-z][A-Za-z0-9_.]*", column) and not re.fullmatch(_R_WORDS, column):
        return column
    return "`" + column.replace("\\", "\\\\").replace("`", "\\`") + "`"


def crossed(factors: Iterable[str], form: str = "{}") -> str:
    """The right side of a formula that crosses the factors, with each written into `form`."""
    return " * ".join(form.format(quote(factor)) for factor in factors)


def with_design_factors(text: str, design: str) -> str:
    """A formula with `design` in place of `{design}`, or without that term if `design` is empty."""
    if design:
        return text.replace(DESIGN, f"({design})")
    place = re.escape(DESIGN)
    return re.sub(rf"{place}\s*[*+:]|[*+:]\s*{place}", "", text).replace(DESIGN, "1")


def term_name(term: Term) -> str:
    """What result tables call the term, such as `sex:stress`."""
    return ":".join(variable.name for variable in term) or "(Intercept)"


def parse_formula(text: str, columns: Iterable[str] = ()) -> Formula:
    """Read `y ~ a * b + (1 + x | g/h)`. The response and its `~` may be left out.

    Any name can be written in backticks, and a name among `columns` needs none.
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text)} characters; the limit is {MAX_LENGTH}.")
    return _Parser(text, columns).formula()


def _term_text(term: Term) -> str:
    return ":".join(map(str, term)) or "1"


def _variables(terms: Iterable[Term]) -> tuple[Variable, ...]:
    return tuple(dict.fromkeys(variable for term in terms for variable in term))


def _tokens(text: str, columns: Iterable[str]) -> list[tuple[str, str]]:
    """(kind, text) pairs, where kind is "name", "number" or the symbol itself."""
    awkward = [c for c in columns if not re.fullmatch(_WORD, c) and re.search(r"[^\W\d]", c)]
    known = "|".join(map(re.escape, sorted(awkward, key=len, reverse=True))) or "(?!)"
    pattern = rf"`((?:\\.|[^`\\])+)`|((?:{known})(?![\w.]))|({_WORD})|(\|\||\S)"
    tokens = []
    for quoted, column, word, symbol in re.findall(pattern, text):
        if symbol:
            tokens.append((symbol, symbol))
        elif re.fullmatch("[0-9]+", word):
            tokens.append(("number", word))
        else:
            tokens.append(("name", re.sub(r"\\(.)", r"\1", quoted) or column or word))
    return [*tokens, ("end", "")]


class _Parser:
    """Recursive descent with R's precedence: `^`, then `:`, then `*` and `/`, then `+` and `-`."""

    def __init__(self, text: str, columns: Iterable[str]) -> None:
        self.text = text
        self.tokens = _tokens(text, columns)
        self.position = 0
        self.depth = 0
        self.seen: list[Variable] = []
        self.random: list[RandomTerm] = []
        self.offset: Variable | None = None

    def formula(self) -> Formula:
        response = failures = None
        if self.take_call("cbind"):
            response = Variable(self.expect("name", "the column of successes"))
            self.expect(",")
            failures = self.expect("name", "the column of failures")
            self.expect(")", "')' after a column of successes and a column of failures")
            self.expect("~")
        elif not self.take("~") and any(kind == "~" for kind, _ in self.tokens):
            response = self.variable()
            self.expect("~")
        fixed = self.ordered(self.sum([INTERCEPT]))
        self.expect("end", "+, * or the end")
        if not fixed:
            raise self.error("it has no fixed effect, not even an intercept")
        return Formula(response, fixed, tuple(dict.fromkeys(self.random)), failures, self.offset)

    def sum(self, terms: list[Term]) -> list[Term]:
        sign = self.take("-", "+") or "+"
        while sign:
            if self.tokens[self.position] in (("number", "0"), ("number", "1")):
                sign = "+" if (self.take("number") == "1") == (sign == "+") else "-"
                named = [INTERCEPT]
            elif sign == "+" and not (self.depth or self.offset) and self.take_call("offset"):
                self.offset, named = self.variable(), []
                self.expect(")")
            else:
                named = self.random_terms() if self.at_random_term(sign) else self.product()
            terms = terms + named if sign == "+" else [t for t in terms if t not in named]
            terms = self.distinct(terms)
            sign = self.take("+", "-")
        return terms

    def product(self) -> list[Term]:
        terms = self.interaction()
        while operator := self.take("*", "/"):
            right = self.interaction()
            if operator == "*":
                terms = self.distinct(terms + right + self.cross(terms, right))
            else:
                terms = self.distinct(terms + self.cross([_variables(terms)], right))
        return terms

    def interaction(self) -> list[Term]:
        terms = self.power()
        while self.take(":"):
            terms = self.cross(terms, self.power())
        return terms

    def power(self) -> list[Term]:
        if self.take("("):
            self.depth += 1
            if self.depth > MAX_DEPTH:
                raise self.error(f"its brackets go more than {MAX_DEPTH} deep")
            base = self.sum([])
            self.expect(")")
            self.depth -= 1
        else:
            base = [(self.variable(),)]
        terms = base
        if self.take("^"):
            for _ in range(min(int(self.expect("number", "a whole number")), len(base)) - 1):
                terms = self.distinct(terms + self.cross(terms, base))
        return terms

    def variable(self) -> Variable:
        name = self.expect("name", "a column's name")
        variable = Variable(name)
        if self.take("("):
            function = _SYNONYMS.get(name, name)
            if function not in (*FUNCTIONS, "I"):
                known = ", ".join(f"{f}(x)" for f in FUNCTIONS)
                raise self.error(f"{name}() is not among its functions: {known} and I(x^2)")
            variable = Variable(self.expect("name", "a column's name"), function)
            if function == "I":
                power = self.expect("^") + self.expect("number", "a whole number")
                variable = replace(variable, function=power)
            self.expect(")")
        if variable not in self.seen:
            self.seen.append(variable)
        return variable

    def at_random_term(self, sign: str) -> bool:
        """Whether a bracket opens here, at the top level, with a bar directly inside it."""
        if sign != "+" or self.depth or self.tokens[self.position][0] != "(":
            return False
        depth = 0
        for kind, _ in self.tokens[self.position :]:
            depth += (kind == "(") - (kind == ")")
            if depth == 0 or (depth == 1 and kind in ("|", "||")):
                break
        return depth == 1 and kind != "end"

    def random_terms(self) -> list[Term]:
        """Store `(effects | groups)`, which adds no fixed term."""
        self.expect("(")
        self.depth += 1
        effects = self.ordered(self.sum([INTERCEPT]))
        correlated = not self.take("||") and self.expect("|")
        seen, self.seen = self.seen, []  # A group's columns keep the order they are written in.
        groups = self.product()
        self.seen = seen
        self.expect(")")
        self.depth -= 1
        if not effects:
            raise self.error("a random term has nothing before its bar")
        for group in groups:
            columns = tuple(variable.column for variable in group)
            parts = [effects] if correlated else [(effect,) for effect in effects]
            self.random += [RandomTerm(columns, part) for part in parts]
        return []

    def cross(self, left: list[Term], right: list[Term]) -> list[Term]:
        return self.distinct([a + b for a in left for b in right])

    def distinct(self, terms: list[Term]) -> list[Term]:
        unique = list(dict.fromkeys(tuple(sorted(set(t), key=self.seen.index)) for t in terms))
        if len(unique) > MAX_TERMS:
            raise self.error(f"it expands to more than {MAX_TERMS} terms")
        return unique

    def ordered(self, terms: list[Term]) -> tuple[Term, ...]:
        return tuple(sorted(terms, key=len))

    def take(self, *kinds: str) -> str:
        kind, text = self.tokens[self.position]
        if kind not in kinds:
            return ""
        self.position += 1
        return text or kind

    def take_call(self, function: str) -> bool:
        """Move past `function(`, if that comes next."""
        if self.tokens[self.position : self.position + 2] != [("name", function), ("(", "(")]:
            return False
        self.position += 2
        return True

    def expect(self, kind: str, wanted: str = "") -> str:
        found = self.tokens[self.position][1]
        if text := self.take(kind):
            return text
        raise self.error(
            f"expected {wanted or repr(kind)} but found {repr(found) if found else 'the end'}"
        )

    def error(self, problem: str) -> InputError:
        return InputError(
            f"Cannot read the formula {self.text!r}: {problem}. Write it as in lme4, such as "
            "kappa ~ sex * stress + (1 | animal), with unusual names in `backticks`."
        )
