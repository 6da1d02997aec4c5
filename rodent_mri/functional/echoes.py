"""Combining echoes, with weights for the best BOLD contrast (Posse et al., 1999)."""

from dataclasses import dataclass

import numpy as np

from atlases.volume import Array

LONGEST_T2STAR_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class EchoFit:
    weights: Array  # (echoes, ...), adding up to 1 in each voxel
    t2star_seconds: Array  # 0 where fewer than two echoes have signal
    good_echoes: Array


def fit_echoes(means: Array, echo_seconds: Array, brain: Array) -> EchoFit:
    """Fit S = S0 exp(-TE / T2*) to the mean images (echoes, ...), and weight by TE exp(-TE / T2*).

    An echo has signal where it is above a third of its own 33rd percentile in the brain, as in
    tedana. A voxel uses its echoes up to the first that has none, and always the first echo.
    """
    times = echo_seconds.reshape(-1, *[1] * brain.ndim)
    floors = np.percentile(means[:, brain], 33, axis=1).reshape(times.shape) / 3
    good = np.logical_and.accumulate(means > np.maximum(floors, 0), axis=0)
    good[0] = True
    count = good.sum(axis=0)
    offsets = good * (times - (good * times).sum(axis=0) / count)
    slope = (offsets * np.log(np.maximum(means, 1e-12))).sum(axis=0)
    rate = -slope / np.maximum((offsets**2).sum(axis=0), 1e-12)
    rate = np.clip(rate, 1 / LONGEST_T2STAR_SECONDS, 20 / echo_seconds[0])
    weights = good * times * np.exp(-times * rate)
    weights /= weights.sum(axis=0)
    t2star = np.where(count > 1, 1 / rate, 0)
    return EchoFit(weights.astype(np.float32), t2star.astype(np.float32), count.astype(np.uint8))
