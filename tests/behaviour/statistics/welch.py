"""The default test of a contrast between independent groups, worked from the textbook formulas."""

import numpy as np
from scipy import stats


def welch(*groups, weights=(1, -1)):
    """The df and p of Welch (1947), with no more df than equal spreads would give."""
    sizes = np.array([len(group) for group in groups])
    shares = np.square(weights) / sizes
    parts = shares * [np.var(group, ddof=1) for group in groups]
    df = min(
        parts.sum() ** 2 / (parts**2 / (sizes + 1)).sum() - 2,
        shares.sum() ** 2 / (shares**2 / (sizes - 1)).sum(),
    )
    t = np.dot(weights, [np.mean(group) for group in groups]) / np.sqrt(parts.sum())
    return [df, 2 * stats.t.sf(abs(t), df)]
