"""The images that morphometry compares, and the part of a template in which it does so."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from atlases.volume import FWHM_PER_SIGMA, Array, Volume, dilated, grid_around, mask_on
from rodent_mri.functional.cubic import sample_frame

# Lengths are for a rat.
SURROUND_MM = 0.8  # The brain's outline needs some of the skull to be an edge.
FINEST_VOXEL_MM = 0.15  # Finer voxels cost time, and hold nothing that a smooth warp could follow.
FIELD_VOXEL_MM = 0.3
FIELD_MARGIN_MM = 1.5
SMOOTHING_SD_VOXELS = 0.5  # Without it, interpolation pulls a noisy image to between its voxels.
ALIKE_VOXELS = 1.1  # Voxels up to this many times another's size count as no coarser.
BOX_SD = 12**-0.5  # of a voxel's own width


@dataclass(frozen=True, eq=False)
class View:
    """An image that has been moved to lie roughly on a template."""

    image: Volume
    seen: Volume | None = None  # where it has data, if not in all of its field of view
    acquired_mm: Array | None = None  # the voxels that it was made from, if not its own

    @property
    def resolution_mm(self) -> Array:
        """The width of an acquired voxel along each of the template's axes."""
        if self.acquired_mm is not None:
            return self.acquired_mm
        return np.linalg.norm(self.image.affine[:3, :3], axis=1)

    def covers(self, points: Array) -> Array:
        """Whether there are data at each point, and no need to extrapolate them."""
        indices = self.image.indices(points)
        inside = np.all((indices >= 0) & (indices <= np.array(self.image.shape) - 1), axis=-1)
        return inside if self.seen is None else inside & self.seen.at(points, order=0)

    def blurred_like(self, resolution_mm: Array, sd_voxels: float = SMOOTHING_SD_VOXELS) -> Volume:
        """As if acquired with voxels of this size, and then smoothed a little.

        An edge that is sharp in one image and blurred in another would otherwise seem to move.
        """
        wanted = (sd_voxels**2 + BOX_SD**2) * resolution_mm**2
        lacking = np.maximum(wanted - (BOX_SD * self.resolution_mm) ** 2, 0)
        return self.smoothed(FWHM_PER_SIGMA * np.sqrt(lacking))

    def smoothed(self, fwhm_mm: Array) -> Volume:
        """By so much along each of the template's axes."""
        cosines = self.image.affine[:3, :3] / self.image.voxel_mm
        # Each of its axes follows the template's nearest, so that a tilt does not smear thick
        # slices' blur into their plane.
        nearest = np.abs(cosines).argmax(axis=0)
        return self.image.smoothed(fwhm_mm[nearest])


@dataclass(frozen=True, eq=False)
class Domain:
    """The tissue in which images are compared: a template's brain, or a part of it."""

    mask: Volume
    size: float  # of the whole brain: 1 for a rat
    ignored: Volume | None = None  # where the images are not to be compared

    @cached_property
    def bounds_mm(self) -> Array:
        """Its lowest and highest corner, (2, 3)."""
        points = self.mask.points_inside()
        return np.array([points.min(axis=0), points.max(axis=0)])

    @cached_property
    def field_grid(self) -> Volume:
        """The grid on which displacements are given."""
        return grid_around(self.bounds_mm, FIELD_VOXEL_MM * self.size, FIELD_MARGIN_MM * self.size)

    def surround(self, voxel_mm: float) -> Volume:
        """The tissue and a rim around it, on a grid of this voxel size."""
        rim_mm = SURROUND_MM * self.size
        grid = grid_around(self.bounds_mm, voxel_mm, rim_mm + voxel_mm)
        surround = dilated(mask_on(self.mask, grid), rim_mm)
        if self.ignored is not None:
            surround.data[mask_on(self.ignored, grid).data] = False
        return surround

    def voxel_mm(self, views: Sequence[View]) -> float:
        """The side of a cube as large as the views' voxels."""
        side = np.prod(common_resolution_mm(views)) ** (1 / 3)
        return max(float(side), FINEST_VOXEL_MM * self.size)


def common_resolution_mm(views: Sequence[View]) -> Array:
    return np.max([view.resolution_mm for view in views], axis=0)


def cubic_at(image: Volume, points: Array) -> Array:
    """The image at points (n, 3). Past its edge, the edge's value continues."""
    values = np.empty(len(points), np.float32)
    data, points = np.ascontiguousarray(image.data, np.float32), np.ascontiguousarray(points, float)
    sample_frame(data, np.linalg.inv(image.affine), points, values)
    return values


def midpoint_image(views: Sequence[View], fields: Sequence[Volume], domain: Domain) -> View:
    """An animal's own template: the mean of its views, each under its displacement.

    A view with coarser voxels than the others counts only where they have no data. Its bias would
    otherwise pass to the volumes of visits that were scanned finely.
    """
    sides_mm = np.array([domain.voxel_mm([view]) for view in views])
    is_fine = sides_mm <= ALIKE_VOXELS * sides_mm.min()
    finest = list(compress(views, is_fine))
    voxel_mm, resolution_mm = domain.voxel_mm(finest), common_resolution_mm(finest)
    grid = grid_around(domain.field_grid.corners(), voxel_mm)
    points, tissue = grid.points().reshape(-1, 3), mask_on(domain.mask, grid).data.ravel()
    images, seen = [], []
    for view, field in zip(views, fields, strict=True):
        shift = [part.on(grid, extend=True).data.ravel() for part in components(field)]
        found = points + np.stack(shift, axis=-1)
        images.append(cubic_at(view.blurred_like(resolution_mm, 0), found))
        seen.append(view.covers(found))
    # No weight is zero, so that a part which every view lacks continues its edge.
    weights = np.where(seen, np.where(is_fine, 1, 1e-3)[:, None], 1e-7)
    # Brightness is matched where most views overlap, so that no step shows where one ends.
    count = np.sum(seen, axis=0) * tissue
    levels = [
        np.average(np.abs(image), weights=count**4 * w)
        for image, w in zip(images, weights, strict=True)
    ]
    mean = np.average(np.divide(images, np.c_[levels]), axis=0, weights=weights).astype(np.float32)
    anywhere = grid.with_data(np.any(seen, axis=0).reshape(grid.shape))
    return View(grid.with_data(mean.reshape(grid.shape)), anywhere, resolution_mm)


def components(field: Volume) -> list[Volume]:
    return [field.with_data(part) for part in np.moveaxis(field.data, -1, 0)]
