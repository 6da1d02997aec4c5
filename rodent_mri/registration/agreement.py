"""How well two images agree in small windows, and how each point should move to improve that.

Within a window one image is taken to be a straight-line function of the other, of either sign. So
neither a coil's bias nor a difference in contrast matters (Cachier and Pennec, 2000).
"""

from collections.abc import Sequence

import numpy as np
from numba import njit
from scipy import ndimage

from atlases.volume import Array, Volume, move_points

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
