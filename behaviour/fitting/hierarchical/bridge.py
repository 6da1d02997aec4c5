"""The marginal likelihood by bridge sampling (Meng and Wong 1996; Gronau et al. 2017).

One normal proposal for hundreds of coordinates would barely overlap the posterior. In the
sampler's coordinates the groups are nearly independent, so the proposal here is a product: a
normal for the group level, and a small mixture of normals for each litter, animal and unit.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from behaviour.fitting.hierarchical.libraries import effective_size
from behaviour.fitting.hierarchical.posterior import Posterior
from behaviour.statistics.scales import Array

# The error is from a first-order expansion. With too little overlap it levels off near 1,
# however wrong the estimate is.
MAX_ERROR = 0.3
PROPOSALS_PER_DRAW = 8
_COMPONENTS = 3
_DRAWS_PER_NUMBER = 12  # that a mixture needs, or its own noise undoes what it gains
_BATCH = 4000


class Evidence(NamedTuple):
    log_marginal_likelihood: float
    error: float  # the Monte Carlo SD of that logarithm

    @property
    def reliable(self) -> bool:
        return self.error <= MAX_ERROR


class _Block(NamedTuple):
    span: slice
    mixture: Any


def bridge_sample(posterior: Posterior, seed: int = 0) -> Evidence:
    """The first half of each chain shapes the proposal, and the second half is bridged to it."""
    random, chains = np.random.default_rng(seed), posterior.chains
    half, size = chains.points.shape[1] // 2, chains.points.shape[2]
    proposal = _fit_proposal(posterior, chains.points[:, :half].reshape(-1, size), random)
    held = chains.log_density[:, half:]
    at_posterior = held - _log_density(proposal, chains.points[:, half:].reshape(-1, size)).reshape(
        held.shape
    )
    at_proposal = []
    for _ in range(-(-PROPOSALS_PER_DRAW * held.size // _BATCH)):
        points = _draw(proposal, random)
        joint = np.array([posterior.density.value(point) for point in points])
        at_proposal.append(
            np.where(np.isnan(joint), -np.inf, joint) - _log_density(proposal, points)
        )
    return optimal_bridge(at_posterior, np.concatenate(at_proposal))


def optimal_bridge(at_posterior: Array, at_proposal: Array) -> Evidence:
    """Both hold log(joint density / proposal's): (chains, draws) of one, and draws of the other.

    The error is that of Frühwirth-Schnatter (2004), which allows for autocorrelation.
    """
    n_posterior = min(float(effective_size(at_posterior)), at_posterior.size)
    odds = np.log(n_posterior / len(at_proposal))

    def terms(estimate: float) -> tuple[Array, Array]:
        return expit(at_proposal + odds - estimate), expit(estimate - odds - at_posterior)

    def imbalance(estimate: float) -> float:
        from_proposal, from_posterior = terms(estimate)
        return float(from_proposal.sum() - n_posterior * from_posterior.mean())

    every = np.concatenate([at_posterior.ravel(), at_proposal[np.isfinite(at_proposal)]])
    if not np.isfinite([odds, *every]).all():
        return Evidence(np.nan, np.nan)
    estimate = brentq(imbalance, every.min() - 50, every.max() + 50)
    from_proposal, from_posterior = terms(estimate)
    sizes = len(at_proposal), min(float(effective_size(from_posterior, "mean")), at_posterior.size)
    variance = sum(
        each.var() / each.mean() ** 2 / n
        for each, n in zip((from_proposal, from_posterior), sizes, strict=True)
    )
    return Evidence(float(estimate), float(np.sqrt(variance)))


def _fit_proposal(posterior: Posterior, points: Array, random: np.random.Generator) -> list[_Block]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    frame = posterior.density.frame
    ends = np.arange(frame.n_top, frame.size + 1, frame.pull.shape[1])
    blocks = []
    for span in map(slice, [0, *ends[:-1]], ends):
        k = span.stop - span.start
        affordable = len(points) // (_DRAWS_PER_NUMBER * (k + 1) * (k + 2) // 2)
        mixture = GaussianMixture(
            int(np.clip(affordable, 1, _COMPONENTS)),
            covariance_type="full" if len(points) > 10 * k else "diag",
            reg_covar=1e-3,
            max_iter=30,
            init_params="k-means++",
            random_state=np.random.RandomState(random.integers(2**31)),
        )
        # Any proposal is valid, so the mixture need not have settled.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            blocks.append(_Block(span, mixture.fit(points[:, span])))
    return blocks


def _log_density(proposal: list[_Block], points: Array) -> Array:
    return np.sum([each.mixture.score_samples(points[:, each.span]) for each in proposal], axis=0)


def _draw(proposal: list[_Block], random: np.random.Generator) -> Array:
    # scikit-learn sorts its draws by component, which would tie the blocks together.
    return np.hstack([random.permutation(each.mixture.sample(_BATCH)[0]) for each in proposal])
