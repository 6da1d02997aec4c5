"""R scripts that repeat an analysis from its exported rows.

Users' names and labels enter only as quoted strings, so none becomes code.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from string import Template

import pandas as pd

from behaviour.statistics import r_code
from behaviour.statistics.analysis import Analysis
from behaviour.statistics.correlations import MAX_EXACT_ANIMALS, MIN_DF, NORMALITY_LEVEL
from behaviour.statistics.formula import Formula, RandomTerm, Term, Variable, quote
from behaviour.statistics.layout import random_clusters, spread_columns, trait_terms
from behaviour.statistics.means import Comparison, simple_comparisons
from behaviour.statistics.ranks import DECIMALS
from behaviour.statistics.sandwich import MIN_CLUSTERS, MIN_DF_OF_PAIRS, NEGLIGIBLE
from behaviour.statistics.variables import count, group_codes, is_factor, read_factor, with_levels

DATA_FILE = "data.csv"


class _Code(Template):
    """R has its own use for the dollar sign."""

    delimiter = "@"


def model_script(rows: pd.DataFrame, analysis: Analysis, formulas: Mapping[str, Formula]) -> str:
    """The script for `rows`, which hold `outcome`, `value`, `scale` and the models' columns."""
    calls = {outcome: _call(formula, rows, analysis) for outcome, formula in formulas.items()}
    usual = Counter(calls.values()).most_common(1)[0][0]
    fits = [f"{_string(outcome)} = {call}" for outcome, call in calls.items() if call != usual]
    factors = {v for v in analysis.formula.variables if is_factor(v, rows)}
    terms = [tuple(v.name for v in term if v in factors) for term in analysis.formula.fixed]
    comparisons = [
        Comparison(tuple(map(r_name, asked.of)), tuple(map(r_name, asked.by)))
        for asked in analysis.comparisons or simple_comparisons(terms)
    ]
    is_linear = analysis.family == "gaussian"
    package = "nlme" if analysis.df == "containment" else "lmerTest" if is_linear else "lme4"
    return _Code(r_code.MODELS).substitute(
        libraries=f"library({package}); library(emmeans)",
        read=_read(rows, formulas.values(), ["value"]),
        control=r_code.LINEAR_CONTROL if is_linear else r_code.GENERALISED_CONTROL,
        fits=",\n  ".join([*fits, usual]),
        comparisons=",\n  ".join(f"~ {comparison}" for comparison in comparisons),
        adjust=analysis.adjust,
        functions=_functions(rows, analysis),
    )


def _functions(rows: pd.DataFrame, analysis: Analysis) -> str:
    """The R functions that test a fit by the analysis's method."""
    formula, is_robust = analysis.formula, analysis.df == "robust"
    if analysis.family != "gaussian":
        by_model = [r_code.BETWEEN_WITHIN if is_robust else r_code.ASYMPTOTIC, r_code.COUNTED]
    elif analysis.df == "containment":
        by_model = [r_code.CONTAINMENT, r_code.COUNTED]
    else:
        by_model = [r_code.LINEAR]
    traits = trait_terms(formula, rows) if analysis.family == "gaussian" else []
    in_r = zip(formula.predictors, _for_r(formula).predictors, strict=True)
    code = [r_code.TABLES, *by_model, r_code.ROBUST if is_robust else r_code.MODEL_BASED]
    if analysis.rank_tests:
        code.append(r_code.RANKS)
    return _Code("\n".join(code)).substitute(
        decimals=DECIMALS,
        ddf="Kenward-Roger" if is_robust else analysis.df.title(),
        spread_by=_strings(map(r_name, spread_columns(formula, rows))),
        modelled_terms=_strings(str(theirs) for ours, theirs in in_r if ours.name in traits),
        min_clusters=MIN_CLUSTERS,
        min_df_of_pairs=MIN_DF_OF_PAIRS,
        negligible=NEGLIGIBLE,
    )


def correlation_script(
    rows: pd.DataFrame,
    x: list[str],
    y: list[str],
    method: str,
    control: Formula,
    clusters: Sequence[str],
) -> str:
    """The script for `rows`: a row per animal, with the columns `x`, `y` and the controls."""
    return _Code(r_code.CORRELATIONS).substitute(
        clusters=_strings(random_clusters(control, clusters)),
        read=_read(rows, [control], [*x, *y]),
        control=_for_r(control),
        x=_strings(x),
        y=_strings(y),
        method=method,
        min_df=MIN_DF,
        level=NORMALITY_LEVEL,
        exact=MAX_EXACT_ANIMALS,
    )


def exported_rows(rows: pd.DataFrame, formula: Formula) -> pd.DataFrame:
    """`rows` with each factor's levels spelt as the script has them."""
    factors = [v.column for v in formula.variables if is_factor(v, rows)]
    return rows.assign(**{column: with_levels(rows[column]) for column in factors})


def _read(rows: pd.DataFrame, formulas: Iterable[Formula], outcomes: list[str]) -> str:
    formulas = list(dict.fromkeys(formulas))
    variables = {v.column: v for formula in formulas for v in formula.variables}
    lines = [f"for (name in c({_strings(outcomes)})) rows[[name]] <- as.numeric(rows[[name]])"]
    for column in dict.fromkeys(c for formula in formulas for c in formula.columns):
        cells = f"rows[[{_string(column)}]]"
        if column in formulas[0].exposures:
            typed = f"as.numeric({cells})"
        elif column not in variables:
            typed = f"in_order({cells})"
        elif is_factor(variables[column], rows):
            typed = f"in_order({cells}, c({_strings(read_factor(rows[column].dropna()).levels)}))"
        else:
            typed = f"as.numeric({cells})"
        lines.append(f"rows${r_name(column)} <- {typed}")
    return _Code(r_code.READ).substitute(file=DATA_FILE, types="\n".join(lines))


def _call(formula: Formula, rows: pd.DataFrame, analysis: Analysis) -> str:
    outermost_first = sorted(formula.random, key=lambda term: count(group_codes(rows, term.group)))
    formula = replace(
        _for_r(replace(formula, random=tuple(outermost_first))), response=Variable("value")
    )
    if analysis.family != "gaussian" and formula.random:
        return f"glmer({formula}, d, {analysis.family}, control)"
    if analysis.family != "gaussian":
        return f"glm({formula}, {analysis.family}, d, epsilon = 1e-12)"
    if not formula.random:
        return f"lm({formula}, d)"
    by_lme4 = f"lmer({formula}, d, control = control)"
    if analysis.df != "containment":
        return by_lme4
    # nlme nests each grouping in the one before, so the last of its columns is enough.
    blocks: dict[str, list[str]] = {}
    for term in formula.random:
        blocks.setdefault(term.group[-1], []).append(f"~ {Formula(None, term.effects)}")
    random = ", ".join(
        f"{group} = {parts[0] if len(parts) == 1 else 'pdBlocked(list(' + ', '.join(parts) + '))'}"
        for group, parts in blocks.items()
    )
    fixed = replace(formula, random=())
    return f"if (is_filled({fixed}, d)) lme({fixed}, d, list({random}))\n    else lme4::{by_lme4}"


def _for_r(formula: Formula) -> Formula:
    """With R's names, and without factor(), since the script makes those columns factors itself."""

    def plain(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(
            tuple(Variable(r_name(v.column), v.function.removeprefix("factor")) for v in term)
            for term in terms
        )

    random = (RandomTerm(tuple(map(r_name, t.group)), plain(t.effects)) for t in formula.random)
    failures = r_name(formula.failures) if formula.failures else None
    offset = plain(((formula.offset,),))[0][0] if formula.offset else None
    return Formula(None, plain(formula.fixed), tuple(random), failures, offset)


def r_name(column: str) -> str:
    """nlme and emmeans fail on backticked names, so an unusual one is spelt out."""
    if quote(column) == column:
        return column
    return "x." + re.sub(r"[^A-Za-z0-9.]", lambda c: f"_{ord(c[0]):x}", column.replace(" ", "."))


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _strings(texts: Iterable[str]) -> str:
    return ", ".join(map(_string, texts))
