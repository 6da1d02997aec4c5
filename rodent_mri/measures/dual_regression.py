"""Dual regression (Beckmann et al., 2009): from spatial maps to each run's own version of them."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rodent_mri.measures.measure import MapMeasure, MeasureOptions

if TYPE_CHECKING:
    from nibabel import Nifti1Image

    from rodent_mri.functional.preprocess import SavedRun


def dual_regression(series: NDArray, maps: NDArray) -> NDArray:
    """The maps (n, voxels) fitted together to a cleaned `series` (frames, voxels).

    Each frame is regressed on the maps, which gives a time course for each; then each voxel on
    those, scaled to unit variance. The result is in the series' units for one SD of the course.
    """
    spatial = (maps - maps.mean(axis=1, keepdims=True)).astype(float)
    courses = (series @ np.linalg.pinv(spatial).astype(series.dtype)).astype(float)
    courses -= courses.mean(axis=0)
    courses /= np.maximum(courses.std(axis=0, ddof=1), np.finfo(float).tiny)
    own: NDArray = np.linalg.pinv(courses).astype(series.dtype) @ series
    return own


def _compute(run: "SavedRun", options: MeasureOptions) -> dict[str, "Nifti1Image"]:
    from rodent_mri.anatomy.regions import MIN_SIGNAL_COVERAGE, region_weights

    whole = {region.name: region for region in run.template.regions if region.side == "both"}
    grid, maps = run.template.map_grid(options.voxel_mm), {}
    for seed in options.seeds:
        weights = region_weights([whole[seed]], grid, run.brain.data)
        if weights.coverage[0] >= MIN_SIGNAL_COVERAGE:
            (values,) = dual_regression(run.voxel_series, weights.weights.toarray())
            maps[seed] = run.brain.unmasked(values).to_image()
    return maps


DUAL_REGRESSION = MapMeasure(
    "dual_regression",
    "a region's own map by dual regression",
    on="saved_run",
    compute=_compute,
    label="dual regression",
    unit="% per SD",
    file="label-{of}_stat-beta_boldmap",
)
