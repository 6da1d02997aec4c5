"""The fixed part of a model: its matrix, what it can estimate, and its type III hypotheses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.statistics.formula import INTERCEPT, Term, Variable, term_name
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import CovariateValues, Factor

MAX_COLUMNS = 500
_TOLERANCE = 1e-8

Values = Mapping[Variable, Factor | CovariateValues]


@dataclass(frozen=True)
class CodedTerm:
    """A term, with a (levels, columns) coding matrix for each of its factors."""

    variables: Term
    codings: dict[Variable, Array]

    def columns(self, weights: Mapping[Variable, Array], n_rows: int) -> Array:
        """`weights` holds (rows, levels) for a factor and (rows, 1) for a covariate."""
        matrix = np.ones((n_rows, 1))
        for variable in self.variables:
            part = weights[variable]
            part = part @ self.codings[variable] if variable in self.codings else part
            # The first variable changes fastest, as in R.
            matrix = (part[:, :, None] * matrix[:, None, :]).reshape(n_rows, -1)
        return matrix

    def names(self, values: Values) -> list[str]:
        parts = []
        for variable in reversed(self.variables):
            value = values[variable]
            if isinstance(value, Factor):
                levels = value.levels[: self.codings[variable].shape[1]]
                parts.append([f"{variable.name}[{level}]" for level in levels])
            else:
                parts.append([variable.name])
        return [":".join(reversed(names)) or "(Intercept)" for names in product(*parts)]


@dataclass(frozen=True)
class FixedEffects:
    """`matrix[:, kept]` = `basis` @ `triangle`, with orthonormal columns in `basis`.

    A column that earlier ones already span is not kept, as in lme4. `aliases` (all columns,
    dropped columns) holds the changes of the coefficients that leave every fitted value as it is.
    """

    terms: tuple[CodedTerm, ...]
    values: Values
    matrix: Array
    names: list[str]
    term_of_column: NDArray[np.intp]
    kept: NDArray[np.bool_]
    basis: Array
    triangle: Array
    aliases: Array

    def at(self, levels: Mapping[Variable, NDArray[np.intp]], n_rows: int) -> Array:
        """Rows of the matrix at some factors' levels, with the others' levels weighted equally."""
        weights = {}
        for variable, value in self.values.items():
            if isinstance(value, CovariateValues):
                weights[variable] = np.full((n_rows, 1), value.typical)
            elif variable in levels:
                weights[variable] = np.eye(len(value.levels))[levels[variable]]
            else:
                weights[variable] = np.full((n_rows, len(value.levels)), 1 / len(value.levels))
        return np.hstack([term.columns(weights, n_rows) for term in self.terms])

    def unaffected(self, rows: Array, changes: Array) -> NDArray[np.bool_]:
        """Which linear functions stay the same under each of these changes of the coefficients."""
        units = np.linalg.norm(self.matrix, axis=0)
        units[units == 0] = 1
        rows, changes = rows / units, changes * units[:, None]
        sizes = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(changes, axis=0))
        return (np.abs(rows @ changes) <= _TOLERANCE * sizes).all(axis=1)


def code_terms(terms: Sequence[Term], values: Values) -> tuple[CodedTerm, ...]:
    """Sum contrasts, or a column per level where the model lacks the term's margin (R's rule)."""
    coded: list[CodedTerm] = []
    has_constant = INTERCEPT in terms
    for index, term in enumerate(terms):
        codings = {}
        for variable in term:
            value = values[variable]
            if isinstance(value, Factor):
                margin = set(term) - {variable}
                if margin:
                    contrasted = any(margin <= set(earlier) for earlier in terms[:index])
                else:
                    contrasted, has_constant = has_constant, True
                n = len(value.levels)
                _refuse_width(n - 1, f"{variable.name} has {n} levels")
                sums = np.vstack([np.eye(n - 1), -np.ones(n - 1)])
                codings[variable] = sums if contrasted else np.eye(n)
        coded.append(CodedTerm(term, codings))
    width = sum(prod(coding.shape[1] for coding in term.codings.values()) for term in coded)
    _refuse_width(width, f"The model has {width} coefficients, up to {term_name(terms[-1])}")
    return tuple(coded)


def observed_weights(values: Values) -> dict[Variable, Array]:
    """For each variable, its (rows, levels) indicators, or a covariate's (rows, 1) values."""
    return {
        variable: np.eye(len(v.levels))[v.codes] if isinstance(v, Factor) else v.values[:, None]
        for variable, v in values.items()
    }


def build_fixed_effects(terms: Sequence[Term], values: Values, n_rows: int) -> FixedEffects:
    """The model matrix of these terms, with its columns' names and an orthonormal basis."""
    coded = code_terms(terms, values)
    weights = observed_weights(values)
    blocks = [term.columns(weights, n_rows) for term in coded]
    matrix = np.hstack(blocks)
    kept = independent_columns(matrix)
    basis, triangle = np.linalg.qr(matrix[:, kept])
    aliases = np.eye(len(kept))[:, ~kept]
    aliases[kept] = -np.linalg.solve(triangle, basis.T @ matrix[:, ~kept])
    names = [name for term in coded for name in term.names(values)]
    owners = np.repeat(np.arange(len(coded)), [block.shape[1] for block in blocks])
    return FixedEffects(coded, values, matrix, names, owners, kept, basis, triangle, aliases)


def independent_columns(matrix: Array) -> NDArray[np.bool_]:
    """Which columns add something to those before them."""
    reduced = np.asarray(np.linalg.qr(matrix, mode="r"))
    basis = np.empty((len(reduced), 0))
    kept = np.zeros(matrix.shape[1], bool)
    for index, column in enumerate(reduced.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if np.linalg.norm(rest) > _TOLERANCE * np.linalg.norm(column):
            kept[index] = True
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return kept


def type3_hypotheses(fixed: FixedEffects) -> dict[str, Array]:
    """For each term, the (df, all columns) functions of the coefficients that its F test tests."""
    rows = _with_all_cells if fixed.kept.all() else _with_empty_cells
    return {
        term_name(term.variables): rows(fixed, index)
        for index, term in enumerate(fixed.terms)
        if term.variables
    }


def _with_all_cells(fixed: FixedEffects, index: int) -> Array:
    """The hypothesis as differences from the first level, which gives lmerTest's df."""
    parts = [
        coding[1:] - coding[0] if coding.shape[0] > coding.shape[1] else coding
        for coding in reversed(fixed.terms[index].codings.values())
    ]
    own = np.eye(len(fixed.kept))[fixed.term_of_column == index]
    return reduce(np.kron, [np.eye(1), *parts]) @ own


def _with_empty_cells(fixed: FixedEffects, index: int) -> Array:
    """The general type III hypothesis of SAS, which needs no cell to be filled.

    It is the estimable part of a term that involves only the terms containing it, and is
    orthogonal to their own hypotheses. With a column per cell, that is the term adjusted for the
    terms that do not contain it (X0) and for X2 X2' N, where X2 holds those that do and N spans
    the complement of X0 and the term.
    """
    weights, n_rows = observed_weights(fixed.values), len(fixed.matrix)
    tested = fixed.terms[index]

    def cells(terms: list[CodedTerm]) -> Array:
        blocks = [np.empty((n_rows, 0))]
        for term in terms:
            block = CodedTerm(term.variables, {}).columns(weights, n_rows)
            blocks.append(block / (np.linalg.norm(block) or 1))
        return fixed.basis.T @ np.hstack(blocks)

    def covariates(term: CodedTerm) -> set[Variable]:
        return set(term.variables) - set(term.codings)

    def contains(term: CodedTerm) -> bool:
        return set(term.variables) >= set(tested.variables) and (
            covariates(term) == covariates(tested)
        )

    own = cells([tested])
    others = cells([term for term in fixed.terms if not contains(term)])
    above = cells([term for term in fixed.terms if contains(term) and term is not tested])
    above = above @ _span(_outside(above, np.hstack([others, own])).T)
    return _span(_outside(own, np.hstack([others, above]))).T @ fixed.basis.T @ fixed.matrix


def _span(matrix: Array) -> Array:
    vectors, lengths, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors[:, lengths > _TOLERANCE]


def _outside(matrix: Array, spanning: Array) -> Array:
    basis = _span(spanning)
    return matrix - basis @ (basis.T @ matrix)


def _refuse_width(width: int, found: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{found}, and the limit is {MAX_COLUMNS} coefficients. If a column of numbers was "
            "read as text, correct its stray entries; an ID belongs in a term such as (1 | animal)."
        )
