"""Group ICA: the networks that a study's runs have in common, and each run's own version."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rodent_mri.errors import ScanError
from rodent_mri.measures.dual_regression import dual_regression
from rodent_mri.measures.measure import MapMeasure, MeasureOptions

if TYPE_CHECKING:
    from nibabel import Nifti1Image

    from rodent_mri.functional.preprocess import SavedRun

# The running PCA keeps this many dimensions for each network, so that it forgets little.
DIMENSIONS_PER_NETWORK = 10
MAX_ITERATIONS = 1000


def find_networks(runs: Sequence["SavedRun"], count: int) -> "Nifti1Image":
    """A 4D image of `count` networks, over the voxels that have signal in every run."""
    common = runs[0].brain.with_data(np.logical_and.reduce([run.brain.data for run in runs]))
    # Each series is read through a copy of its run, so that only one is in memory at a time.
    series = (replace(run).voxel_series[:, common.data[run.brain.data]] for run in runs)
    return common.unmasked(group_networks(series, count).T).to_image()


def group_networks(runs: Iterable[NDArray], count: int, *, seed: int = 0) -> NDArray:
    """(count, voxels) spatial components, strongest first, from cleaned runs (frames, voxels).

    Runs are concatenated in time through an incremental PCA (Smith et al., 2014), so memory does
    not grow with their number. Each map has unit variance, and its heavy tail is positive.
    """
    from sklearn.decomposition import FastICA

    kept: list[NDArray] = []
    for series in runs:
        spread = series.std(axis=0)
        scaled = series / np.where(spread > 0, spread, 1) / np.float32(np.sqrt(len(series)))
        scaled -= scaled.mean(axis=1, keepdims=True)
        kept = [_leading(np.vstack([*kept, scaled]), DIMENSIONS_PER_NETWORK * count)]
    principal = kept[0][:count].astype(float)
    sizes = np.linalg.norm(principal, axis=1)
    if len(sizes) < count or sizes[-1] < 1e-3 * sizes[0]:
        raise ScanError(f"The runs hold fewer than {count} independent signals. Ask for fewer.")
    ica = FastICA(count, whiten="unit-variance", max_iter=MAX_ITERATIONS, random_state=seed)
    # Components of pure noise have no direction to settle on, and do not disturb the others.
    with warnings.catch_warnings(action="ignore"):
        maps = ica.fit_transform(principal.T).T
    maps *= np.sign((maps**3).sum(axis=1, keepdims=True))
    ordered: NDArray = maps[np.argsort(-np.linalg.norm(ica.mixing_, axis=0))]
    return ordered.astype(np.float32)


def _leading(rows: NDArray, count: int) -> NDArray:
    """The strongest combinations of the rows, each as long as its singular value."""
    from scipy import linalg

    _, vectors = linalg.eigh((rows @ rows.T).astype(float))
    combined: NDArray = vectors[:, ::-1][:, :count].T.astype(rows.dtype) @ rows
    return combined


def _compute(run: "SavedRun", options: MeasureOptions) -> dict[str, "Nifti1Image"]:
    from atlases.nifti import read_array

    if options.networks is None:
        return {}
    maps = read_array(options.networks)
    common = run.brain.with_data(np.asarray(maps.any(axis=-1)))
    own = dual_regression(run.voxel_series[:, common.data[run.brain.data]], maps[common.data].T)
    return {str(n): common.unmasked(values).to_image() for n, values in enumerate(own, start=1)}


NETWORK = MapMeasure(
    "network",
    "a network of the group ICA, fitted to the run by dual regression",
    on="saved_run",
    compute=_compute,
    label="network",
    unit="% per SD",
    file="label-network{of}_desc-ica_stat-beta_boldmap",
)
