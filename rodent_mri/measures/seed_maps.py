"""The correlation of a region's signal with every voxel's."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rodent_mri.errors import ScanError
from rodent_mri.measures.connectivity import fisher_z, unit_length
from rodent_mri.measures.measure import MapMeasure, MeasureOptions

if TYPE_CHECKING:
    from nibabel import Nifti1Image

    from rodent_mri.functional.preprocess import PreprocessedRun


def seed_map(run: "PreprocessedRun", seed: str, side: str = "both") -> "Nifti1Image":
    """A map of how each voxel of the smoothed series correlates with a region's mean signal.

    Parameters
    ----------
    run
        From `preprocess_run`.
    seed
        The region's name, such as "prelimbic".
    side
        "left", "right" or "both".

    Returns
    -------
    nibabel.Nifti1Image
        Fisher's z in the template's space; 0 where there is no signal.

    Examples
    --------
    >>> seed_map(run, "amygdala", "left").to_filename("amygdala.nii.gz")  # doctest: +SKIP
    """
    if (seed, side) not in run.signals.region_keys:
        known = ", ".join(dict.fromkeys(name for name, _ in run.signals.region_keys))
        raise ScanError(f"There is no region {seed!r} on the side {side!r}. There are: {known}.")
    if not (maps := _maps(run, [(seed, side)])):
        raise ScanError(f"Too little of {seed} has signal in this run for it to be a seed.")
    return maps[seed]


def seed_correlations(seeds: NDArray, voxels: NDArray) -> NDArray:
    """Fisher z, (seeds, voxels), of signals (rows, n) with mean zero. A flat voxel gets 0."""
    r = unit_length(seeds).T.astype(voxels.dtype) @ voxels
    return fisher_z(r / np.maximum(np.sqrt(np.einsum("tv,tv->v", voxels, voxels)), 1e-12))


def _maps(run: "PreprocessedRun", keys: list[tuple[str, str]]) -> dict[str, "Nifti1Image"]:
    signals = run.signals
    seeds = signals.regions[:, [signals.region_keys.index(key) for key in keys]]
    return {
        seed: run.brain.unmasked(z).to_image()
        for (seed, _), z in zip(keys, seed_correlations(seeds, signals.voxels), strict=True)
        if np.isfinite(z).all()
    }


def _compute(run: "PreprocessedRun", options: MeasureOptions) -> dict[str, "Nifti1Image"]:
    return _maps(run, [(seed, "both") for seed in options.seeds])


SEED = MapMeasure(
    "seed",
    "a region's correlation with every voxel",
    on="run",
    compute=_compute,
    label="seed",
    unit="Fisher z",
    file="label-{of}_stat-z_boldmap",
)
