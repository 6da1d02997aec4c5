"""An atlas's regions carried into a template, and the mean signal of each on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse

from atlases.atlas import Atlas
from atlases.labels import BRAIN
from atlases.regions import Definitions, Region, nuisance_regions, regions_of, whole_atlas_labels
from atlases.volume import Array, Volume
from rodent_mri.registration.transform import Transform

BRAIN_POINTS = 40_000

MIN_SIGNAL_COVERAGE = 0.5  # with less of a region seen, its mean signal is missing


@dataclass(frozen=True, eq=False)
class PlacedRegion:
    """A region as a cloud of points in a template, each standing for some mm³ there.

    Labels are never resampled, so a small region loses nothing to a coarse grid.
    """

    name: str
    side: str
    points: Array
    mm3: Array


def place_regions(
    atlas: Atlas, to_template: Transform, own: Definitions | None = None, whole_atlas: str = "off"
) -> list[PlacedRegion]:
    """The named regions and the user's `own` by side, the nuisance `TISSUES` and the `BRAIN`.

    `whole_atlas` adds every label: "both" with its sides together, "sides" with each side too.
    """
    every = {} if whole_atlas == "off" else whole_atlas_labels(atlas)
    regions = regions_of(atlas, {**(own or {}), **every})
    if whole_atlas == "both":
        regions = [r for r in regions if r.side == "both" or r.name not in every]
    everywhere = atlas.mask.points_inside()
    some = np.random.default_rng(0).permutation(everywhere)[:BRAIN_POINTS]
    brain = Region(BRAIN, "both", some, np.full(len(some), len(everywhere) / len(some)))
    growth, placed = to_template.jacobian(), []
    for region in [*regions, *nuisance_regions(atlas), brain]:
        mm3 = region.shares * atlas.labels.voxel_mm3 * growth(region.points)
        # Rounded as `save_regions` stores them, so that a notebook gets a study's numbers.
        points = to_template(region.points).astype(np.float32).astype(float)
        mm3 = mm3.astype(np.float32).astype(float)
        placed.append(PlacedRegion(region.name, region.side, points, mm3))
    return placed


def save_regions(path: Path, regions: Sequence[PlacedRegion]) -> None:
    arrays = {f"{r.name}.{r.side}": np.c_[r.points, r.mm3].astype(np.float32) for r in regions}
    np.savez(path, allow_pickle=False, **arrays)


def load_regions(path: Path) -> list[PlacedRegion]:
    with np.load(path) as arrays:
        clouds = {key.partition("."): array.astype(float) for key, array in arrays.items()}
    return [PlacedRegion(name, side, c[:, :3], c[:, 3]) for (name, _, side), c in clouds.items()]


@dataclass(frozen=True, eq=False)
class RegionWeights:
    keys: list[tuple[str, str]]  # region and side
    weights: sparse.csr_array  # (regions, voxels of the mask)
    coverage: Array  # the share of each region that has signal

    def means(self, series: Array) -> Array:
        """(frames, regions) from (frames, voxels); NaN for a region with poor coverage."""
        used = np.unique(self.weights.indices)
        means = (self.weights[:, used] @ series[:, used].T.astype(float)).T
        return np.where(self.coverage >= MIN_SIGNAL_COVERAGE, means, np.nan)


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
