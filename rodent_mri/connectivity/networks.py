"""Group ICA: the networks that a study's runs have in common."""

import warnings
from collections.abc import Iterable

import numpy as np
from scipy import linalg

from atlases.volume import Array
from rodent_mri.errors import ScanError

# The running PCA keeps this many dimensions for each network, so that it forgets little.
DIMENSIONS_PER_NETWORK = 10
MAX_ITERATIONS = 1000


def group_networks(runs: Iterable[Array], count: int, *, seed: int = 0) -> Array:
    """(count, voxels) spatial components, strongest first, from cleaned runs (frames, voxels).

    Runs are concatenated in time through an incremental PCA (Smith et al., 2014), so memory does
    not grow with their number. Each map has unit variance, and its heavy tail is positive.
    """
    from sklearn.decomposition import FastICA

    kept: list[Array] = []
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
    ordered: Array = maps[np.argsort(-np.linalg.norm(ica.mixing_, axis=0))]
    return ordered.astype(np.float32)


def _leading(rows: Array, count: int) -> Array:
    """The strongest combinations of the rows, each as long as its singular value."""
    _, vectors = linalg.eigh((rows @ rows.T).astype(float))
    combined: Array = vectors[:, ::-1][:, :count].T.astype(rows.dtype) @ rows
    return combined
