"""Models against each other, from the `fits` table. Every figure uses the maximum likelihood."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from behaviour.fitting.selection import select_models
from behaviour.models.model import Model
from behaviour.models.nesting import extra_parameters

# A likelihood of choices is never set against one of choices and times.
SETS = ["task", "method", "unit", "explains"]
_EQUAL = 1e-6


def comparable_sets(fits: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The fits of each of the SETS, for the units that every model has."""
    for key, of_set in fits.groupby(SETS, sort=False):
        n_models = of_set.groupby("unit_id")["model"].transform("size")
        complete = of_set[n_models == of_set["model"].nunique()]
        if len(complete):
            yield dict(zip(SETS, key, strict=True)), complete


def by_model(fits: pd.DataFrame, column: str) -> pd.DataFrame:
    """One set's `column` as (units, models), the models in their order of appearance."""
    return fits.pivot(index="unit_id", columns="model", values=column)[fits["model"].unique()]


def share_lowest(scores: pd.DataFrame) -> pd.Series:
    """The share of rows in which each column is lowest. Ties split their row."""
    lowest = scores.le(scores.min(axis="columns") + _EQUAL, axis="index")
    return lowest.div(lowest.sum(axis="columns"), axis="index").mean()


def compare_models(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each model in each set, the lowest summed BIC first."""
    tables = [_compare(of_set).assign(**key) for key, of_set in comparable_sets(fits)]
    if not tables:
        return pd.DataFrame()
    table = pd.concat(tables, ignore_index=True)
    return table[[*SETS, *table.columns.drop(SETS)]]


def _compare(fits: pd.DataFrame) -> pd.DataFrame:
    models = fits.groupby("model", sort=False)
    table = models.agg(
        n_fits=("bic", "size"),
        n_parameters=("n_parameters", "max"),
        max_log_likelihood=("max_log_likelihood", "sum"),
        pseudo_r2=("pseudo_r2", "mean"),
        aic=("aic", "sum"),
        bic=("bic", "sum"),
    )
    table["delta_bic"] = table["bic"] - table["bic"].min()
    table["rank"] = table["bic"].rank(method="min").astype(int)
    table["share_best"] = share_lowest(by_model(fits, "bic"))
    # The animal is the random effect, so its sessions' evidence is summed.
    evidence = fits.pivot_table(index="animal", columns="model", values="bic", aggfunc="sum") / -2
    selection = select_models(evidence[table.index].to_numpy())
    table["frequency"] = selection.frequency
    table["protected_exceedance"] = selection.protected_exceedance
    predicted = fits.dropna(subset="held_out_log_likelihood").groupby("model")
    table["held_out_per_trial"] = (
        predicted["held_out_log_likelihood"].sum() / predicted["n_trials"].sum()
    )
    if "ibic" in fits:
        table["ibic"] = models["ibic"].first()
    return table.sort_values("bic", kind="stable").reset_index()


def compare_pairs(fits: pd.DataFrame, models: Mapping[str, Model]) -> pd.DataFrame:
    """A row for each pair of models, with a likelihood-ratio test if `model_a` is nested in `b`."""
    rows = []
    for key, of_set in comparable_sets(fits):
        bic, maximum, k = (
            dict(zip(wide.columns, wide.to_numpy(dtype=float).T, strict=True))
            for wide in (by_model(of_set, c) for c in ("bic", "max_log_likelihood", "n_parameters"))
        )
        for a, b in itertools.combinations(sorted(bic, key=lambda m: len(models[m].names)), 2):
            lead = bic[a] - bic[b]
            row = key | {"model_a": a, "model_b": b, "n_fits": len(lead), "delta_bic": -lead.sum()}
            row["share_favouring_b"] = np.where(np.abs(lead) <= _EQUAL, 0.5, lead > 0).mean()
            if extra_parameters(models[a], models[b]):
                row |= _likelihood_ratio(maximum[b] - maximum[a], k[b] - k[a])
            rows.append(row)
    tests = ["statistic", "df", "p.value", "share_significant"]
    columns = [*SETS, "model_a", "model_b", "n_fits", "delta_bic", "share_favouring_b", *tests]
    return pd.DataFrame(rows, columns=columns).astype({"df": "Int64"})


def _likelihood_ratio(gain: np.ndarray, df: np.ndarray) -> dict[str, float]:
    """Units are independent, so their statistics and degrees of freedom add."""
    # A unit of one session gives +carry nothing to estimate.
    statistic, df = 2 * np.maximum(gain[df > 0], 0), df[df > 0]
    if not len(df):
        return {}
    return {
        "statistic": statistic.sum(),
        "df": df.sum(),
        "p.value": chdtrc(df.sum(), statistic.sum()),
        "share_significant": (chdtrc(df, statistic) < 0.05).mean(),
    }
