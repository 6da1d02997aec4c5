"""Models against each other, from the `fits` table. Every figure uses the maximum likelihood."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from behaviour.models.model import Model
from behaviour.models.parameters import CARRY_OVER, KAPPA, SIDE_BIAS

# A likelihood of choices is never set against one of choices and times.
SETS = ["task", "method", "unit", "explains"]
_EQUAL = 1e-6
_NODES = 2000  # of the integral behind the exceedance probabilities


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
        "p.value": special.chdtrc(df.sum(), statistic.sum()),
        "share_significant": (special.chdtrc(df, statistic) < 0.05).mean(),
    }


class Selection(NamedTuple):
    frequency: NDArray[np.float64]  # the expected share of animals that follow each model
    exceedance: NDArray[np.float64]  # the probability that a model is the commonest
    protected_exceedance: NDArray[np.float64]
    omnibus_risk: float  # the probability that all models are equally common


def select_models(log_evidence: NDArray[np.float64]) -> Selection:
    """Random-effects selection, in which animals may follow different models.

    It is that of Stephan et al. (2009), with the protection against chance of Rigoux et al. (2014).
    `log_evidence` is (animals, models). The prior on the frequencies is flat.
    """
    n_models = log_evidence.shape[1]
    counts = np.ones(n_models)
    for _ in range(10_000):
        expected_log = special.digamma(counts) - special.digamma(counts.sum())
        belongs = special.softmax(log_evidence + expected_log, axis=1)
        before, counts = counts, 1 + belongs.sum(axis=0)
        if np.abs(counts - before).max() < 1e-8:
            break
    # The free energy, in which the terms in E[log frequency] cancel at the fixed point.
    varied = (belongs * log_evidence).sum() + special.entr(belongs).sum()
    varied += special.gammaln(counts).sum() - special.gammaln(counts.sum())
    varied += special.gammaln(n_models)
    equal = (special.logsumexp(log_evidence, axis=1) - np.log(n_models)).sum()
    risk = float(special.expit(equal - varied))
    exceedance = exceedance_probabilities(counts)
    protected = (1 - risk) * exceedance + risk / n_models
    return Selection(counts / counts.sum(), exceedance, protected, risk)


def exceedance_probabilities(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """P(each share of a Dirichlet is the largest), integrated over its independent gammas."""
    quantiles = (np.arange(_NODES) + 0.5) / _NODES
    largest = np.empty(len(counts))
    for k, count in enumerate(counts):
        others = np.delete(counts, k)[:, None]
        below = special.gammainc(others, special.gammaincinv(count, quantiles))
        largest[k] = below.prod(axis=0).mean()
    return largest / largest.sum()


def extra_parameters(smaller: Model, larger: Model) -> int | None:
    """The degrees of freedom of a likelihood-ratio test, or None where that test does not apply.

    It applies if fixing or tying continuous parameters of `larger` gives `smaller`. It does not
    where a rate is fixed at 0, as in the baseline, since other parameters then lose their meaning.
    """
    if any(getattr(smaller, a) != getattr(larger, a) for a in ("rule", "weights", "response")):
        return None
    no_terms = {KAPPA.name: 0.0, SIDE_BIAS.name: 0.0}
    inner, outer = no_terms | smaller.sources, no_terms | larger.sources
    becomes: dict[str, str | float] = {}
    for name, source in outer.items():
        if isinstance(source, str):
            if becomes.setdefault(source, inner[name]) != inner[name]:
                return None
        elif source != inner[name]:
            return None
    for name, value in becomes.items():
        parameter = larger.parameter(name)
        stops_learning = parameter.scale == "logit" and value == 0 and name != CARRY_OVER.name
        if not isinstance(value, str) and (parameter.discrete or stops_learning):
            return None
    return len(larger.names) - len(smaller.names) or None
