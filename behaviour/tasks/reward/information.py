"""Policy complexity, and the most reward that a complexity allows (Bari et al. 2025)."""

import numpy as np
from numpy.typing import ArrayLike

from behaviour.models.reward import LEAN, RICH
from behaviour.tasks.common import Floats, share
from behaviour.tasks.reward.settings import LEAN_PAYS, RICH_PAYS

PRIOR_COUNT = 0.1
# At this β times the lean value, errors are too rare for a float to hold.
_SATURATED = 45.0
_HALVINGS = 50


def plug_in_complexity(counts: ArrayLike) -> Floats:
    """The mutual information in bits of tables shaped (..., stimulus, response)."""
    from scipy.special import xlogy

    counts = np.asarray(counts, dtype=float)
    joint = share(counts, counts.sum(axis=(-2, -1), keepdims=True))
    parts = (joint, joint.sum(axis=-1, keepdims=True), joint.sum(axis=-2, keepdims=True))
    both, stimulus, response = (xlogy(part, part).sum(axis=(-2, -1)) for part in parts)
    return np.maximum(both - stimulus - response, 0) / np.log(2)


def hutter_complexity(counts: ArrayLike) -> Floats:
    """Its posterior mean in bits (Hutter 2002), with PRIOR_COUNT added to each count."""
    from scipy.special import digamma

    counts = np.asarray(counts, dtype=float)
    n = counts + PRIOR_COUNT
    total = n.sum(axis=(-2, -1), keepdims=True)
    margins = sum(digamma(n.sum(axis=axis, keepdims=True) + 1) for axis in (-2, -1))
    nats = (n / total * (digamma(n + 1) - margins + digamma(total + 1))).sum(axis=(-2, -1))
    return np.where(counts.sum(axis=(-2, -1)) > 0, nats / np.log(2), np.nan)


def optimal_policy(
    beta: ArrayLike, pays: tuple[float, float] = (RICH_PAYS, LEAN_PAYS), rich_share: ArrayLike = 0.5
) -> Floats:
    """P(response | stimulus), (..., 2, 2), that maximises β · reward − complexity in nats.

    This is the point to which the Blahut-Arimoto iteration converges. With two responses, and
    errors that never pay, the condition on the marginal P(rich) is linear, so it is solved at once.
    `beta` is above 0, and `rich_share` is the share of trials that show the rich stimulus.
    """
    beta, rich_share = np.asarray(beta, dtype=float), np.asarray(rich_share, dtype=float)
    gain_rich, gain_lean = (np.expm1(np.minimum(beta * pay, 2 * _SATURATED)) for pay in pays)
    rich = np.clip(rich_share * (1 + 1 / gain_lean) - (1 - rich_share) / gain_rich, 0, 1)
    lean = 1 - rich
    weights = np.stack([rich * (1 + gain_rich), lean, rich, lean * (1 + gain_lean)], axis=-1)
    weights = weights.reshape(*rich.shape, 2, 2)
    return weights / weights.sum(axis=-1, keepdims=True)


def expected_reward(
    counts: ArrayLike, pays: tuple[float, float] = (RICH_PAYS, LEAN_PAYS)
) -> Floats:
    """What a trial pays on average, for tables shaped (..., stimulus, response)."""
    counts = np.asarray(counts, dtype=float)
    earned = pays[RICH] * counts[..., RICH, RICH] + pays[LEAN] * counts[..., LEAN, LEAN]
    return share(earned, counts.sum(axis=(-2, -1)))


def frontier_reward(
    complexity_bits: ArrayLike,
    pays: tuple[float, float] = (RICH_PAYS, LEAN_PAYS),
    rich_share: ArrayLike = 0.5,
) -> Floats:
    """The most reward per trial of any policy that is no more complex than `complexity_bits`."""
    bits, rich_share = np.broadcast_arrays(np.asarray(complexity_bits, dtype=float), rich_share)
    shown = np.stack([rich_share, 1 - rich_share], axis=-1)[..., None]
    # Complexity rises with β, so the β of each session is found by bisection.
    low, high = np.zeros(bits.shape), np.full(bits.shape, _SATURATED / min(pays))
    for _ in range(_HALVINGS):
        beta = (low + high) / 2
        joint = shown * optimal_policy(beta, pays, rich_share)
        within = plug_in_complexity(joint) <= bits
        low, high = np.where(within, beta, low), np.where(within, high, beta)
    return np.where(np.isnan(bits), np.nan, expected_reward(joint, pays))
