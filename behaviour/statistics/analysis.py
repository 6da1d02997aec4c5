"""One model for each outcome of a long table, with each term adjusted across the outcomes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics import means, tidy
from behaviour.statistics.design import Design
from behaviour.statistics.formula import Formula, term_name
from behaviour.statistics.inference import DfMethod
from behaviour.statistics.layout import RandomPart, rule_for, unit_columns, with_known_litters
from behaviour.statistics.model import Fit, design_for, fit_outcome, response_of
from behaviour.statistics.multiplicity import fdr
from behaviour.statistics.variables import Factor, group_codes, numbers, require_columns

MAX_PLOTTED_CELLS = 48
_KEPT_DESIGNS = 8


@dataclass(frozen=True)
class Analysis:
    """What to do with each outcome. `comparisons` of None asks for every simple effect."""

    formula: Formula
    df: DfMethod = "kenward-roger"
    random: RandomPart = "design"
    adjust: means.Adjustment = "tukey"
    comparisons: tuple[means.Comparison, ...] | None = None


@dataclass
class Results:
    """`tables` are `anova`, `coefficients`, `marginal_means`, `contrasts` and `models`.

    `rows` are the input rows that were used, with `.outcome`, `.fitted` and `.resid`
    (conditional, on the test scale). `cells` holds the means
    of the factors crossed, for figures, and `formulas` the model that each outcome got.
    """

    tables: dict[str, pd.DataFrame]
    rows: pd.DataFrame
    cells: pd.DataFrame
    formulas: dict[str, Formula] = field(default_factory=dict)


def analyse(
    table: pd.DataFrame,
    analysis: Analysis,
    *,
    each: str | None = "outcome",
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Fit the model for each value of the column `each`, or once if that is None.

    A formula with no left side models the column `value`, on the `scale` of its rows. An outcome
    that cannot be fitted gets blank tests and a reason, and stops no other. Outcomes measured on
    the same rows share one design.
    """
    formula = replace(analysis.formula, response=None)
    table, values, scales = _prepared(table, analysis.formula, each)
    designs = _Designs(table, formula, rule_for(analysis.random, analysis.df))
    parts: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    summaries, formulas = [], {}
    fitted = np.full((2, len(table)), np.nan)
    rows_of = table.groupby(".outcome").indices
    for done, outcome in enumerate(table[".outcome"].dropna().unique(), 1):
        own, scale = rows_of[outcome], str(scales[rows_of[outcome][0]])
        try:
            design, used = designs.on(own[~np.isnan(values[own])])
            fit = fit_outcome(design, values[used], df=analysis.df, outcome=outcome, scale=scale)
            frames = _tables(fit, analysis)
        except InputError as error:
            terms = [term_name(term) for term in formula.fixed if term]
            frames = {"anova": pd.DataFrame({"term": terms, "reason": str(error)})}
            summaries.append({"outcome": outcome, "scale": scale, "reason": str(error)})
        else:
            fit = replace(fit, n_dropped=len(own) - len(used))
            summaries.append({"outcome": outcome, **tidy.summary(fit)})
            fitted[:, used] = fit.y - fit.residuals, fit.residuals
            formulas[outcome] = design.formula
        for name, frame in frames.items():
            parts[name][outcome] = frame
        if progress:
            progress(done, len(rows_of))
    rows = table.assign(**{".fitted": fitted[0], ".resid": fitted[1]})[~np.isnan(fitted[0])]
    return Results(_joined(parts, summaries), rows, _stack(parts["cells"]), formulas)


def _prepared(
    table: pd.DataFrame, formula: Formula, each: str | None
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The table with its `.outcome`, and each row's value and scale."""
    column, scale = response_of(formula) if formula.response else ("value", "identity")
    require_columns(table, [column, *formula.columns, *([each] if each else [])])
    values = numbers(table[column])
    table = table.assign(**{".outcome": table[each].astype(str) if each else column})
    if table[".outcome"].isna().all():
        raise InputError("The table has no rows to analyse.")
    by_row = "scale" in table and not formula.response
    scales = table["scale"].to_numpy() if by_row else np.full(len(table), scale)
    table = table if formula.random else with_known_litters(table)
    return table.reset_index(drop=True), values, scales


class _Designs:
    """The design for a set of rows, kept while other outcomes may have the same layout."""

    def __init__(self, table: pd.DataFrame, formula: Formula, random: RandomPart) -> None:
        self._table = table[list(dict.fromkeys([*formula.columns, *unit_columns(table).values()]))]
        self._layout = group_codes(self._table, self._table.columns)
        self._formula, self._random = formula, random
        self._known: dict[bytes, tuple[Design, np.ndarray]] = {}

    def on(self, rows: np.ndarray) -> tuple[Design, np.ndarray]:
        key = self._layout[rows].tobytes()
        found = self._known.pop(key, None) or design_for(
            self._table.iloc[rows], self._formula, np.ones(len(rows), bool), self._random
        )
        self._known[key] = found
        if len(self._known) > _KEPT_DESIGNS:
            del self._known[next(iter(self._known))]
        return found[0], rows[found[1]]


def _tables(fit: Fit, analysis: Analysis) -> dict[str, pd.DataFrame]:
    tables = {
        "anova": tidy.anova(fit),
        "coefficients": tidy.coefficients(fit),
        "marginal_means": means.marginal_means(fit, analysis.comparisons),
        "contrasts": means.contrasts(fit, analysis.comparisons, adjust=analysis.adjust),
    }
    if factors := _plotted_factors(fit.design):
        tables["cells"] = means.marginal_means(fit, [means.Comparison(factors[-1:], factors[:-1])])
    return tables


def _plotted_factors(design: Design) -> tuple[str, ...]:
    """As many of the factors as a figure can cross."""
    sizes = {v.name: len(f.levels) for v, f in design.fixed.values.items() if isinstance(f, Factor)}
    while prod(sizes.values()) > MAX_PLOTTED_CELLS:
        sizes.popitem()
    return tuple(sizes)


def _joined(
    parts: dict[str, dict[str, pd.DataFrame]], summaries: Sequence[dict[str, Any]]
) -> dict[str, pd.DataFrame]:
    names = ("anova", "coefficients", "marginal_means", "contrasts")
    tables = {name: _stack(parts[name]) for name in names}
    tests = ["outcome", "term", "num.df", "den.df", "statistic", "p.value", "adj.p.value"]
    anova = tables["anova"].reindex(columns=[*tests, "partial.eta.squared", "reason"])
    for rows in anova.groupby("term").indices.values():
        anova.loc[rows, "adj.p.value"] = fdr(anova["p.value"].to_numpy(float)[rows])
    models = pd.DataFrame(summaries).reindex(columns=["outcome", *tidy.SUMMARY_COLUMNS, "reason"])
    return tables | {"anova": anova, "models": models}


def _stack(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    if not frames:
        return pd.DataFrame()
    stacked = pd.concat(frames.values(), ignore_index=True)
    stacked.insert(0, "outcome", pd.Index(list(frames)).repeat([len(f) for f in frames.values()]))
    return stacked
