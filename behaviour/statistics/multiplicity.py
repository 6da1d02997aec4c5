"""Adjustments for many tests: Tukey, Holm and the false discovery rate."""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import log_ndtr, ndtr, stdtr, stdtrit

from behaviour.statistics.scales import Array

_WIDEST_RANGE = 50.0  # Beyond it the range of normal values has a tail below 1e-270.
_MOST_DF = 1e8  # It stands in for infinite df.
_NODES = np.linspace(0, 1, 241)


def t_p_value(t: Array, df: Array) -> Array:
    """The two-sided p-value of t."""
    return 2 * stdtr(df, -np.abs(t))


def t_critical(df: Array, alpha: float | Array = 0.05) -> Array:
    """The |t| whose two-sided p-value is `alpha`."""
    return stdtrit(df, 1 - alpha / 2)


def fdr(p: Array) -> Array:
    """Benjamini and Hochberg's (1995) adjusted p-values. A missing p is not a test."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    raised = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate(raised[::-1])[::-1]
    return adjusted


def holm(p: Array) -> Array:
    """Holm's adjusted p-values, for families along the last axis. A missing p still counts."""
    order = np.argsort(p, axis=-1)
    raised = np.take_along_axis(p, order, axis=-1) * np.arange(p.shape[-1], 0, -1)
    adjusted = np.empty_like(p)
    np.put_along_axis(adjusted, order, np.maximum.accumulate(raised, axis=-1), axis=-1)
    return np.minimum(adjusted, 1)


def tukey_p_value(t: Array, n_means: int, df: Array) -> Array:
    """P(the largest pairwise |t| among `n_means` exceeds |t|): the studentised range's tail.

    The tail of the range of normal values is averaged over the chi distribution of the
    estimated SD, by the trapezoid rule in log SD, whose error falls exponentially here.
    """
    if n_means == 2:
        return t_p_value(t, df)
    t, df = np.abs(t)[..., None], np.minimum(df, _MOST_DF)[..., None]
    peak = 0.5 * np.log(df / (df + t**2))  # The far tail comes from small SDs.
    low, high = -(24 / df + 5 / np.sqrt(df)), np.minimum(6 / np.sqrt(df), 3 - np.log(df) / 8)
    offsets = low + (np.maximum(high, 6 / np.sqrt(df + 8)) - low) * _NODES

    def log_density(log_sd: Array) -> Array:
        return df * (log_sd - np.expm1(2 * log_sd) / 2)

    width = np.minimum(np.sqrt(2) * t * np.exp(peak + offsets), _WIDEST_RANGE)
    tail = np.exp(log_density(peak + offsets) + _log_range_tail(n_means)(width)).sum(axis=-1)
    return np.minimum(tail / np.exp(log_density(offsets)).sum(axis=-1), 1)


def tukey_critical(n_means: int, df: Array, alpha: float = 0.05) -> Array:
    """The |t| whose Tukey p-value is `alpha`, by secant steps from the Bonferroni bound."""
    if n_means == 2:
        return t_critical(df, alpha)

    def miss(log_t: Array) -> Array:
        return np.log(tukey_p_value(np.exp(log_t), n_means, df) / alpha)

    before = np.log(t_critical(df, 2 * alpha / (n_means * (n_means - 1))))
    now, miss_before = before - 0.03, miss(before)
    for _ in range(30):
        miss_now = miss(now)
        moving = np.abs(miss_now) > 1e-9
        if not moving.any():
            break
        step = miss_now * (now - before) / np.where(moving, miss_now - miss_before, np.inf)
        before, miss_before, now = now, miss_now, now - np.clip(step, -0.5, 0.5)
    return np.exp(now)


@cache
def _log_range_tail(n_means: int) -> CubicSpline:
    """log P(the range of n standard normal values > w), as a spline in w."""
    width = np.concatenate([np.arange(0, 10, 0.04), np.linspace(10, _WIDEST_RANGE, 81)])[:, None]
    largest = width / 2 + np.linspace(-8, 8, 129)
    with np.errstate(divide="ignore"):
        all_near = (n_means - 1) * np.log1p(-ndtr(largest - width) / ndtr(largest))
    density = np.exp((n_means - 1) * log_ndtr(largest) - largest**2 / 2) / np.sqrt(2 * np.pi)
    tail = np.trapezoid(n_means * density * -np.expm1(all_near), largest)
    return CubicSpline(width[:, 0], np.log(tail))
