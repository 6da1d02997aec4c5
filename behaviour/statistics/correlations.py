"""Correlations between variables that have one value for each animal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations, product
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp, ndtri

from behaviour.errors import InputError
from behaviour.statistics.fixed_effects import build_fixed_effects
from behaviour.statistics.formula import INTERCEPT, Formula
from behaviour.statistics.layout import cluster_columns, random_clusters
from behaviour.statistics.multiplicity import fdr, t_p_value
from behaviour.statistics.scales import Array, to_scale
from behaviour.statistics.variables import Codes, combine, numbers, read_variable, require_columns

CorrelationMethod = Literal["auto", "pearson", "spearman"]
NORMALITY_LEVEL = 0.05
MIN_DF = 3
MAX_EXACT_ANIMALS = 9
MAX_PAIRS = 200_000
COLUMNS = (
    *("x", "y", "method", "n", "estimate", "statistic", "parameter", "p.value", "adj.p.value"),
    *("conf.low", "conf.high", "bf10", "reason"),
)


@dataclass(frozen=True)
class _Column:
    """A variable less the controls, with its variance between animals and in each grouping."""

    values: Array  # scaled to a length of 1
    variances: Array


@dataclass(frozen=True)
class _Space:
    """What the controls leave of a set of animals. B projects onto it.

    Each grouping has K = B·ZZ′·B. The first is the animals themselves, for which K = B.
    """

    basis: Array
    groupings: list[Codes]
    traces: Array
    """tr(K·K′) for each pair of groupings."""


@dataclass(frozen=True)
class _Residuals:
    """A variable and its ranks, less the controls; None if nothing is left."""

    pearson: _Column | None
    spearman: _Column | None
    normal: bool
    tied: bool


def per_animal(table: pd.DataFrame, keys: tuple[str, ...] = ("animal",)) -> pd.DataFrame:
    """A row for each animal and a column for each `outcome`: the mean `value` on its `scale`."""
    values = numbers(table["value"]).copy()
    if "scale" in table:
        for (outcome, scale), rows in table.groupby(["outcome", "scale"]).indices.items():
            values[rows] = to_scale(values[rows], scale, outcome)
    means = table.assign(value=values).groupby([*keys, "outcome"], observed=True)["value"].mean()
    return means.unstack("outcome").reindex(columns=table["outcome"].unique())


def correlate(
    x: pd.DataFrame,
    y: pd.DataFrame | None = None,
    *,
    method: CorrelationMethod = "auto",
    control: Formula | None = None,
    animals: pd.DataFrame | None = None,
    clusters: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Correlate each column of `x` with each of `y`, or with each other, and adjust by FDR.

    All tables are indexed by animal. `control`, a formula over `animals`, makes the correlations
    partial. "auto" is Pearson's where both variables (less the controls) pass Shapiro-Wilk at
    0.05, and Spearman's otherwise. Each pair uses the animals that have both values. The df shrink
    as far as animals that share one of `clusters` are alike in both variables. Those are columns
    of `animals`: by default, its litters and cages. `bf10` is `bayes_factor` on those df.
    """
    if any(table is not None and table.index.has_duplicates for table in (x, y, animals)):
        raise InputError("A correlation needs one row for each animal: average its sessions.")
    n_pairs = x.shape[1] * (x.shape[1] - 1) // 2 if y is None else x.shape[1] * y.shape[1]
    if n_pairs > MAX_PAIRS:
        raise InputError(f"That is {n_pairs} correlations, and the limit is {MAX_PAIRS}.")
    left = {("x", name): numbers(x[name]) for name in x}
    right = {} if y is None else {("y", n): numbers(c) for n, c in y.reindex(x.index).items()}
    control = control or Formula(None, (INTERCEPT,))
    controls = pd.DataFrame(index=x.index) if animals is None else animals.reindex(x.index)
    require_columns(controls, control.columns)
    clusters = random_clusters(control, cluster_columns(controls) if clusters is None else clusters)
    require_columns(controls, clusters)
    correlator = _Correlator(left | right, control, controls, clusters, method)
    pairs = combinations(left, 2) if y is None else product(left, right)
    table = pd.DataFrame([correlator.pair(a, b) for a, b in pairs], columns=COLUMNS)
    table["adj.p.value"] = fdr(table["p.value"].to_numpy(float))
    table["bf10"] = bayes_factor(
        table["estimate"].to_numpy(float), table["parameter"].to_numpy(float) + 2
    )
    return table


def bayes_factor(r: Array | float, n: Array | float) -> Array:
    """The default Bayes factor for a correlation (Wetzels and Wagenmakers, 2012).

    Parameters
    ----------
    r
        Pearson's correlations.
    n
        The number of independent pairs behind each, which is its df plus 2.

    Returns
    -------
    numpy.ndarray
        How many times as likely the data are with a correlation, under the Jeffreys-Zellner-Siow
        prior, as with none. Above 3 is substantial evidence for one, and below 1/3 against.

    Examples
    --------
    >>> float(bayes_factor(0.423, 32).round(1))
    2.5
    """
    r, n = np.broadcast_arrays(np.asarray(r, float), np.asarray(n, float))
    # The integrand is smooth in log g and dies away on both sides, which suits equal steps.
    step, logs = 0.25, []
    log_g = np.arange(-4, 45, step)
    for part in np.array_split(np.arange(r.size), r.size // 2000 + 1):
        left, size = 1 - r.ravel()[part, None] ** 2, n.ravel()[part, None]
        g = np.exp(log_g)
        likelihood = (size - 2) / 2 * np.log1p(g) - (size - 1) / 2 * np.log1p(left * g)
        prior = np.log(size / 2) / 2 - gammaln(0.5) - log_g / 2 - size / (2 * g)
        logs.append(logsumexp(likelihood + prior, axis=1))
    with np.errstate(over="ignore"):
        return np.where(
            np.abs(r) == 1, np.inf, step * np.exp(np.concatenate(logs).reshape(r.shape))
        )


class _Correlator:
    """Works out each variable's residuals once for each set of animals."""

    def __init__(
        self,
        variables: dict[tuple[str, str], Array],
        control: Formula,
        controls: pd.DataFrame,
        clusters: Sequence[str],
        method: CorrelationMethod,
    ) -> None:
        self._variables, self._method = variables, method
        self._control, self._controls = control, controls[control.columns]
        self._controlled = self._controls.notna().all(axis=1).to_numpy()
        self._groupings = [np.arange(len(controls)), *(_codes(controls[c]) for c in clusters)]
        self._space = cache(self._find_space)
        self._residuals = cache(self._find_residuals)

    def pair(self, a: tuple[str, str], b: tuple[str, str]) -> dict[str, Any]:
        used = self._controlled & np.isfinite(self._variables[a] + self._variables[b])
        n, key = int(used.sum()), used.tobytes()
        row = {"x": a[1], "y": b[1], "n": n}
        df = n - 1 - self._space(key).basis.shape[1] if n > MIN_DF else 0
        if df < MIN_DF:
            return row | {"reason": f"too few animals: it needs {MIN_DF} degrees of freedom"}
        first, second = self._residuals(a, key), self._residuals(b, key)
        method = self._method
        if method == "auto":
            method = "pearson" if first.normal and second.normal else "spearman"
        u, v = getattr(first, method), getattr(second, method)
        if u is None or v is None:
            return row | {"reason": f"{(a if u is None else b)[1]} does not vary"}
        r = float(np.clip(u.values @ v.values, -1, 1))
        left_df = _effective_df(u, v, self._space(key))
        if left_df <= 1:
            return row | {"reason": "too few litters or cages, whose animals are alike"}
        test = _test(r, left_df, ranked=method == "spearman")
        plain = df == n - 2 and not (first.tied or second.tied)
        if method == "spearman" and plain and n <= MAX_EXACT_ANIMALS:
            exact = _exact_spearman_p(r, n)
            test["p.value"] = exact if left_df == df else max(exact, test["p.value"])
        return row | {"method": method, **test}

    def _find_space(self, used: bytes) -> _Space:
        chosen = np.frombuffer(used, bool)
        rows = self._controls[chosen]
        groupings = [pd.factorize(codes[chosen])[0] for codes in self._groupings]
        values = {v: read_variable(v, rows) for v in self._control.predictors}
        terms = tuple(dict.fromkeys((INTERCEPT, *self._control.fixed)))
        basis = build_fixed_effects(terms, values, len(rows)).basis
        traces = np.array([[_trace(basis, a, b) for a in groupings] for b in groupings])
        # A grouping that the controls use up, or that repeats another, has no variance of its own.
        kept: list[int] = []
        for index in range(len(groupings)):
            tried = [*kept, index]
            if np.linalg.eigvalsh(traces[np.ix_(tried, tried)])[0] > 1e-6 or not kept:
                kept = tried
        return _Space(basis, [groupings[i] for i in kept], traces[np.ix_(kept, kept)])

    def _find_residuals(self, name: tuple[str, str], used: bytes) -> _Residuals:
        from scipy.stats import rankdata, shapiro

        values, space = self._variables[name][np.frombuffer(used, bool)], self._space(used)

        def rest(column: Array) -> _Column | None:
            left = column - space.basis @ (column @ space.basis)
            length = np.linalg.norm(left)
            if length <= 1e-12 * np.linalg.norm(column):
                return None
            return _Column(left / length, _variances(left / length, space))

        plain = rest(values)
        normal = plain is None or shapiro(plain.values).pvalue >= NORMALITY_LEVEL
        return _Residuals(plain, rest(rankdata(values)), normal, len(set(values)) < len(values))


def _codes(labels: pd.Series) -> Codes:
    """An animal of unknown litter is a litter of its own."""
    codes = pd.factorize(labels)[0]
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def _trace(basis: Array, first: Codes, second: Codes) -> float:
    """tr(K·K′) of two groupings, which is the sum of the squares of Z′BZ."""
    a, b = (np.array([np.bincount(codes, x) for x in basis.T]).T for codes in (first, second))
    shared = np.bincount(combine(len(first), [first, second]))
    return float(shared @ shared - 2 * np.vdot(a[first], b[second]) + np.vdot(a.T @ a, b.T @ b))


def _variances(values: Array, space: _Space) -> Array:
    """Each grouping's variance, by the method of moments, with none below zero."""
    from scipy.optimize import nnls

    between = [(np.bincount(codes, values) ** 2).sum() for codes in space.groupings]
    root = np.linalg.cholesky(space.traces)
    variances = nnls(root.T, np.linalg.solve(root, between))[0]
    return variances / (variances @ space.traces[0])


def _effective_df(u: _Column, v: _Column, space: _Space) -> float:
    """Dutilleul's (1993) df for a correlation between variables that are each clustered."""
    return round(float(1 / (u.variances @ space.traces @ v.variances)) - 1, 8)


def _test(r: float, df: float, *, ranked: bool) -> dict[str, float]:
    """The t test, and Fisher's 95% limits, widened for ranks as by Bonett and Wright (2000)."""
    with np.errstate(divide="ignore"):
        t, z = r * np.sqrt(df / np.float64(1 - r**2)), np.arctanh(r)
    widening = 1 + r**2 / 2 if ranked else 1
    margin = ndtri(0.975) * np.sqrt(widening / (df - 1))
    return {
        "estimate": r,
        "statistic": t,
        "parameter": df,
        "p.value": float(t_p_value(t, np.array(df, float))),
        "conf.low": np.tanh(z - margin),
        "conf.high": np.tanh(z + margin),
    }


def _exact_spearman_p(r: float, n: int) -> float:
    """The p-value from every ordering of the ranks, as the t test is liberal with few animals."""
    null = _absolute_spearman_null(n)
    return float(1 - np.searchsorted(null, abs(r) - 1e-9) / len(null))


@cache
def _absolute_spearman_null(n: int) -> Array:
    ranks = np.arange(n) - (n - 1) / 2
    return np.sort(np.abs(np.array(list(permutations(ranks.tolist()))) @ ranks)) / (ranks @ ranks)
