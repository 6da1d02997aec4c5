"""Hierarchical fits of several models, set against each other."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from behaviour.fitting.hierarchical.analysis import HierarchicalModel
from behaviour.fitting.hierarchical.bridge import bridge_sample
from behaviour.fitting.hierarchical.leave_out import MAX_PARETO_K, leave_one_out
from behaviour.fitting.hierarchical.posterior import Posterior
from behaviour.fitting.hierarchical.request import LeftOut
from behaviour.fitting.hierarchical.summaries import with_convergence


def assess(
    analysis: HierarchicalModel, posterior: Posterior, left_out: LeftOut = "animal", seed: int = 0
) -> dict[str, pd.DataFrame]:
    """One model's `posterior_loo`, and its own part of a row of `posterior_comparison`."""
    folds = leave_one_out(posterior, analysis.fold_columns(left_out), seed)
    evidence, converged = bridge_sample(posterior, seed), not posterior.diagnostics.failures
    doubtful = ~(folds["pareto_k"] <= MAX_PARETO_K)
    row = {
        "explains": analysis.model.explains,
        "log_marginal_likelihood": evidence.log_marginal_likelihood,
        "bridge_error": evidence.error,
        "bridge_reliable": converged and evidence.reliable,
        "left_out": left_out,
        "elpd": folds["elpd"].sum(skipna=False),
        "elpd_se": _error_of_sum(folds["elpd"], folds["animal"]),
        "p_loo": folds["p_loo"].sum(skipna=False),
        "max_pareto_k": folds["pareto_k"].max(skipna=False),
        "n_doubtful": int(doubtful.sum()),
        "loo_reliable": converged and not doubtful.any(),
    }
    tables = {"posterior_comparison": pd.DataFrame([row]), "posterior_loo": folds}
    return {name: with_convergence(table, analysis, posterior) for name, table in tables.items()}


def compare(assessed: pd.DataFrame, folds: pd.DataFrame) -> pd.DataFrame:
    """Complete the stacked tables of `assess`, for models of the same units.

    A density of times is no rival to a probability of choices, so each kind is ranked apart.
    `probability` takes the models of a kind to be equally likely beforehand. A difference
    from the best model is reliable only if that model's own figure is.
    """
    elpd = {model: rows["elpd"].to_numpy() for model, rows in folds.groupby("model")}
    animals = folds.loc[folds["model"] == folds["model"].iloc[0], "animal"]
    ranked = []
    for _, rivals in assessed.groupby("explains"):
        evidence = rivals["log_marginal_likelihood"]
        likeliest, leader = (
            rivals.sort_values(by, ascending=False).iloc[0] for by in (evidence.name, "elpd")
        )
        best = leader["model"]
        behind = [pd.Series(elpd[model] - elpd[best], animals.index) for model in rivals["model"]]
        rivals = rivals.assign(
            log_bayes_factor=evidence - evidence.max(),
            log_bayes_factor_error=np.hypot(rivals["bridge_error"], likeliest["bridge_error"])
            * (rivals["model"] != likeliest["model"]),
            bridge_reliable=rivals["bridge_reliable"] & likeliest["bridge_reliable"],
            loo_reliable=rivals["loo_reliable"] & leader["loo_reliable"],
            probability=softmax(evidence.to_numpy()),
            elpd_diff=[each.sum(skipna=False) for each in behind],
            elpd_diff_se=[_error_of_sum(each, animals) for each in behind],
        )
        ranked.append(rivals.sort_values("log_marginal_likelihood", ascending=False))
    return pd.concat(ranked, ignore_index=True)


def _error_of_sum(values: pd.Series, animals: pd.Series) -> float:
    """Over animals, since one animal's sessions are not independent."""
    totals = values.groupby(animals).sum()
    return float(totals.std() * np.sqrt(len(totals)))
