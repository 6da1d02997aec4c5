"""Cubic interpolation in numba, and the two loops that use it: resampling and realignment.

They share this file because numba's disk cache does not notice an edit to an imported function.
Frames are C-ordered (i, j, k) float32 arrays, and coordinates are in voxels.
"""

from typing import Any

import numpy as np
from numba import njit

from atlases.volume import Array

_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_inlined = njit(inline="always", fastmath=True, error_model="numpy")
f32: Any = np.float32


@_inlined
def _weights(t: float) -> tuple[float, float, float, float]:
    """Lagrange weights of the samples at -1, 0, 1 and 2, for a point at `t` in [0, 1)."""
    before, after, far = t + f32(1), t - f32(1), t - f32(2)
    return (
        t * after * far * f32(-1 / 6),
        before * after * far * f32(0.5),
        before * t * far * f32(-0.5),
        before * t * after * f32(1 / 6),
    )


@_inlined
def _sample(flat: Array, shape: tuple[int, int, int], x: float, y: float, z: float) -> float:
    """The value of a flattened frame at (x, y, z). Past its edge, the edge's value continues."""
    ni, nj, nk = shape
    x, y, z = min(max(x, 0.0), ni - 1.0), min(max(y, 0.0), nj - 1.0), min(max(z, 0.0), nk - 1.0)
    i, j, k = int(x), int(y), int(z)
    wi, wj, wk = _weights(f32(x - i)), _weights(f32(y - j)), _weights(f32(z - k))
    total = f32(0)
    if 1 <= i < ni - 2 and 1 <= j < nj - 2 and 1 <= k < nk - 2:
        for a in range(4):
            plane = f32(0)
            for b in range(4):
                # Unsigned, so that numba does not test each index for a negative value.
                at = np.uint64(((i + a - 1) * nj + j + b - 1) * nk + k - 1)
                plane += wj[b] * (
                    wk[0] * flat[at]
                    + wk[1] * flat[at + np.uint64(1)]
                    + wk[2] * flat[at + np.uint64(2)]
                    + wk[3] * flat[at + np.uint64(3)]
                )
            total += wi[a] * plane
        return total
    for a in range(4):
        for b in range(4):
            row = (min(max(i + a - 1, 0), ni - 1) * nj + min(max(j + b - 1, 0), nj - 1)) * nk
            for c in range(4):
                total += wi[a] * wj[b] * wk[c] * flat[row + min(max(k + c - 1, 0), nk - 1)]
    return total


@_compiled
def sample_frame(frame: Array, matrix: Array, points: Array, values: Array) -> None:
    """Fill `values` with the frame at `matrix @ point`, for points of shape (n, 3)."""
    flat, m = frame.ravel(), matrix
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        values[n] = _sample(
            flat,
            frame.shape,
            m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
            m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
            m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
        )


@_compiled
def soften(frame: Array) -> Array:
    """The frame under a [1, 2, 1] / 4 kernel along each axis; a new array."""
    ni, nj, nk = frame.shape
    first, second = np.empty_like(frame), np.empty_like(frame)
    for i in range(ni):
        below, above = frame[max(i - 1, 0)], frame[min(i + 1, ni - 1)]
        for j in range(nj):
            for k in range(nk):
                first[i, j, k] = below[j, k] + f32(2) * frame[i, j, k] + above[j, k]
        for j in range(nj):
            back, front = first[i, max(j - 1, 0)], first[i, min(j + 1, nj - 1)]
            for k in range(nk):
                second[i, j, k] = back[k] + f32(2) * first[i, j, k] + front[k]
        for j in range(nj):
            row = second[i, j]
            for k in range(nk):
                total = row[max(k - 1, 0)] + f32(2) * row[k] + row[min(k + 1, nk - 1)]
                first[i, j, k] = total * f32(1 / 64)
    return first


def resample(frames: Array, matrices: Array, points: Array) -> Array:
    """Each frame at its own `matrix @ point`: (frames, points) from one cubic interpolation."""
    series = np.empty((len(frames), len(points)), np.float32)
    points = np.ascontiguousarray(points, np.float64)
    for frame, matrix, values in zip(frames, matrices, series, strict=True):
        sample_frame(np.ascontiguousarray(frame, np.float32), matrix, points, values)
    return series
