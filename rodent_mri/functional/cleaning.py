"""Censoring, filtering, nuisance regression and smoothing of a (frames, voxels) series.

The columns of the confounds table are named as fMRIPrep names them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from atlases.volume import FWHM_PER_SIGMA, Array, Volume
from rodent_mri.functional.motion import COLUMNS as MOTION
from rodent_mri.functional.motion import framewise_displacement
from rodent_mri.options import FunctionalOptions

CONFOUND_MEANINGS: dict[str, tuple[str, str]] = {
    "trans_x": ("Shift of the brain's centre to the animal's right.", "mm"),
    "trans_y": ("Shift of the brain's centre towards the nose.", "mm"),
    "trans_z": ("Shift of the brain's centre upwards.", "mm"),
    "rot_x": ("Rotation about the left-right axis.", "rad"),
    "rot_y": ("Rotation about the long axis.", "rad"),
    "rot_z": ("Rotation about the vertical axis.", "rad"),
    "framewise_displacement": ("Movement since the last frame (Power et al., 2012).", "mm"),
    "dvars": ("RMS change in the brain since the last frame, over the mean signal.", "%"),
    "global_signal": ("Mean change in the brain.", "%"),
    "white_matter": ("Mean change in the eroded corpus callosum.", "%"),
    "csf": ("Mean change in the eroded ventricles.", "%"),
    "censored": ("1 if the frame is left out of the cleaned series, for any reason.", "n/a"),
}


def dvars(series: Array) -> Array:
    """The RMS change from the previous frame, in % of the mean signal; NaN for the first frame."""
    change = [np.sqrt(np.mean((series[n] - series[n - 1]) ** 2)) for n in range(1, len(series))]
    return 100 * np.array([np.nan, *change]) / series.mean()


def above_fence(values: Array, iqrs: float) -> Array:
    """Where values lie more than `iqrs` interquartile ranges above their third quartile."""
    lower, upper = np.nanpercentile(values, [25, 75])
    return values > upper + iqrs * (upper - lower)


@dataclass(frozen=True, eq=False)
class Cleaner:
    """Gap filling, filtering, dropping and regression.

    All are linear, so they are one matrix, which is kept as two thin factors.
    """

    analysis: Array  # (components, frames), with zeros for the censored frames
    synthesis: Array  # (kept frames, components), orthonormal

    @property
    def degrees_of_freedom(self) -> int:
        return self.synthesis.shape[1]

    def components(self, series: Array) -> Array:
        """The cleaned (frames, n) series in short form: (components, n).

        Their products are the cleaned series' covariances, so correlations and smoothing can work
        on these fewer rows. Take the mean off float32 data first.
        """
        return self.analysis.astype(series.dtype) @ series

    def series(self, components: Array) -> Array:
        """Back from the short form to (kept frames, n)."""
        return self.synthesis.astype(components.dtype) @ components


def make_cleaner(
    kept: Array, confounds: Array, *, tr_seconds: float, high_pass_hz: float, low_pass_hz: float
) -> Cleaner:
    """Fill the gaps, filter data and confounds alike, drop the filled frames, then regress.

    Gaps are filled from the kept frames, so censored values count nowhere. The filter keeps the
    discrete cosines in the band (0 is no limit). A linear trend is regressed with `confounds`
    (frames, n).
    """
    times = np.flatnonzero(kept)
    nothing = Cleaner(np.zeros((0, len(kept))), np.zeros((len(times), 0)))
    if len(times) < 2:
        return nothing
    span = np.arange(times[0], times[-1] + 1)
    orders = np.arange(1, len(span))
    hertz = orders / (2 * len(span) * tr_seconds)
    orders = orders[(hertz >= high_pass_hz) & (hertz <= (low_pass_hz or np.inf))]
    cosines = np.cos(np.pi * np.outer(span - span[0] + 0.5, orders) / len(span))
    cosines *= np.sqrt(2 / len(span))
    if not len(orders):
        return nothing
    to_band = (_gap_filler(times, span).T @ cosines).T
    from_band = cosines[kept[span]]
    nuisance = np.c_[times, confounds[kept]]
    nuisance = nuisance - nuisance.mean(axis=0)
    nuisance /= np.maximum(np.linalg.norm(nuisance, axis=0), 1e-12)
    removed = linalg.orth(np.c_[np.ones(len(times)), from_band @ (to_band @ nuisance)], 1e-7)
    remaining = from_band - removed @ (removed.T @ from_band)
    left, sizes, right = linalg.svd(remaining, full_matrices=False)
    rank = int((sizes > 1e-6).sum())
    analysis = np.zeros((rank, len(kept)))
    analysis[:, kept] = sizes[:rank, None] * right[:rank] @ to_band
    return Cleaner(analysis, left[:, :rank])


def smooth_in_mask(series: Array, mask: Volume, fwhm_mm: float) -> Array:
    """Gaussian smoothing of (n, voxels of `mask`), in which nothing outside the mask takes part."""
    if fwhm_mm == 0:
        return series
    smoothed = np.ascontiguousarray(series.T)
    for axis in range(3):
        smoothed = _smoother(mask, axis, fwhm_mm) @ smoothed
    return smoothed.T


def _gap_filler(times: Array, span: Array) -> sparse.csr_array:
    """The matrix that interpolates values at `times` linearly onto `span`."""
    position = np.interp(span, times, np.arange(len(times)))
    before = position.astype(int)
    after, share = np.minimum(before + 1, len(times) - 1), position - before
    rows = np.tile(np.arange(len(span)), 2)
    return sparse.csr_array((np.r_[1 - share, share], (rows, np.r_[before, after])))


def _smoother(mask: Volume, axis: int, fwhm_mm: float) -> sparse.csr_array:
    sigma = fwhm_mm / FWHM_PER_SIGMA / mask.voxel_mm[axis]
    reach, count = int(np.ceil(3 * sigma)), int(mask.data.sum())
    numbers = np.full(mask.shape, -1)
    numbers[mask.data] = np.arange(count)
    padded = np.pad(numbers, reach, constant_values=-1)
    offsets = np.arange(-reach, reach + 1)
    voxels = np.argwhere(mask.data) + reach
    step = np.eye(3, dtype=int)[axis]
    neighbours = np.stack([padded[tuple((voxels + n * step).T)] for n in offsets], axis=1)
    inside = neighbours >= 0
    weights = inside * np.exp(-0.5 * (offsets / sigma) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.r_[0, inside.sum(axis=1).cumsum()]
    return sparse.csr_array(
        (weights[inside].astype("f4"), neighbours[inside], starts), (count,) * 2
    )


def frame_table(
    series: Array, motion: Array, options: FunctionalOptions, *, radius_mm: float
) -> pd.DataFrame:
    """Motion, DVARS and `censored` for each frame of (frames, voxels)."""
    table = pd.DataFrame(motion, columns=list(MOTION))
    table["framewise_displacement"] = framewise_displacement(motion, radius_mm=radius_mm)
    table["dvars"] = dvars(series)
    censored = np.zeros(len(table), bool)
    if options.censor_dvars_iqr:
        censored |= above_fence(table["dvars"].to_numpy(), options.censor_dvars_iqr)
    if options.censor_displacement_mm:
        censored |= table["framewise_displacement"].to_numpy() > options.censor_displacement_mm
    return table.assign(censored=censored)


def regressors(
    table: pd.DataFrame, options: FunctionalOptions, band: Cleaner, *, radius_mm: float
) -> tuple[Array, list[str]]:
    """The (frames, n) confounds that the options ask for, and the names of the missing.

    `band` censors and filters, and regresses nothing but the trend.
    """
    wanted = [name for name in options.confounds if name != "motion"]
    found = table.reindex(columns=wanted).dropna(axis="columns")
    columns = found.to_numpy(float)
    if "motion" in options.confounds:
        motion_mm = table[list(MOTION)].to_numpy() * np.repeat([1, radius_mm], 3)
        columns = np.c_[real_motion(motion_mm, band, options.motion_floor_mm), columns]
    return columns, [name for name in wanted if name not in found]


def real_motion(motion_mm: Array, band: Cleaner, floor_mm: float) -> Array:
    """The principal components of (frames, 6) whose SD within the band reaches `floor_mm`.

    A BOLD change in a large region looks like a movement of a micron or so. Regression takes no
    notice of size, so in a direction in which the head kept still it would remove that BOLD.
    """
    if floor_mm == 0:
        return motion_mm
    _, sizes, directions = np.linalg.svd(band.components(motion_mm), full_matrices=False)
    return motion_mm @ directions[sizes >= floor_mm * np.sqrt(len(band.synthesis))].T


def bids_confounds(table: pd.DataFrame, skipped: int) -> pd.DataFrame:
    """A row for every acquired frame, and a column of its own for each frame that was left out."""
    outliers = skipped + np.flatnonzero(table["censored"])
    whole = table.set_axis(table.index + skipped).reindex(range(skipped + len(table)))
    whole["censored"] = whole["censored"].ne(False).astype(int)
    groups: Mapping[str, Array] = {"non_steady_state": np.arange(skipped), "motion": outliers}
    marks = {
        f"{kind}_outlier{number:02}": (whole.index == frame).astype(int)
        for kind, frames in groups.items()
        for number, frame in enumerate(frames)
    }
    return pd.concat([whole, pd.DataFrame(marks, index=whole.index)], axis="columns")
