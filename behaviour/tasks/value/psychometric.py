"""How often the stimulus is chosen, by how much better it was than the offer."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.fitting.choices import free_rows, watched_rows
from behaviour.models.pavlovian import LAYOUT, STIMULUS

# At this slope, a difference of 0.1 already decides over 99% of choices.
MAX_SLOPE = 50.0
_POINTS, _ZOOMS = 21, 5


def is_watched(trials: pd.DataFrame) -> pd.Series:
    return pd.Series(watched_rows(trials, LAYOUT), trials.index)


def advantage(trials: pd.DataFrame) -> pd.Series:
    """For each decision, the share of the stimulus's sightings so far that paid, less the offer.

    It is missing for a watched trial, and for a stimulus not yet seen in the session.
    """
    watched = is_watched(trials)
    seen = pd.DataFrame({"paid": trials["reward"].astype(float).where(watched)})
    seen = seen.assign(sightings=seen["paid"].notna().astype(float)).fillna(0)
    so_far = seen.groupby([trials["session_id"], trials["stimulus"]], sort=False).cumsum()
    # Rounding makes equal probabilities equal, and adding 0 turns −0 into 0.
    return (so_far["paid"] / so_far["sightings"] - trials["offered"].astype(float)).round(9) + 0.0


def chose_stimulus(trials: pd.DataFrame) -> pd.Series:
    """1 or 0 for each choice made, and missing elsewhere."""
    made = ~is_watched(trials) & free_rows(trials)
    return (trials["choice"] == LAYOUT.choices[STIMULUS]).astype(float).where(made)


def psychometric_curve(trials: pd.DataFrame) -> pd.DataFrame:
    """A row per `session_id` and `advantage`, with its `choices` and `proportion_stimulus`."""
    made = trials[["session_id"]].assign(advantage=advantage(trials), chose=chose_stimulus(trials))
    groups = made.dropna().groupby(["session_id", "advantage"])["chose"]
    return groups.agg(choices="size", proportion_stimulus="mean").reset_index()


def sigmoid(x: NDArray[np.float64], offset: float, slope: float) -> NDArray[np.float64]:
    """Rupprechter's (2020) eq. 3.1."""
    from scipy.special import expit

    return np.asarray(offset + expit(slope * x))


def fit_sigmoids(curve: pd.DataFrame) -> pd.DataFrame:
    """Each session's least-squares `offset` and `slope`, with every choice weighed alike.

    `curve` is a `psychometric_curve`. A session with under three advantages gets no row.
    """
    from scipy.special import expit

    curve = curve[curve.groupby("session_id")["choices"].transform("size") >= 3]
    session, names = pd.factorize(curve["session_id"])
    first = np.unique(session, return_index=True)[1]
    x, n, y = (
        curve[[name]].to_numpy(dtype=float)
        for name in ("advantage", "choices", "proportion_stimulus")
    )
    # For a given slope the best offset is the mean residual, so only slopes are searched: on an
    # uneven grid that is finest near 0, then on ever finer ones between the best one's neighbours.
    ends = np.linspace(-1, 1, 4 * _POINTS + 1)
    slopes = np.tile(MAX_SLOPE * ends * abs(ends), (len(names), 1))
    rows = np.arange(len(names))
    for _ in range(_ZOOMS):
        residuals = y - expit(slopes[session] * x)
        offsets = np.add.reduceat(n * residuals, first) / np.add.reduceat(n, first)
        best = np.add.reduceat(n * (residuals - offsets[session]) ** 2, first).argmin(axis=1)
        found = {"offset": offsets[rows, best], "slope": slopes[rows, best]}
        low, high = (slopes[rows, np.clip(best + by, 0, slopes.shape[1] - 1)] for by in (-1, 1))
        slopes = np.linspace(low, high, _POINTS, axis=1)
    return pd.DataFrame(found, index=pd.Index(names, name="session_id"))
