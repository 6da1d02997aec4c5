"""Correlations between variables that have one value for each animal."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations, product
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from behaviour.errors import InputError
from behaviour.statistics.fixed_effects import build_fixed_effects
from behaviour.statistics.formula import INTERCEPT, Formula
from behaviour.statistics.layout import unit_columns
from behaviour.statistics.multiplicity import fdr, t_p_value
from behaviour.statistics.scales import Array, to_scale
from behaviour.statistics.variables import Codes, numbers, read_variable, require_columns

CorrelationMethod = Literal["auto", "pearson", "spearman"]
NORMALITY_LEVEL = 0.05
MIN_DF = 3
MAX_EXACT_ANIMALS = 9
MAX_PAIRS = 200_000
COLUMNS = (
    *("x", "y", "method", "n", "estimate", "statistic", "parameter", "p.value", "adj.p.value"),
    *("conf.low", "conf.high", "reason"),
)


@dataclass(frozen=True)
class _Column:
    """A variable less the controls, with its variance between animals and between litters."""

    values: Array  # scaled to a length of 1
    variances: Array


@dataclass(frozen=True)
class _Space:
    """What the controls leave of a set of animals. B projects onto it; K = B·ZZ′·B for litters."""

    basis: Array
    litters: Codes
    traces: Array
    """[[tr B, tr K], [tr K, tr K²]]"""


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
) -> pd.DataFrame:
    """Correlate each column of `x` with each of `y`, or with each other, and adjust by FDR.

    All tables are indexed by animal. `control`, a formula over `animals`, makes the correlations
    partial. "auto" is Pearson's where both variables (less the controls) pass Shapiro-Wilk at
    0.05, and Spearman's otherwise. Each pair uses the animals that have both values. Where
    `animals` names litters, the df shrink as far as littermates are alike in both variables.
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
    correlator = _Correlator(left | right, control, controls, method)
    pairs = combinations(left, 2) if y is None else product(left, right)
    table = pd.DataFrame([correlator.pair(a, b) for a, b in pairs], columns=COLUMNS)
    return table.assign(**{"adj.p.value": fdr(table["p.value"].to_numpy(float))})


class _Correlator:
    """Works out each variable's residuals once for each set of animals."""

    def __init__(
        self,
        variables: dict[tuple[str, str], Array],
        control: Formula,
        controls: pd.DataFrame,
        method: CorrelationMethod,
    ) -> None:
        self._variables, self._method = variables, method
        self._control, self._controls = control, controls[control.columns]
        self._controlled = self._controls.notna().all(axis=1).to_numpy()
        self._litters = _litter_codes(controls)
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
            return row | {"reason": "too few litters, and littermates are alike"}
        test = _test(r, left_df, ranked=method == "spearman")
        plain = df == n - 2 and not (first.tied or second.tied)
        if method == "spearman" and plain and n <= MAX_EXACT_ANIMALS:
            exact = _exact_spearman_p(r, n)
            test["p.value"] = exact if left_df == df else max(exact, test["p.value"])
        return row | {"method": method, **test}

    def _find_space(self, used: bytes) -> _Space:
        chosen = np.frombuffer(used, bool)
        rows, litters = self._controls[chosen], pd.factorize(self._litters[chosen])[0]
        values = {v: read_variable(v, rows) for v in self._control.predictors}
        terms = tuple(dict.fromkeys((INTERCEPT, *self._control.fixed)))
        basis = build_fixed_effects(terms, values, len(rows)).basis
        sums = np.array([np.bincount(litters, column) for column in basis.T])
        sizes, overlap = np.bincount(litters), (sums**2).sum(axis=0)
        first = len(rows) - overlap.sum()
        second = sizes @ sizes - 2 * sizes @ overlap + ((sums @ sums.T) ** 2).sum()
        traces = np.array([[len(rows) - basis.shape[1], first], [first, second]])
        return _Space(basis, litters, traces)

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


def _litter_codes(animals: pd.DataFrame) -> Codes:
    """An animal of unknown litter is a litter of its own."""
    own = -1 - np.arange(len(animals))
    if (column := unit_columns(animals).get("litter")) is None:
        return own
    codes = pd.factorize(animals[column])[0]
    return np.where(codes < 0, own, codes)


def _variances(values: Array, space: _Space) -> Array:
    """The animals' and the litters' variance, by the method of moments, neither below zero."""
    (free, first), (_, second) = space.traces
    spread = free * second - first**2
    between = (np.bincount(space.litters, values) ** 2).sum()
    is_estimable = spread > 1e-8 * free**2
    litter = np.clip((free * between - first) / spread, 0, 1 / first) if is_estimable else 0.0
    return np.array([(1 - litter * first) / free, litter])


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
