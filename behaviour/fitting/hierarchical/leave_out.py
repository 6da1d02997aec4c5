"""Leave-one-out over animals, time points or sessions, from one fit (Vehtari et al. 2017).

Given its own effects, a fold's likelihood says how well they were fitted, not how well the fold
is predicted, and its importance weights have no finite variance. So for each posterior draw those
effects are integrated out (Merkle et al. 2019), by importance sampling from the Gaussian that the
sites imply. The draw's own effects count as one of the samples, which makes the *reciprocal* of
the estimate, the leave-one-out weight, exactly unbiased however few the samples are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from behaviour.fitting.hierarchical.libraries import leave_out_weights
from behaviour.fitting.hierarchical.posterior import Draws, Posterior
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Codes, count, group_codes

MAX_PARETO_K = 0.7
OUTER_DRAWS, INNER_DRAWS = 2000, 16
_CHUNK = 50


class _Fold(NamedTuple):
    """The fold's own effects are those of the groups that have no unit outside it."""

    units: Codes
    groups: Codes
    levels: Codes  # of each of those groups
    incidence: Array  # (units × parameters, groups × parameters)
    precision: Array  # the sites' about the groups' shifts


def leave_one_out(posterior: Posterior, by: Sequence[str], seed: int = 0) -> pd.DataFrame:
    """A row per fold, the units that agree in the columns `by`: `elpd`, `p_loo` and `pareto_k`."""
    rows = posterior.target.hierarchy.design.rows
    fold_of = group_codes(rows, by)
    log_likelihoods = integrated_log_likelihoods(posterior, fold_of, seed)
    weights, k = leave_out_weights(log_likelihoods)
    elpd = logsumexp(weights + log_likelihoods, axis=1)
    fitted = logsumexp(log_likelihoods, axis=1) - np.log(log_likelihoods.shape[1])
    names = rows[list(by)].iloc[np.unique(fold_of, return_index=True)[1]]
    return names.assign(elpd=elpd, p_loo=fitted - elpd, pareto_k=k).reset_index(drop=True)


def integrated_log_likelihoods(posterior: Posterior, fold_of: Codes, seed: int = 0) -> Array:
    """(folds, draws): each fold's likelihood given all but its own effects."""
    random, draws = np.random.default_rng(seed), posterior.thinned(OUTER_DRAWS)
    folds = [_fold(posterior, fold_of == index) for index in range(count(fold_of))]
    chunks = (
        Draws(*(each[first : first + _CHUNK] for each in draws))
        for first in range(0, len(draws.x), _CHUNK)
    )
    return np.hstack([_integrate(posterior, folds, chunk, random) for chunk in chunks])


def _fold(posterior: Posterior, inside: np.ndarray) -> _Fold:
    frame, sites = posterior.density.frame, posterior.guess.precision[inside]
    groups = np.setdiff1d(frame.groups[:, inside], frame.groups[:, ~inside])
    levels = np.searchsorted(frame.first_group, groups, side="right") - 1
    members = ((frame.groups[levels] == groups[:, None]) * frame.weights[levels])[:, inside].T
    incidence = np.kron(members, np.eye(sites.shape[1]))
    precision = np.einsum("ua,ujk,ub->ajbk", members, sites, members, optimize=True)
    size = incidence.shape[1]
    return _Fold(np.flatnonzero(inside), groups, levels, incidence, precision.reshape(size, size))


def _integrate(
    posterior: Posterior, folds: Sequence[_Fold], draws: Draws, random: np.random.Generator
) -> Array:
    """All folds are proposed at once, so that a sample takes one pass over the trials."""
    x = np.empty((len(draws.x), INNER_DRAWS, *draws.x.shape[1:]))
    corrections = []
    for fold in folds:
        x[:, :, fold.units], correction = _propose(posterior, fold, draws, random)
        corrections.append(correction)
    each = np.array([[posterior.density.likelihood(at)[0] for at in samples] for samples in x])
    each[np.isnan(each)] = -np.inf
    weights = np.array([each[..., fold.units].sum(axis=2) for fold in folds]) + corrections
    return np.asarray(logsumexp(weights, axis=2) - np.log(INNER_DRAWS))


def _propose(
    posterior: Posterior, fold: _Fold, draws: Draws, random: np.random.Generator
) -> tuple[Array, Array]:
    """The fold's x, (draws, samples, units, parameters), and log(prior / proposal) at each."""
    n, shape = len(draws.x), draws.x[:, fold.units].shape[1:]
    spreads = draws.spreads[:, fold.levels].reshape(n, -1)
    own = draws.effects[:, fold.groups].reshape(n, -1)
    outer = draws.x[:, fold.units].reshape(n, -1) - (spreads * own) @ fold.incidence.T
    pull = posterior.guess.pull[fold.units] - np.einsum(
        "ujk,nuk->nuj", posterior.guess.precision[fold.units], outer.reshape(n, *shape)
    )
    precision = np.eye(own.shape[1]) + spreads[:, :, None] * fold.precision * spreads[:, None, :]
    lower = np.linalg.cholesky(precision)
    inverse = np.linalg.inv(lower)
    centre = (spreads * (pull.reshape(n, -1) @ fold.incidence))[:, None] @ inverse.mT
    noise = random.standard_normal((n, INNER_DRAWS, own.shape[1]))
    noise[:, :1] = own[:, None] @ lower - centre
    effects = (centre + noise) @ inverse
    x = outer[:, None] + (spreads[:, None] * effects) @ fold.incidence.T
    volume = np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    return x.reshape(n, INNER_DRAWS, *shape), (noise**2 - effects**2).sum(axis=2) / 2 - volume
