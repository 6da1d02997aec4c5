"""Random-effects model selection, in which animals may follow different models.

Stephan et al. (2009), with the protection against chance of Rigoux et al. (2014).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

_NODES = 2000


class Selection(NamedTuple):
    frequency: NDArray[np.float64]  # the expected share of animals that follow each model
    exceedance: NDArray[np.float64]  # the probability that a model is the commonest
    protected_exceedance: NDArray[np.float64]
    omnibus_risk: float  # the probability that all models are equally common


def select_models(log_evidence: NDArray[np.float64]) -> Selection:
    """`log_evidence` is (animals, models). The prior on the frequencies is flat."""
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
