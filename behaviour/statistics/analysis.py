"""One model for each outcome of a long table, with each term adjusted across the outcomes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, get_args

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics import means, tidy
from behaviour.statistics.design import Design
from behaviour.statistics.fit import Family, MixedFit, check_model
from behaviour.statistics.formula import Formula, term_name
from behaviour.statistics.inference import DfMethod
from behaviour.statistics.layout import (
    RandomPart,
    cluster_columns,
    random_clusters,
    rule_for,
    unit_columns,
    with_known_litters,
)
from behaviour.statistics.model import design_for, fit_outcome, response_of
from behaviour.statistics.multiplicity import fdr
from behaviour.statistics.ranks import rank_tests
from behaviour.statistics.scales import SCALES
from behaviour.statistics.scan_protocols import PROTOCOL, with_protocols
from behaviour.statistics.variables import Factor, choices, group_codes, numbers, require_columns

MAX_PLOTTED_CELLS = 48
_KEPT_DESIGNS = 8


@dataclass(frozen=True)
class Analysis:
    """What to do with each outcome. `comparisons` of None asks for every simple effect.

    `clusters` names groupings of animals beyond those that are headed as litters or cages.
    `rank_tests` repeats each contrast by Wilcoxon's tests.
    """

    formula: Formula
    df: DfMethod = "robust"
    random: RandomPart = "design"
    adjust: means.Adjustment = "tukey"
    comparisons: tuple[means.Comparison, ...] | None = None
    family: Family = "gaussian"
    clusters: tuple[str, ...] = ()
    rank_tests: bool = False

    def __post_init__(self) -> None:
        check_model(self.formula, self.family, self.df)
        if self.rank_tests and self.family != "gaussian":
            raise InputError("Rank tests assume no distribution, so leave out the family.")
        kinds = {"random": RandomPart, "adjust": means.Adjustment}
        for name, kind in kinds.items():
            if (given := getattr(self, name)) not in get_args(kind):
                raise InputError(f"{name} cannot be {given!r}. {choices(given, get_args(kind))}")


@dataclass(frozen=True)
class MixedModels:
    """The models of one analysis. Each table has the column `outcome`, and broom's other names."""

    tables: dict[str, pd.DataFrame]
    """`anova`, `coefficients`, `marginal_means`, `contrasts` and `models`, by name."""
    rows: pd.DataFrame
    """The rows that were used, with `.outcome`, `.fitted` and `.resid`, on the test scale.

    A generalised model has Pearson residuals, and adds `.events` out of `.exposure`.
    """
    cells: pd.DataFrame
    """The marginal means of all the factors crossed, for figures."""
    formulas: dict[str, Formula]
    """The model that each outcome got."""
    notes: tuple[str, ...] = ()
    """What a reader of the tables should know. `lme` fills it in."""

    @property
    def anova(self) -> pd.DataFrame:
        """A row for each type III F test."""
        return self.tables["anova"]

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each fixed coefficient, and for each SD or correlation of the random part."""
        return self.tables["coefficients"]

    @property
    def marginal_means(self) -> pd.DataFrame:
        """A row for each estimated marginal mean, in the outcome's own units."""
        return self.tables["marginal_means"]

    @property
    def contrasts(self) -> pd.DataFrame:
        """A row for each difference between two marginal means, on the test scale."""
        return self.tables["contrasts"]

    @property
    def rank_tests(self) -> pd.DataFrame:
        """A row for each contrast, by Wilcoxon's tests. It is empty unless they were asked for."""
        return self.tables.get("rank_tests", pd.DataFrame())

    @property
    def models(self) -> pd.DataFrame:
        """A row for each model, with its formula and diagnostics, or why it was not fitted."""
        return self.tables["models"]

    @property
    def residuals(self) -> pd.DataFrame:
        """The `rows`, under the name that `rodent-pheno lme --table` gives them."""
        return self.rows


def analyse(
    table: pd.DataFrame,
    analysis: Analysis,
    *,
    each: str | None = "outcome",
    progress: Callable[[int, int], None] | None = None,
) -> MixedModels:
    """Fit the model for each value of the column `each`, or once if that is None.

    A formula with no left side models the column `value`, on the `scale` of its rows. An outcome
    that cannot be fitted gets blank tests and a reason, and stops no other. Outcomes measured on
    the same rows share one design.
    """
    formula = replace(analysis.formula, response=None)
    table, values, scales = _prepared(table, analysis.formula, each)
    clusters = random_clusters(formula, cluster_columns(table, analysis.clusters, analysis.df))
    table = table if formula.random else with_known_litters(table, clusters)
    designs = _DesignCache(table, replace(analysis, formula=formula), clusters)
    parts: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    summaries, formulas = [], {}
    fitted = np.full((2, len(table)), np.nan)
    rows_of = table.groupby(".outcome").indices
    for done, outcome in enumerate(table[".outcome"].dropna().unique(), 1):
        own, scale = rows_of[outcome], str(scales[rows_of[outcome][0]])
        try:
            design, used = designs.on(own[~np.isnan(values[own])])
            fit = fit_outcome(
                design,
                values[used],
                df=analysis.df,
                outcome=outcome,
                scale=scale,
                family=analysis.family,
            )
            frames = _tables(fit, analysis)
        except InputError as error:
            terms = [term_name(term) for term in formula.fixed if term]
            frames = {"anova": pd.DataFrame({"term": terms, "reason": str(error)})}
            summaries.append({"outcome": outcome, "scale": scale, "reason": str(error)})
        else:
            fit = replace(fit, n_dropped=len(own) - len(used))
            summaries.append({"outcome": outcome, **tidy.summary(fit)})
            fitted[:, used] = fit.fitted, fit.residuals
            formulas[outcome] = design.formula
        for name, frame in frames.items():
            parts[name][outcome] = frame
        if progress:
            progress(done, len(rows_of))
    rows = table.assign(**{".fitted": fitted[0], ".resid": fitted[1]})
    if analysis.family != "gaussian":
        rows = rows.assign(**{".events": values, ".exposure": _exposure(table, values, analysis)})
    rows = rows[~np.isnan(fitted[0])]
    return MixedModels(_joined(parts, summaries), rows, _stack(parts["cells"]), formulas)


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
    return table.reset_index(drop=True), values, scales


def _exposure(table: pd.DataFrame, events: np.ndarray, analysis: Analysis) -> np.ndarray:
    """What each row's events are counted out of: its trials, or the time in its offset."""
    formula = analysis.formula
    if formula.failures:
        return events + numbers(table[formula.failures])
    if not formula.offset or analysis.family == "binomial":
        return np.ones(len(table))
    offset = SCALES[formula.offset.function or "identity"].forward
    with np.errstate(all="ignore"):
        return np.exp(offset(numbers(table[formula.offset.column])))


class _DesignCache:
    """The designs of the last few sets of rows, since many outcomes have the same rows."""

    def __init__(self, table: pd.DataFrame, analysis: Analysis, clusters: Sequence[str]) -> None:
        columns = [*analysis.formula.columns, *unit_columns(table).values(), *clusters]
        self._table = table[list(dict.fromkeys(columns))]
        self._layout = group_codes(self._table, self._table.columns)
        self._formula, self._family, self._clusters = analysis.formula, analysis.family, clusters
        self._random = rule_for(analysis.random, analysis.df)
        self._known: dict[bytes, tuple[Design, np.ndarray]] = {}

    def on(self, rows: np.ndarray) -> tuple[Design, np.ndarray]:
        key = self._layout[rows].tobytes()
        found = self._known.pop(key, None) or self._design(self._table.iloc[rows])
        self._known[key] = found
        if len(self._known) > _KEPT_DESIGNS:
            del self._known[next(iter(self._known))]
        return found[0], rows[found[1]]

    def _design(self, table: pd.DataFrame) -> tuple[Design, np.ndarray]:
        formula = self._formula
        if PROTOCOL in formula.columns:  # A region can be in view under only some protocols.
            formula = with_protocols(table.dropna(subset=formula.columns), formula)
        return design_for(
            table, formula, np.ones(len(table), bool), self._random, self._clusters, self._family
        )


def _tables(fit: MixedFit, analysis: Analysis) -> dict[str, pd.DataFrame]:
    tables = {
        "anova": tidy.anova(fit),
        "coefficients": tidy.coefficients(fit),
        "marginal_means": means.marginal_means(fit, analysis.comparisons),
        "contrasts": means.contrasts(fit, analysis.comparisons, adjust=analysis.adjust),
    }
    if analysis.rank_tests:
        tables["rank_tests"] = rank_tests(fit, analysis.comparisons)
    if factors := _plotted_factors(fit.design):
        tables["cells"] = means.marginal_means(fit, [means.Comparison(factors[-1:], factors[:-1])])
    return tables


def _plotted_factors(design: Design) -> tuple[str, ...]:
    """As many of the factors as a figure can cross."""
    sizes = {v.name: len(f.levels) for v, f in design.fixed.values.items() if isinstance(f, Factor)}
    sizes.pop(PROTOCOL, None)  # It is a nuisance.
    while prod(sizes.values()) > MAX_PLOTTED_CELLS:
        sizes.popitem()
    return tuple(sizes)


def _joined(
    parts: dict[str, dict[str, pd.DataFrame]], summaries: Sequence[dict[str, Any]]
) -> dict[str, pd.DataFrame]:
    names = ["anova", "coefficients", "marginal_means", "contrasts"]
    if "rank_tests" in parts:
        names.append("rank_tests")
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
