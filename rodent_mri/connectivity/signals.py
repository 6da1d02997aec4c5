"""Mean signals of regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from atlases.volume import Array, Volume
from rodent_mri.anatomy.volumes import PlacedRegion

MIN_COVERAGE = 0.5


@dataclass(frozen=True, eq=False)
class RegionWeights:
    keys: list[tuple[str, str]]  # region and side
    weights: sparse.csr_array  # (regions, voxels of the mask)
    coverage: Array  # the share of each region that has signal

    def means(self, series: Array) -> Array:
        """(frames, regions) from (frames, voxels); NaN for a region with poor coverage."""
        used = np.unique(self.weights.indices)
        means = (self.weights[:, used] @ series[:, used].T.astype(float)).T
        return np.where(self.coverage >= MIN_COVERAGE, means, np.nan)


def region_weights(regions: Sequence[PlacedRegion], brain: Volume, signal: Array) -> RegionWeights:
    """Weights for the voxels of `signal`, the part of the `brain` mask that has any.

    A voxel counts by how much of it the region fills, and only if that is at least half as much
    as in the region's fullest voxel: the fringe belongs more to the neighbours.
    """
    rows, coverage = [], []
    for region in regions:
        filled = filled_mm3(region, brain) * brain.data
        filled[filled < filled.max() / 2] = 0
        seen = filled[signal]
        coverage.append(seen.sum() / max(filled.sum(), 1e-12))
        rows.append(sparse.csr_array(seen[None] / max(seen.sum(), 1e-12)))
    keys = [(region.name, region.side) for region in regions]
    return RegionWeights(keys, sparse.vstack(rows, format="csr"), np.array(coverage))


def filled_mm3(region: PlacedRegion, grid: Volume) -> Array:
    """Each point's volume, shared linearly among the eight voxels around it."""
    indices = grid.indices(region.points)
    below = np.floor(indices).astype(int)
    corners = below + np.array(list(product((0, 1), repeat=3)))[:, None]
    shares = np.prod(1 - np.abs(indices - corners), axis=-1) * region.mm3
    places = np.ravel_multi_index(tuple(corners.reshape(-1, 3).T), grid.shape, mode="clip")
    return np.bincount(places, shares.ravel(), grid.data.size).reshape(grid.shape).astype(float)
