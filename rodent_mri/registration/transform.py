"""Maps from the points of a fixed image to the matching points of a moving one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from nibabel import Nifti1Image

from atlases.nifti import ImageSource, read_array, read_header
from atlases.volume import Array, Volume, bounding_box, move_points

_RAS_TO_LPS = np.array([-1, -1, 1], np.float32)


@dataclass(frozen=True, eq=False)
class Transform:
    """Takes `point` to `matrix @ (point + displacement(point))`, all in true mm."""

    matrix: Array
    displacement: Volume | None = None

    def __call__(self, points: Array) -> Array:
        if self.displacement is not None:
            points = points + self.displacement.at(points, extend=True)
        return move_points(self.matrix, points)

    def pull(self, moving: Volume, grid: Volume, *, order: int = 1) -> Volume:
        """The moving image on a grid in the fixed space."""
        if self.displacement is None:
            return moving.moved(np.linalg.inv(self.matrix)).on(grid, order=order)
        return grid.with_data(moving.at(self(grid.points()), order=order))

    def pull_mask(self, mask: Volume, grid: Volume) -> Volume:
        """The voxels of `grid` that are mostly inside a mask in the moving space."""
        # The linear part says cheaply where the mask can be, which spares most of a fine grid.
        corners = move_points(
            np.linalg.inv(self.matrix), mask.cropped(bounding_box(mask)).corners()
        )
        reach_mm = 0.0 if self.displacement is None else np.abs(self.displacement.data).max()
        margin = np.ceil((reach_mm + mask.voxel_mm.max()) / grid.voxel_mm)
        indices = grid.indices(corners)
        low = np.clip(indices.min(axis=0) - margin, 0, grid.shape).astype(int)
        high = np.clip(indices.max(axis=0) + margin + 1, low, grid.shape).astype(int)
        box, inside = tuple(map(slice, low, high)), np.zeros(grid.shape, bool)
        if (high > low).all():
            shares = mask.with_data(mask.data.astype(np.float32))
            inside[box] = self.pull(shares, grid.cropped(box)).data >= 0.5
        return grid.with_data(inside)

    def inverse(self) -> "Transform":
        matrix = np.linalg.inv(self.matrix)
        if self.displacement is None:
            return Transform(matrix)
        points, back = self.displacement.points(), -self.displacement.data
        # Damped fixed-point steps, each only where the last one still moved something.
        active = np.ones(self.displacement.shape, bool)
        for _ in range(40):
            miss = back[active] + self.displacement.at(points[active] + back[active], extend=True)
            back[active] -= 0.8 * miss
            active[active] = np.abs(miss).max(axis=-1) > 0.002
            if not active.any():
                break
        field = self.displacement.with_data((back @ self.matrix[:3, :3].T).astype(np.float32))
        return Transform(matrix, field.moved(self.matrix))

    def jacobian(self) -> Callable[[Array], Array]:
        """A function of points: how many times larger a small volume there becomes."""
        scale = abs(np.linalg.det(self.matrix))
        if self.displacement is None:
            return lambda points: np.full(points.shape[:-1], scale)
        field = self.displacement
        # The triple product of a voxel's three edges, as they lie once they are displaced.
        a, b, c = (np.gradient(field.data, axis=n) + field.affine[:3, n] for n in range(3))
        local = np.einsum("...i,...i", np.cross(a, b), c) / np.linalg.det(field.affine[:3, :3])
        return lambda points: scale * field.with_data(local).at(points, extend=True).astype(float)


def transform_through(positions: Volume) -> Transform:
    """The transform that takes each voxel of a grid to the position (i, j, k, 3) that it holds."""
    points = positions.points()
    design = np.c_[points.reshape(-1, 3), np.ones(points[..., 0].size)]
    matrix = np.eye(4)
    matrix[:3] = np.linalg.solve(design.T @ design, design.T @ positions.data.reshape(-1, 3)).T
    rest = move_points(np.linalg.inv(matrix), positions.data) - points
    return Transform(matrix, positions.with_data(rest.astype(np.float32)))


def warp_image(transform: Transform) -> Nifti1Image:
    """The whole transform as one displacement field, which `antsApplyTransforms` reads."""
    field = transform.displacement
    if field is None:
        raise ValueError("A linear transform has no grid to be written on.")
    points = field.points()
    shift = move_points(transform.matrix, points + field.data) - points
    image = field.with_data((shift.astype(np.float32) * _RAS_TO_LPS)[:, :, :, None]).to_image()
    image.header.set_intent("vector")
    return image


def read_warp(source: ImageSource) -> Transform:
    field = Volume(read_array(source)[:, :, :, 0] * _RAS_TO_LPS, read_header(source).affine)
    return transform_through(field.with_data(field.points() + field.data))
