"""Morphometry's own warp: of an animal's visits to their midpoint, or of an image to a template.

Within a small window each image is taken to be a straight-line function of the reference, so a
coil's bias and a difference in contrast move nothing. What is left over is reduced by Gauss-Newton
steps, from coarse to fine, against the stiffness of `waves.py`.

Differences are weighed by how they compare with the scan's usual one, and not by its noise. So a
noisy scan gives noisier volumes than a clean one, but is pulled no harder towards the template,
which would pass for a difference between the two.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from atlases.volume import Array, Volume, grid_around
from rodent_mri.errors import ScanError
from rodent_mri.morphometry.views import Domain, View, common_resolution_mm, cubic_at
from rodent_mri.morphometry.waves import Stiffness, Waves, axis_positions
from rodent_mri.registration.polish import along_axes
from rodent_mri.registration.target import MIN_VOXELS


class Level(NamedTuple):
    voxel_mm: float  # or the scans' own, if that is larger
    shortest_wave_mm: float
    steps: int
    solver_iterations: int


# Lengths are for a rat. Visits differ by growth, which hardly shears; animals differ in any way.
WITHIN = Stiffness(volume=6.5e-5, shear=6.5e-3)
BETWEEN = Stiffness(volume=1.5e-4, shear=6e-4)
WITHIN_LEVELS = (Level(0.6, 4.0, 3, 15), Level(0.4, 2.4, 2, 20), Level(0.0, 1.8, 2, 25))
BETWEEN_LEVELS = (Level(0.6, 4.0, 6, 15), Level(0.4, 2.4, 4, 20), Level(0.0, 1.8, 3, 25))
BOX_MARGIN_MM = 2.5
WINDOW_SD_MM = 0.7
NARROWEST_WINDOW_VOXELS = 1.2
NODES_PER_WAVE = 3
# As shares of the mean brightness.
FAINT_DETAIL = 0.01  # In a window with less, the slope is the one that holds across the brain.
SMALLEST_USUAL_DIFFERENCE = 0.01
UNDAMPED_DIFFERENCE = 0.015  # a little more than noise leaves
FULL_WEIGHT_VARIANCES = 1.5  # A window that differs by more than so many usual ones counts less.
_PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
_PAIR_AT = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])


def fit_elastic(
    views: Sequence[View],
    reference: View | None,
    domain: Domain,
    stiffness: float = 1.0,
    *,
    is_close: bool = False,
) -> list[Volume]:
    """For each view, the displacement (i, j, k, 3) in mm from the reference's points to its own.

    With no `reference` the views meet at their midpoint: the displacements sum to zero, and the
    order of the views makes no difference. `stiffness` multiplies the default. With `is_close`
    the images are known to lie within a voxel of each other, and the coarse levels are skipped.
    """
    cost, levels = (WITHIN, WITHIN_LEVELS) if reference is None else (BETWEEN, BETWEEN_LEVELS)
    box_mm = domain.bounds_mm + np.array([[-1], [1]]) * BOX_MARGIN_MM * domain.size
    amplitudes: Sequence[Array | None] = [None] * len(views)
    for level in levels[-1:] if is_close else levels:
        voxel_mm = max(level.voxel_mm * domain.size, domain.voxel_mm(views))
        shortest_mm = max(level.shortest_wave_mm * domain.size, 4 * voxel_mm)
        waves = Waves(box_mm, shortest_mm, cost.times(stiffness), domain.size)
        comparison = _Comparison(views, reference, domain, voxel_mm, shortest_mm / NODES_PER_WAVE)
        on_grid = waves.on(comparison.grid)
        current = np.array([waves.amplitudes(coarser) for coarser in amplitudes])
        for _ in range(level.steps):
            pulls = comparison.pulls([on_grid.field(own) for own in current])
            for own, (force, curvature) in zip(current, pulls, strict=True):
                own += waves.step(own, on_grid.project(force), curvature, level.solver_iterations)
            if reference is None:
                current -= current.mean(axis=0)
        amplitudes = list(current)
    grid = domain.field_grid
    return [grid.with_data(np.moveaxis(waves.on(grid).field(own), 0, -1)) for own in current]


class _Comparison:
    """The views and their reference on one grid, at one level of detail."""

    def __init__(
        self,
        views: Sequence[View],
        reference: View | None,
        domain: Domain,
        voxel_mm: float,
        node_mm: float,
    ) -> None:
        self.grid = domain.surround(voxel_mm)
        self._nodes = grid_around(self.grid.corners(), node_mm)
        self._to_nodes = _gaussians(self._nodes, self.grid, 0.45 * node_mm)
        # One voxel more is sampled than is compared, for the gradient.
        self._sampled = ndimage.binary_dilation(self.grid.data)
        self._points = self.grid.with_data(self._sampled).points_inside()
        resolution_mm = np.maximum(common_resolution_mm(views), voxel_mm)
        self._images = [view.blurred_like(resolution_mm) for view in views]
        self._seen = np.array([self._coverage(view) for view in views])
        if reference is None:
            self._reference, shared = None, self._seen.sum(axis=0) > 1
        else:
            shared = self._coverage(reference)
            self._reference = self._sample(reference.blurred_like(resolution_mm), 0, shared)
        window_mm = max(WINDOW_SD_MM * domain.size, NARROWEST_WINDOW_VOXELS * voxel_mm)
        masks = [ndimage.binary_erosion(seen & shared) & self.grid.data for seen in self._seen]
        self._windows = [_Windows(self.grid.with_data(mask), window_mm) for mask in masks]

    def pulls(self, fields: Sequence[Array]) -> list[tuple[Array, Volume]]:
        """For each view under its displacement: the force on each voxel, and the curvature."""
        moved = [
            self._sample(image, field[:, self._sampled].T, seen)
            for image, field, seen in zip(self._images, fields, self._seen, strict=True)
        ]
        reference = self._reference
        if reference is None:
            weights = np.where(self._seen, np.float32(1), np.float32(1e-6))
            reference = (weights * moved).sum(axis=0) / weights.sum(axis=0)
        # The reference's gradient has less noise than a view's, and none in common with the misfit.
        voxel_mm = np.float32(self.grid.voxel_mm[0])
        gradient = np.gradient(reference, voxel_mm)
        pulls = []
        for image, windows in zip(moved, self._windows, strict=True):
            # What a window's line would absorb of a shift can neither show nor resist that shift.
            rests, slopes = windows.regress([image, *gradient], reference)
            misfit, own = rests[0], slopes[0] * rests[1:]
            weight, unexplained = windows.weights(misfit)
            weighted = weight * own
            products = np.stack([weighted[a] * own[b] for a, b in _PAIRS])
            # Where the anatomies differ, a full step overshoots and the next one swings back.
            # This holds it to about half a voxel, as in Thirion's demons (1998).
            excess = np.maximum(unexplained - UNDAMPED_DIFFERENCE**2, 0)
            products[:3] += weight * excess / voxel_mm**2
            tensor = along_axes(self._to_nodes, products)
            curvature = self._nodes.with_data(np.moveaxis(tensor[_PAIR_AT], (0, 1), (3, 4)))
            pulls.append((weighted * misfit * np.float32(-self.grid.voxel_mm3), curvature))
        return pulls

    def _coverage(self, view: View) -> Array:
        seen = np.zeros(self.grid.shape, bool)
        seen[self._sampled] = view.covers(self._points)
        return seen

    def _sample(self, image: Volume, shift: Array | int, seen: Array) -> Array:
        """On the grid, with a mean of 1."""
        values = np.zeros(self.grid.shape, np.float32)
        values[self._sampled] = cubic_at(image, self._points + shift)
        if seen.sum() < MIN_VOXELS or not (level := np.abs(values[seen]).mean()) > 0:
            raise ScanError("Too little of the brain is in the image to measure its volumes.")
        return values / level


class _Windows:
    """Gaussian windows inside a mask. Their sums are smooth, so they are kept on a coarse grid."""

    def __init__(self, mask: Volume, sd_mm: float) -> None:
        coarse = grid_around(mask.corners(), 0.8 * sd_mm)
        # The two blurs add up to the window's own.
        self._down = _gaussians(coarse, mask, 0.85 * sd_mm)
        self._up = _gaussians(mask, coarse, 0.53 * sd_mm)
        self._mask = mask.data.astype(np.float32)
        self._filled = along_axes(self._down, self._mask[None])[0] + np.float32(1e-6)
        self._filled_fine = along_axes(self._up, self._filled[None])[0]

    def regress(self, images: Sequence[Array], reference: Array) -> tuple[Array, Array]:
        """For each image, at each voxel: what a line in `reference` leaves of it, and its slope."""
        other, square = self._means(reference, reference**2)
        own, products = self._means(*images), self._means(*(i * reference for i in images))
        variance, covariances = square - other**2, products - own * other
        overall = np.tensordot(covariances, self._filled, 3) / (
            np.vdot(variance, self._filled) + 1e-9
        )
        slopes = (covariances + overall[:, None, None, None] * FAINT_DETAIL**2) / (
            variance + FAINT_DETAIL**2
        )
        slopes, offsets = self._spread(*slopes), self._spread(*(own - slopes * other))
        return images - slopes * reference - offsets, slopes

    def weights(self, misfit: Array) -> tuple[Array, Array]:
        """Each voxel's weight, which is 1 unless its window fits badly, and its mean square."""
        (unexplained,) = self._means(misfit**2)
        inside = unexplained[self._filled >= self._filled.max() / 2]
        limit = FULL_WEIGHT_VARIANCES * max(float(np.median(inside)), SMALLEST_USUAL_DIFFERENCE**2)
        (unexplained,) = self._spread(unexplained)
        return self._mask * limit / np.maximum(unexplained, limit), unexplained

    def _means(self, *images: Array) -> Array:
        return along_axes(self._down, np.stack(images) * self._mask) / self._filled

    def _spread(self, *coarse: Array) -> Array:
        return along_axes(self._up, np.stack(coarse) * self._filled) / self._filled_fine


def _gaussians(to: Volume, source: Volume, sd_mm: float) -> list[Array]:
    """For each axis, the matrix that takes Gaussian means of `source` at the voxels of `to`."""
    matrices = []
    for here, there in zip(axis_positions(to), axis_positions(source), strict=True):
        distance = np.subtract.outer(here, there) / sd_mm
        weights = np.exp(-(distance**2) / 2) * (np.abs(distance) < 4)
        matrices.append((weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))
    return matrices
