"""Allowing for scans that were acquired in different ways, or refusing a comparison of them.

Thicker slices or another contrast move a region's volume by as much as a treatment might. Where
the groups share protocols, the offset is estimated beside their difference. Where they do not,
nothing can tell the two apart.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.exchange import TermDesign
from behaviour.statistics.fixed_effects import FixedEffects, build_fixed_effects
from behaviour.statistics.formula import Formula, Variable, term_name
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import read_variable

PROTOCOL = "scan_protocol"
_TERM = (Variable(PROTOCOL),)
_ROUNDING = 1e-8


def with_protocols(rows: pd.DataFrame, formula: Formula) -> Formula:
    """`formula` with a term for `scan_protocol` if the rows have several, and without it if not.

    `rows` must have every predictor. Raises `InputError` if the protocols cannot be told apart
    from a term of the formula.
    """
    others = tuple(term for term in formula.fixed if term != _TERM)
    if PROTOCOL not in rows or any(_TERM[0] in term for term in others):
        return formula
    plain, offsets = replace(formula, fixed=others), pd.get_dummies(rows[PROTOCOL].astype("str"))
    if offsets.shape[1] < 2:
        return plain
    values = {variable: read_variable(variable, rows) for variable in plain.predictors}
    fixed = build_fixed_effects(plain.fixed, values, len(rows))
    shifts = offsets.to_numpy(float)[:, 1:]
    if confounded := [
        term_name(term.variables)
        for index, term in enumerate(fixed.terms)
        if term.variables
        and _is_confounded(
            fixed.matrix[:, fixed.term_of_column == index],
            fixed.matrix[:, fixed.term_of_column != index],
            shifts,
        )
    ]:
        raise _refusal(confounded[0], list(offsets))
    return with_protocol_term(formula)


def with_protocol_term(formula: Formula) -> Formula:
    """In R's order, where main effects come before interactions."""
    terms = dict.fromkeys([*formula.fixed, _TERM])
    return replace(formula, fixed=tuple(sorted(terms, key=len)))


def with_protocols_of(rows: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """`rows`, with the protocols of the scans in `other` that share their `keys` as well."""
    if PROTOCOL not in other:
        return rows
    known = other.dropna(subset=PROTOCOL).astype(dict.fromkeys(keys, "str"))
    theirs = rows[keys].astype("str").join(known.groupby(keys)[PROTOCOL].agg(_listed), on=keys)
    own = rows[PROTOCOL] + "; " if PROTOCOL in rows else ""
    return rows.assign(**{PROTOCOL: own + theirs[PROTOCOL]})


def protocol_offsets(fixed: FixedEffects, values: Array) -> Array:
    """The part of `values` that is the protocols', by least squares beside the other terms."""
    is_own = np.array([fixed.terms[index].variables == _TERM for index in fixed.term_of_column])
    if not is_own.any():
        return np.zeros(len(values))
    coefficients = np.linalg.lstsq(fixed.matrix, values)[0]
    return fixed.matrix[:, is_own] @ coefficients[is_own]


def protocols_of_animals(tables: Sequence[pd.DataFrame]) -> pd.Series:
    """By animal, the protocols of its rows in those of the tables that are of scans."""
    parts = [table[["animal", PROTOCOL]].dropna() for table in tables if PROTOCOL in table]
    if not parts:
        return pd.Series(dtype="str")
    return pd.concat(parts).groupby("animal")[PROTOCOL].agg(_listed)


def with_protocol_shares(design: TermDesign, shares: pd.DataFrame) -> TermDesign:
    """A permutation design with the protocols among its nuisances.

    `shares` has a row for each animal and a column for each protocol: the weight of that
    protocol's scans in the animal's map. For a change, a row sums to 0, and is all 0 if the
    protocol stayed the same. Raises `InputError` if the protocols confound the design's term.
    """
    shifts = shares.to_numpy(float)
    if not np.allclose(
        shifts.sum(axis=1), 0
    ):  # A mean is then that of the protocols as they were used.
        shifts = shifts - shifts.mean(axis=0)
    shifts = design.averaging @ shifts
    shifts = shifts[:, np.abs(shifts).max(axis=0) > _ROUNDING]
    if not shifts.size:
        return design
    others = design.nuisance
    if design.blocks is not None:
        others = np.c_[others, np.eye(design.blocks.max() + 1)[design.blocks]]
    if _is_confounded(design.tested, others, shifts):
        raise _refusal(design.term, list(shares))
    return replace(design, nuisance=np.c_[design.nuisance, shifts])


def protocol_note(protocols: Sequence[str] | pd.Series) -> str:
    """A sentence for the report, on an analysis that allows for these protocols."""
    return (
        f"The scans were acquired in different ways ({_listed(protocols)}), so the model has an "
        f"offset for each, as the term {PROTOCOL}."
    )


def _is_confounded(tested: Array, others: Array, shifts: Array) -> bool:
    """Whether the shifts take away any of what the tested columns add to the others."""

    def added(beside: Array) -> int:
        return _rank(np.c_[beside, tested]) - _rank(beside)

    return added(np.c_[others, shifts]) < added(others)


def _rank(columns: Array) -> int:
    lengths = np.linalg.norm(columns, axis=0)
    unit = columns[:, lengths > 0] / lengths[lengths > 0]
    return int(np.linalg.matrix_rank(unit, _ROUNDING)) if unit.size else 0


def _listed(protocols: Sequence[str] | pd.Series) -> str:
    return "; ".join(sorted(set(protocols)))


def _refusal(term: str, protocols: Sequence[str]) -> InputError:
    return InputError(
        f"{term} is confounded with the scan protocol ({_listed(protocols)}): a difference in "
        "voxel size or contrast would pass for its effect. Compare scans of one protocol, or "
        "scan some of each group in both ways. The table scans gives each scan's protocol."
    )
