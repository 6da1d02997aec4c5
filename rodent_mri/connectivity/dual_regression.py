"""Dual regression (Beckmann et al., 2009): from spatial maps to each run's own version of them."""

import numpy as np

from atlases.volume import Array


def dual_regression(series: Array, maps: Array) -> Array:
    """The maps (n, voxels) fitted together to a cleaned `series` (frames, voxels).

    Each frame is regressed on the maps, which gives a time course for each; then each voxel on
    those, scaled to unit variance. The result is in the series' units for one SD of the course.
    """
    spatial = (maps - maps.mean(axis=1, keepdims=True)).astype(float)
    courses = (series @ np.linalg.pinv(spatial).astype(series.dtype)).astype(float)
    courses -= courses.mean(axis=0)
    courses /= np.maximum(courses.std(axis=0, ddof=1), np.finfo(float).tiny)
    own: Array = np.linalg.pinv(courses).astype(series.dtype) @ series
    return own
