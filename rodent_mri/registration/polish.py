"""The fine detail of a warp, fitted to the local agreement of two images.

Within a small window one image is taken to be a straight-line function of the other, of either
sign, so neither a coil's bias nor a difference in contrast matters (Cachier and Pennec, 2000).

SyN takes a small step down the gradient at a time, and nothing but stopping keeps it from fitting
noise. Here the warp is a sum of cosines that pays for its bending (Ashburner and Friston, 1999),
so there is a best warp, and L-BFGS reaches it in a few dozen steps.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numba import njit
from scipy import fft, ndimage
from scipy.optimize import minimize

from atlases.volume import Array, Volume, move_points
from rodent_mri.registration.target import Target

# Lengths are for a rat. The stiffness was chosen on simulated warps of 4 to 18 mm in wavelength.
SHORTEST_WAVE_MM = 2.5
STIFFNESS = 1.0
DATA_CURVATURE = 0.3  # roughly the cost's, per mm² and voxel; it only conditions the search

WINDOW_SD_VOXELS = 1.0
NOISE_FLOOR = 0.01  # of the brightness: fainter detail counts for little
CERTAINTY = 0.9  # no window is trusted to explain more of its variance than this


def along_axes(matrices: Sequence[Array], data: Array) -> Array:
    """Apply one matrix along each of the last three axes of (n, i, j, k)."""
    first, second, third = matrices
    data = second @ (data.reshape(-1, data.shape[3]) @ third.T).reshape(*data.shape[:3], -1)
    flat = first @ data.reshape(*data.shape[:2], -1)
    return flat.reshape(len(data), len(first), *data.shape[2:])


class Disagreement:
    """The cost of laying `moving` on the voxels of `fixed` that are in `mask`."""

    def __init__(self, fixed: Volume, mask: Array, moving: Volume) -> None:
        self.mask, self.points = mask, fixed.with_data(mask).points_inside()
        self._places = np.flatnonzero(mask)
        self._windows = [_window(size) for size in mask.shape]
        self._weight = self._summed(np.ones((1, len(self.points))))[0]
        self._fixed = fixed.data[mask] / np.mean(np.abs(fixed.data[mask]))
        self._mean, square = self._summed(np.stack([self._fixed, self._fixed**2])) / self._weight
        self._variance = square - self._mean**2 + NOISE_FLOOR**2
        self._to_indices = np.linalg.inv(moving.affine)
        level = np.mean(np.abs(moving.at(self.points, order=0, extend=True)))
        self._spline = ndimage.spline_filter(moving.data / level, 3, np.float32, "nearest")

    def __call__(self, points: Array) -> tuple[float, Array]:
        """The mean cost if `self.points` lie at `points` (n, 3), and its gradient there.

        A window costs log(1 - r²) / 2, which is minus its mutual information.
        """
        indices = np.ascontiguousarray(move_points(self._to_indices, points), np.float64)
        moving, slopes = _values_and_slopes(self._spline, indices)
        fixed = self._fixed
        sums = self._summed(np.stack([moving, moving**2, moving * fixed]))
        mean, square, product = sums / self._weight
        variance, covariance = square - mean**2 + NOISE_FLOOR**2, product - mean * self._mean
        gain = CERTAINTY * covariance / (variance * self._variance)
        unexplained = 1 - gain * covariance
        with_fixed = gain / (unexplained * self._weight)
        with_moving = with_fixed * covariance / variance
        a, b, c = self._summed(
            np.stack([with_fixed, with_moving, with_fixed * self._mean - with_moving * mean])
        )
        pull = (b * moving - a * fixed + c) / len(moving)
        cost = np.log(unexplained).mean(dtype=float) / 2
        return float(cost), pull[:, None] * slopes @ self._to_indices[:3, :3]

    def _summed(self, values: Array) -> Array:
        """Each row's sums over the window around each point."""
        grid = np.zeros((len(values), self.mask.size), np.float32)
        for row, own in zip(grid, values, strict=True):
            row[self._places] = own
        sums = along_axes(self._windows, grid.reshape(-1, *self.mask.shape))
        return sums.reshape(len(values), -1).take(self._places, axis=1)


def polish_warp(cost: Disagreement, target: Target, start: Array, iterations: int) -> Volume:
    """The displacement (i, j, k, 3) in mm on the target's grid, improved from `start`."""
    waves, bending = _cosines(target)
    back, places = [wave.T for wave in waves], np.flatnonzero(cost.mask)
    # In these units every coefficient has about the same curvature, however stiff its wave is.
    unit_mm = target.size / np.sqrt(bending + DATA_CURVATURE)
    penalty = np.tile((bending / (bending + DATA_CURVATURE)).ravel(), 3)

    def field(amounts: Array) -> Array:
        return along_axes(waves, (amounts.reshape(3, *bending.shape) * unit_mm).astype(np.float32))

    def objective(amounts: Array) -> tuple[float, Array]:
        value, pulls = cost(cost.points + field(amounts).reshape(3, -1).take(places, axis=1).T)
        forces = np.zeros((3, cost.mask.size), np.float32)
        forces[:, places] = len(places) * pulls.T
        gradient = along_axes(back, forces.reshape(3, *cost.mask.shape)) * unit_mm
        restoring = penalty * amounts
        return len(places) * value + float(amounts @ restoring) / 2, gradient.ravel() + restoring

    first = along_axes(back, np.moveaxis(start, -1, 0).astype(np.float32)) / unit_mm
    best, _ = _minimise(objective, first.ravel(), iterations)
    return target.image.with_data(np.ascontiguousarray(np.moveaxis(field(best), 0, -1)))


def _cosines(target: Target) -> tuple[list[Array], Array]:
    """Orthonormal cosines along each axis, and the bending energy of each product of three."""
    waves, squares = [], []
    for voxels, length_mm in zip(
        target.image.shape, target.image.extent_mm / target.size, strict=True
    ):
        count = min(voxels, int(2 * length_mm / SHORTEST_WAVE_MM) + 1)
        waves.append(fft.idct(np.eye(voxels, count, dtype=np.float32), axis=0, norm="ortho"))
        squares.append((np.pi * np.arange(count) / length_mm) ** 2)
    along_i, along_j, along_k = np.ix_(*squares)
    return waves, STIFFNESS * (along_i + along_j + along_k) ** 2


def _minimise(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    iterations: int,
    tolerance: float = 1e-7,
) -> tuple[Array, float]:
    options = {"maxiter": iterations, "maxcor": 6, "ftol": tolerance}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return found.x, float(found.fun)


def _window(size: int) -> Array:
    distance = np.subtract.outer(np.arange(size), np.arange(size)) / WINDOW_SD_VOXELS
    return (np.exp(-(distance**2) / 2) * (np.abs(distance) <= 3)).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _values_and_slopes(spline: Array, indices: Array) -> tuple[Array, Array]:
    """A cubic B-spline and its derivatives at (n, 3). Past its edge, the edge's value continues."""
    values, slopes = np.empty(len(indices), np.float32), np.empty((len(indices), 3), np.float32)
    weight, rate, at = np.empty((3, 4)), np.empty((3, 4)), np.empty((3, 4), np.uint64)
    for n in range(len(indices)):
        for axis in range(3):
            last = spline.shape[axis] - 1
            x = min(max(indices[n, axis], 0.0), last)
            t, inside = x - int(x), 1.0 if x == indices[n, axis] else 0.0
            s = 1 - t
            weight[axis, 0], weight[axis, 1] = s * s * s / 6, 2 / 3 - t * t * (1 - t / 2)
            weight[axis, 3], weight[axis, 2] = t * t * t / 6, 2 / 3 - s * s * (1 - s / 2)
            rate[axis, 0], rate[axis, 1] = -inside * s * s / 2, inside * t * (1.5 * t - 2)
            rate[axis, 3], rate[axis, 2] = inside * t * t / 2, -inside * s * (1.5 * s - 2)
            for tap in range(4):
                at[axis, tap] = min(max(int(x) + tap - 1, 0), last)
        total = along_i = along_j = along_k = 0.0
        for a in range(4):
            for b in range(4):
                row = row_rate = 0.0
                for c in range(4):
                    coefficient = spline[at[0, a], at[1, b], at[2, c]]
                    row += weight[2, c] * coefficient
                    row_rate += rate[2, c] * coefficient
                total += weight[0, a] * weight[1, b] * row
                along_i += rate[0, a] * weight[1, b] * row
                along_j += weight[0, a] * rate[1, b] * row
                along_k += weight[0, a] * weight[1, b] * row_rate
        values[n], slopes[n, 0], slopes[n, 1], slopes[n, 2] = total, along_i, along_j, along_k
    return values, slopes
