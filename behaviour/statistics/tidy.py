"""A fit as tables with broom's column names. What cannot be estimated is NaN, with a reason."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from behaviour.statistics.design import NOT_ESTIMABLE
from behaviour.statistics.fit import MixedFit
from behaviour.statistics.formula import Variable
from behaviour.statistics.inference import containment_df
from behaviour.statistics.layout import unit_columns
from behaviour.statistics.multiplicity import t_critical, t_p_value
from behaviour.statistics.scales import Array

NO_DF = "not testable: too few groups are left to give it degrees of freedom"
SUMMARY_COLUMNS = (
    *(
        "formula",
        "family",
        "scale",
        "df.method",
        "nobs",
        "n.dropped",
        "n.animals",
        "sigma",
        "logLik",
    ),
    *("AIC", "BIC", "REMLcrit", "df.residual", "singular", "shapiro.statistic"),
    *("shapiro.p.value", "notes"),
)
_MAX_SHAPIRO_ROWS = 5000  # Royston's p-value holds up to here.


def anova(fit: MixedFit) -> pd.DataFrame:
    """Type III F tests. The effect size is partial η² = F·df₁ / (F·df₁ + df₂)."""
    terms = list(fit.design.hypotheses)
    tests = [f_test(fit, term) for term in terms]
    num_df, den_df, statistic, p = np.array([test[:4] for test in tests]).reshape(-1, 4).T
    explained = statistic * num_df / (statistic * num_df + den_df)
    return pd.DataFrame(
        {
            "term": terms,
            "num.df": pd.array(num_df, "Int64"),
            "den.df": den_df,
            "statistic": statistic,
            "p.value": p,
            "partial.eta.squared": explained if fit.family == "gaussian" else np.nan,
            "reason": np.array([test[4] for test in tests], object),
        }
    )


def f_test(fit: MixedFit, term: str) -> tuple[float, float, float, float, str | None]:
    """One term's numerator df, denominator df, F, p and the reason if there are none."""
    rows = fit.design.hypotheses[term]
    reason = next(filter(None, fit.design.reasons(rows)), None) if len(rows) else NOT_ESTIMABLE
    if not reason:
        statistic, df = fit.inference.f_test(rows)
        if df > 0 and statistic >= 0:
            q = len(rows)
            p = fdtrc(q, df, statistic) if df < np.inf else chdtrc(q, q * statistic)
            return q, df, statistic, float(p), None
    return np.nan, np.nan, np.nan, np.nan, reason or NO_DF


def estimates(
    fit: MixedFit, rows: Array, reasons: np.ndarray
) -> tuple[Array, Array, Array, np.ndarray]:
    """Estimate, standard error, df and reason of linear functions; blank if there is a reason."""
    blank = pd.notna(reasons)
    estimate, error, df = (np.where(blank, np.nan, part) for part in fit.inference.estimate(rows))
    return estimate, error, df, np.where(~blank & np.isnan(df), NO_DF, reasons)


def coefficients(fit: MixedFit) -> pd.DataFrame:
    """The fixed effects under sum contrasts, then the random effects' SDs and correlations.

    `sex[female]` is the females' departure from the mean of the levels.
    """
    design = fit.design
    rows = np.eye(len(design.fixed.names))
    estimate, error, df, reasons = estimates(fit, rows, design.reasons(rows, coefficients=True))
    if fit.inference.method == "containment":
        df = np.where(np.isnan(estimate), np.nan, containment_df(design)[0])
    margin = t_critical(df) * error
    random = _random_parameters(fit)
    groups, terms, values = ([row[i] for row in random] for i in range(3))

    def fixed_only(column: np.ndarray) -> np.ndarray:
        return np.append(column, np.full(len(terms), np.nan))

    return pd.DataFrame(
        {
            "effect": ["fixed"] * len(rows) + ["ran_pars"] * len(terms),
            "group": [None] * len(rows) + list(groups),
            "term": [*design.fixed.names, *terms],
            "estimate": np.append(estimate, values),
            "std.error": fixed_only(error),
            "statistic": fixed_only(estimate / error),
            "df": fixed_only(df),
            "p.value": fixed_only(t_p_value(estimate / error, df)),
            "conf.low": fixed_only(estimate - margin),
            "conf.high": fixed_only(estimate + margin),
            "reason": np.array([*reasons, *[None] * len(terms)], object),
        }
    )


def summary(fit: MixedFit) -> dict[str, Any]:
    """One row about the model: what was fitted to how much, and its diagnostics."""
    from scipy.stats import shapiro

    design = fit.design
    rank = int(design.fixed.kept.sum())
    n_parameters = rank + sum(c.size * (c.size + 1) // 2 for c in design.components)
    if is_linear := fit.family == "gaussian":
        n_parameters += 1
    testable = is_linear and 3 <= len(design.rows) <= _MAX_SHAPIRO_ROWS
    w, p = shapiro(fit.residuals / fit.residuals.std()) if testable else (np.nan, np.nan)
    animal = unit_columns(design.rows).get("animal")
    response = Variable(fit.outcome, fit.scale if is_linear and fit.scale != "identity" else "")
    is_ols = is_linear and not design.components and fit.inference.method != "robust"
    return {
        "formula": str(replace(design.formula, response=response)),
        "family": fit.family,
        "scale": fit.scale,
        "df.method": "ols" if is_ols else fit.inference.method,
        "nobs": len(design.rows),
        "n.dropped": fit.n_dropped,
        "n.animals": design.rows[animal].nunique() if animal else None,
        "sigma": np.sqrt(fit.residual_variance),
        "logLik": fit.log_likelihood,
        "AIC": 2 * n_parameters - 2 * fit.log_likelihood,
        "BIC": n_parameters * np.log(len(design.rows)) - 2 * fit.log_likelihood,
        "REMLcrit": -2 * fit.log_likelihood if is_linear else np.nan,
        "df.residual": len(design.rows) - (n_parameters if design.components else rank),
        "singular": fit.singular,
        "shapiro.statistic": float(w),
        "shapiro.p.value": float(p),
        "notes": " ".join([*design.notes, *fit.inference.notes]) or None,
    }


def _random_parameters(fit: MixedFit) -> list[tuple[str, str, float]]:
    rows = []
    for component, whitened in zip(fit.design.components, fit.covariances, strict=True):
        group, names = component.term.name, component.names
        whitened = np.where(np.abs(whitened) < 1e-12 * fit.unit_variance, 0, whitened)
        covariance = component.whitening @ whitened @ component.whitening.T
        sd = np.sqrt(np.maximum(covariance.diagonal(), 0))
        rows += [(group, f"sd__{name}", value) for name, value in zip(names, sd, strict=True)]
        for i, j in zip(*np.triu_indices(len(names), 1), strict=True):
            r = np.clip(covariance[i, j] / (sd[i] * sd[j]), -1, 1) if sd[i] * sd[j] else np.nan
            rows.append((group, f"cor__{names[i]}.{names[j]}", r))
    if fit.family == "gaussian":
        rows.append(("Residual", "sd__Observation", np.sqrt(fit.residual_variance)))
    return rows
