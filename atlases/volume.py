"""A 3D image and where it lies. World coordinates are true millimetres, x towards the right."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Array = NDArray[Any]
FWHM_PER_SIGMA = 2.3548200450309493


def move_points(matrix: Array, points: Array) -> Array:
    """Apply a 4 x 4 matrix to points of shape (..., 3)."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def translation(shift: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, 3] = shift
    return matrix


@dataclass(frozen=True, eq=False)
class Volume:
    """An array of voxels, and where it lies.

    Parameters
    ----------
    data
        The voxels, (i, j, k) or (i, j, k, components).
    affine
        The 4 x 4 matrix that takes indices to world coordinates, in true mm.

    Examples
    --------
    >>> cube = Volume(np.ones((4, 4, 4), bool), np.diag([0.5, 0.5, 0.5, 1]))
    >>> cube.extent_mm.tolist(), cube.to_image().shape
    ([2.0, 2.0, 2.0], (4, 4, 4))
    """

    data: Array
    affine: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[:3]

    @property
    def voxel_mm(self) -> Array:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    @property
    def extent_mm(self) -> Array:
        return self.voxel_mm * self.shape

    def with_data(self, data: Array) -> "Volume":
        return Volume(data, self.affine)

    def unmasked(self, values: Array, outside: float = 0.0) -> "Volume":
        """An image of `values`, (voxels, ...), which has one row for each voxel of this mask."""
        data = np.full((*self.shape, *values.shape[1:]), outside, np.float32)
        data[self.data] = values
        return self.with_data(data)

    def to_image(self) -> nib.Nifti1Image:
        """This volume as a nibabel image, for nilearn and for saving. A mask becomes 0 and 1."""
        data = self.data.astype(np.uint8) if self.data.dtype == bool else self.data
        image = nib.Nifti1Image(data, self.affine, dtype=data.dtype)
        image.header.set_qform(self.affine, code="aligned")
        image.header.set_xyzt_units("mm", "sec")
        return image

    def moved(self, matrix: Array) -> "Volume":
        """The same voxels, carried elsewhere by a 4 x 4 matrix."""
        return Volume(self.data, matrix @ self.affine)

    def points(self) -> Array:
        """The world position of every voxel, (i, j, k, 3)."""
        return move_points(self.affine, np.moveaxis(np.indices(self.shape), 0, -1))

    def points_inside(self) -> Array:
        """The world positions of the non-zero voxels, (voxels, 3), in the order of `data[mask]`."""
        return move_points(self.affine, np.argwhere(self.data))

    def corners(self) -> Array:
        return move_points(self.affine, np.array(list(product(*[(0, n - 1) for n in self.shape]))))

    def indices(self, points: Array) -> Array:
        return move_points(np.linalg.inv(self.affine), points)

    def covers(self, points: Array) -> Array:
        """Whether each point lies in the field of view."""
        indices = self.indices(points)
        return np.all((indices >= -0.5) & (indices <= np.array(self.shape) - 0.5), axis=-1)

    def at(self, points: Array, *, order: int = 1, extend: bool = False) -> Array:
        """Values at world points. Outside the field of view: zero, or the edge's if `extend`."""
        indices = np.moveaxis(self.indices(points), -1, 0)
        output = np.float32 if order else self.data.dtype

        def sample(data: Array) -> Array:
            values = ndimage.map_coordinates(data, indices, output, order=order, mode="nearest")
            return values if extend else values * self.covers(points)

        if self.data.ndim == 3:
            return sample(self.data)
        return np.stack([sample(part) for part in np.moveaxis(self.data, -1, 0)], axis=-1)

    def on(self, grid: "Volume", *, order: int = 1, extend: bool = False) -> "Volume":
        """This image on the voxels of `grid`."""
        to_own_indices = np.linalg.inv(self.affine) @ grid.affine

        def sample(data: Array, order: int, mode: str) -> Array:
            output = np.float32 if order else data.dtype
            return ndimage.affine_transform(
                data, to_own_indices, output_shape=grid.shape, output=output, order=order, mode=mode
            )

        values = sample(self.data, order, "nearest")
        if not extend:
            values *= sample(np.ones(self.shape, bool), 0, "grid-constant")
        return grid.with_data(values)

    def smoothed(self, fwhm_mm: float | Array) -> "Volume":
        sigma = fwhm_mm / FWHM_PER_SIGMA / self.voxel_mm
        data = self.data.astype(np.float32, copy=False)
        return self.with_data(ndimage.gaussian_filter(data, sigma, mode="nearest", truncate=3))

    def blurred_to(self, voxel_mm: float) -> "Volume":
        """Without detail finer than `voxel_mm`, so that sampling at that size does not alias."""
        blurred = self.smoothed(np.sqrt(np.maximum(voxel_mm**2 - self.voxel_mm**2, 0)))
        return blurred.thinned_to(voxel_mm * 0.75)

    def thinned_to(self, voxel_mm: float) -> "Volume":
        """Every n-th voxel, with n as large as leaves voxels no bigger than `voxel_mm`."""
        steps = np.maximum(np.floor(voxel_mm / self.voxel_mm + 1e-6), 1).astype(int)
        data = self.data[tuple(slice(None, None, step) for step in steps)]
        return Volume(np.ascontiguousarray(data), self.affine @ np.diag([*steps, 1]))

    def cropped(self, box: tuple[slice, ...]) -> "Volume":
        start = np.array([side.start for side in box])
        return Volume(self.data[box], self.affine @ translation(start))


def bounding_box(mask: Volume, margin_mm: float = 0.0) -> tuple[slice, ...]:
    """The slices that hold every non-zero voxel and a margin, as far as the image goes."""
    (tight,) = ndimage.find_objects((mask.data != 0).astype(np.uint8))
    margins = np.ceil(margin_mm / mask.voxel_mm).astype(int)
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, size))
        for side, margin, size in zip(tight, margins, mask.shape, strict=True)
    )


def without_padding(image: Volume) -> Volume:
    """Without the blank slices at its ends, which would pass for the edge of the head.

    Those around a stripped brain stay: it tapers, where a scan stops at a full slice.
    """
    if not image.data.any():
        return image
    box = []
    for axis, side in enumerate(bounding_box(image)):
        first, last = (image.data.take(n, axis).astype(bool) for n in (side.start, side.stop - 1))
        start = side.start if first.mean() > 0.5 else 0
        box.append(slice(start, side.stop if last.mean() > 0.5 else None))
    return image.cropped(tuple(box))


def grid_around(points: Array, voxel_mm: float, margin_mm: float = 0.0) -> Volume:
    """An empty grid of cubic voxels along the world's axes, centred on `points` (n, 3)."""
    low, high = points.min(axis=0) - margin_mm, points.max(axis=0) + margin_mm
    shape = np.ceil((high - low) / voxel_mm - 1e-4).astype(int) + 1
    origin = (low + high - (shape - 1) * voxel_mm) / 2
    return Volume(np.zeros(shape, bool), translation(origin) @ np.diag([voxel_mm] * 3 + [1]))


def mask_on(mask: Volume, grid: Volume) -> Volume:
    """The voxels of `grid` that are mostly inside `mask`."""
    return grid.with_data(mask.with_data(mask.data.astype(np.float32)).on(grid).data >= 0.5)


def dilated(mask: Volume, distance_mm: float) -> Volume:
    away_mm = ndimage.distance_transform_edt(~mask.data, sampling=mask.voxel_mm)
    return mask.with_data(away_mm <= distance_mm + 1e-4)


def eroded(mask: Volume, distance_mm: float) -> Volume:
    return mask.with_data(~dilated(mask.with_data(~mask.data), distance_mm).data)
