"""From a table of estimates and a formula to the values that test the population's mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from behaviour.fitting.em import common_model
from behaviour.fitting.one_pass import best_variant
from behaviour.fitting.population.matrices import Floats
from behaviour.fitting.population.model import fit_population
from behaviour.fitting.population.pseudo_values import pseudo_values
from behaviour.fitting.units import Unit, histories_of
from behaviour.models.model import Model
from behaviour.statistics.design import build_design
from behaviour.statistics.formula import Formula
from behaviour.statistics.layout import factor_columns
from behaviour.statistics.scales import SCALES
from behaviour.statistics.variables import group_codes

# Beyond this a logit or a log cannot be turned into natural units and back.
_LIMITS = {"logit": 20.0, "log": 200.0, "log2": 200.0, "log10": 100.0}
_NUDGE = 1e-5


def population_values(
    model: Model, units: Sequence[Unit], rows: pd.DataFrame, formula: Formula
) -> tuple[Floats, bool]:
    """Each row's pseudo-value in natural units, and whether the fit converged.

    Parameters
    ----------
    model
        The learning model.
    units
        Those that the rows describe, and any others that share a history with them.
    rows
        A row for each unit and parameter, with `unit_id`, `parameter`, `value` in natural units,
        the `scale` to test on, and the formula's columns. A discrete parameter keeps its values.
    formula
        Its fixed terms go into the mean of every parameter.
    """
    described = rows.dropna(subset=formula.columns).drop_duplicates("unit_id").set_index("unit_id")
    histories = [
        (history, members)
        for history, members in histories_of(units, model)
        if any(unit.id in described.index for unit in members)
    ]
    fitted = [unit for _, members in histories for unit in members]
    ids, in_order = pd.Index([unit.id for unit in fitted]), [each for each, _ in histories]
    terms, cells = _design(described, fitted, formula)
    model = best_variant(common_model(model, [each.choices for each in in_order]), in_order)
    animals = [members[0].columns["animal"] for _, members in histories]
    fit = fit_population(model, in_order, animals, terms)
    values = pseudo_values(fit, cells, np.array([each.prior[1] for each in model.parameters]))

    found = rows["value"].to_numpy(dtype=float, copy=True)
    for (name, scale), own in rows.groupby(["parameter", "scale"]).indices.items():
        if name in model.names:
            place, j = ids.get_indexer(rows["unit_id"].iloc[own]), model.names.index(name)
            natural = _in_natural_units(
                values[:, j], fit.means[:, j], model.parameters[j].scale, scale
            )
            found[own] = np.where(place >= 0, natural[place], np.nan)
    return found, fit.converged


def _design(
    described: pd.DataFrame, units: Sequence[Unit], formula: Formula
) -> tuple[list[Floats], np.ndarray]:
    """Each term's columns, and the cells of units that are alike."""
    place = described.index.get_indexer([unit.id for unit in units])
    is_tested = place >= 0
    design = build_design(described.iloc[place[is_tested]], replace(formula, random=()))
    fixed = design.fixed
    matrix = np.tile(fixed.matrix.mean(axis=0), (len(units), 1))
    matrix[is_tested] = fixed.matrix
    terms = [matrix[:, fixed.kept & (fixed.term_of_column == i)] for i in range(len(fixed.terms))]

    # What tells one animal's units apart is part of their cells, in the formula or not.
    columns = pd.DataFrame([unit.columns for unit in units]).astype("str").fillna("")
    occasions = columns[_telling_apart(columns)].assign(tested=is_tested)
    occasion = group_codes(occasions, occasions.columns)
    if not is_tested.all():  # The conditions that are not tested have means of their own.
        terms.append((occasion[:, None] == np.unique(occasion[~is_tested])).astype(float))
    group = np.zeros(len(units), dtype=np.int64)
    group[is_tested] = group_codes(design.rows, factor_columns(formula, design.rows))
    return terms, np.unique(np.column_stack([group, occasion]), axis=0, return_inverse=True)[1]


def _telling_apart(columns: pd.DataFrame) -> list[str]:
    """Enough of the columns that no two units of an animal agree in all, fewest levels first."""
    chosen: list[str] = []
    for name in columns.drop(columns="animal").nunique().sort_values(kind="stable").index:
        before = columns.duplicated(["animal", *chosen]).sum()
        if columns.duplicated(["animal", *chosen, name]).sum() < before:
            chosen.append(name)
    return chosen


def _in_natural_units(values: Floats, means: Floats, own_scale: str, tested_on: str) -> Floats:
    """Natural values whose transform to the scale `tested_on` is a pseudo-value on that scale."""
    own, tested = SCALES[own_scale], SCALES[tested_on]
    if tested_on != own_scale:
        with np.errstate(all="ignore"):
            centre, nudged = (tested.forward(own.inverse(x)) for x in (means, means + _NUDGE))
        values = centre + (nudged - centre) / _NUDGE * (values - means)
    limit = _LIMITS.get(tested_on, np.inf)
    return tested.inverse(np.clip(values, -limit, limit))
