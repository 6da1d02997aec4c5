"""The confounds table of a run, and the frames that it censors. Names follow fMRIPrep's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from atlases.volume import Array
from rodent_mri.functional.cleaning import Cleaner, above_fence, dvars
from rodent_mri.functional.motion import COLUMNS as MOTION
from rodent_mri.functional.motion import framewise_displacement
from rodent_mri.options import FunctionalOptions

DESCRIPTIONS: dict[str, tuple[str, str]] = {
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
