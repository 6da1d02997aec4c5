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
from behaviour.statistics.multiplicity import fdr, t_p_value
from behaviour.statistics.scales import Array, to_scale
from behaviour.statistics.variables import numbers, read_variable, require_columns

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
class _Residuals:
    """A variable and its ranks, less the controls and at unit length; None if nothing is left."""

    pearson: Array | None
    spearman: Array | None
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
    """Each column of `x` with each of `y`, or with each other, with the FDR over all the pairs.

    All tables are indexed by animal. `control`, a formula over `animals`, makes the correlations
    partial. "auto" is Pearson's where both variables (less the controls) pass Shapiro-Wilk at
    0.05, and Spearman's otherwise. Each pair uses the animals that have both values.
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
    correlator = _Correlator(left | right, control, controls[control.columns], method)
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
        self._control, self._controls = control, controls
        self._controlled = controls.notna().all(axis=1).to_numpy()
        self._basis = cache(self._find_basis)
        self._residuals = cache(self._find_residuals)

    def pair(self, a: tuple[str, str], b: tuple[str, str]) -> dict[str, Any]:
        used = self._controlled & np.isfinite(self._variables[a] + self._variables[b])
        n, key = int(used.sum()), used.tobytes()
        row = {"x": a[1], "y": b[1], "n": n}
        df = n - 1 - self._basis(key).shape[1] if n > MIN_DF else 0
        if df < MIN_DF:
            return row | {"reason": f"too few animals: it needs {MIN_DF} degrees of freedom"}
        first, second = self._residuals(a, key), self._residuals(b, key)
        method = self._method
        if method == "auto":
            method = "pearson" if first.normal and second.normal else "spearman"
        u, v = getattr(first, method), getattr(second, method)
        if u is None or v is None:
            return row | {"reason": f"{(a if u is None else b)[1]} does not vary"}
        r = float(np.clip(u @ v, -1, 1))
        row |= {"method": method, **_test(r, df, ranked=method == "spearman")}
        plain = df == n - 2 and not (first.tied or second.tied)
        if method == "spearman" and plain and n <= MAX_EXACT_ANIMALS:
            row["p.value"] = _exact_spearman_p(r, n)
        return row

    def _find_basis(self, used: bytes) -> Array:
        rows = self._controls[np.frombuffer(used, bool)]
        values = {v: read_variable(v, rows) for v in self._control.predictors}
        terms = tuple(dict.fromkeys((INTERCEPT, *self._control.fixed)))
        return build_fixed_effects(terms, values, len(rows)).basis

    def _find_residuals(self, name: tuple[str, str], used: bytes) -> _Residuals:
        from scipy.stats import rankdata, shapiro

        values, basis = self._variables[name][np.frombuffer(used, bool)], self._basis(used)

        def rest(column: Array) -> Array | None:
            left = column - basis @ (column @ basis)
            length = np.linalg.norm(left)
            return left / length if length > 1e-12 * np.linalg.norm(column) else None

        plain = rest(values)
        normal = plain is None or shapiro(plain).pvalue >= NORMALITY_LEVEL
        return _Residuals(plain, rest(rankdata(values)), normal, len(set(values)) < len(values))


def _test(r: float, df: int, *, ranked: bool) -> dict[str, float]:
    """The t test, and Fisher's 95% limits, widened for ranks as by Bonett and Wright (2000)."""
    with np.errstate(divide="ignore"):
        t, z = r * np.sqrt(df / np.float64(1 - r**2)), np.arctanh(r)
    margin = ndtri(0.975) * np.sqrt((1 + ranked * r**2 / 2) / (df - 1))
    return {
        "estimate": r,
        "statistic": t,
        "parameter": df,
        "p.value": float(t_p_value(t, np.array(df, float))),
        "conf.low": np.tanh(z - margin),
        "conf.high": np.tanh(z + margin),
    }


def _exact_spearman_p(r: float, n: int) -> float:
    """With so few animals the t test is too generous, so count the orderings."""
    null = _absolute_spearman_null(n)
    return float(1 - np.searchsorted(null, abs(r) - 1e-9) / len(null))


@cache
def _absolute_spearman_null(n: int) -> Array:
    ranks = np.arange(n) - (n - 1) / 2
    return np.sort(np.abs(np.array(list(permutations(ranks.tolist()))) @ ranks)) / (ranks @ ranks)
