"""Steps along time in the scanner's own voxels. Frames are the first axis of every array."""

from itertools import pairwise

import numpy as np

from atlases.volume import Array

MAD_TO_SD = 1.4826
SPIKE_SD, CEILING_SD = 2.5, 4.0
SINC_TAPS = 4  # on each side
CHUNK_VOXELS = 1024


def count_unsteady_frames(signal: Array) -> int:
    """How many frames at the start are brighter than the steady state that follows them.

    `signal` is each frame's mean. A frame counts while it is 3.5 robust SDs above the next 50.
    """
    early = signal[:50]
    level = np.median(early)
    spread = max(MAD_TO_SD * np.median(np.abs(early - level)), 1e-3 * abs(level))
    return int(np.argmin(early > level + 3.5 * spread))


def stillest_frames(frames: Array, count: int = 15) -> slice:
    """The stretch of frames that change least from one to the next: their median is sharp."""
    coarse = frames[:, ::2, ::2, ::2].reshape(len(frames), -1)
    change = np.array([np.abs(b - a.astype(np.float32)).mean() for a, b in pairwise(coarse)])
    change[change == 0] = change.max()  # blank or repeated frames are not a still head
    count = min(count, len(change))
    start = int(np.convolve(change, np.ones(count), "valid").argmin())
    return slice(start, start + count)


def correct_slice_timing(frames: Array, axis: int, shifts: Array) -> None:
    """Give each slice along `axis`, in place, the values that it had `shifts` frames later.

    The interpolation is a Lanczos-windowed sinc, with the run mirrored at its ends.
    """
    taps = np.arange(-SINC_TAPS, SINC_TAPS + 1)
    for plane, shift in zip(np.moveaxis(frames, axis, 0), shifts, strict=True):
        distance = taps - shift
        kernel = np.sinc(distance) * np.sinc(distance / SINC_TAPS) * (np.abs(distance) < SINC_TAPS)
        padded = np.pad(plane, [(SINC_TAPS, SINC_TAPS), (0, 0), (0, 0)], mode="reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(taps), axis=0)
        plane[...] = np.einsum("tijw,w->tij", windows, (kernel / kernel.sum()).astype(np.float32))


def despike(frames: Array, mask: Array) -> float:
    """Squash spikes in place, in the voxels of `mask`; returns the share of values changed.

    As in AFNI's 3dDespike, each voxel gets a robust smooth fit (a quadratic, and a sine and cosine
    for every 30 frames). A residual of s > 2.5 robust SDs becomes
    2.5 + 1.5 tanh((s - 2.5) / 1.5).
    """
    basis = _smooth_basis(len(frames))
    flat = np.reshape(frames, (len(frames), -1), copy=False)
    inside, changed = np.flatnonzero(mask), 0
    for start in range(0, len(inside), CHUNK_VOXELS):
        voxels = inside[start : start + CHUNK_VOXELS]
        series = np.ascontiguousarray(flat[:, voxels].T)
        residual, sd = _robust_residuals(series, basis)
        rows, times = np.nonzero(np.abs(residual) > SPIKE_SD * sd)
        spikes, sd = residual[rows, times], sd[rows, 0]
        room = CEILING_SD - SPIKE_SD
        squashed = SPIKE_SD + room * np.tanh((np.abs(spikes) / sd - SPIKE_SD) / room)
        flat[times, voxels[rows]] += np.sign(spikes) * squashed * sd - spikes
        changed += len(rows)
    return changed / max(len(inside) * len(frames), 1)


def _smooth_basis(frames: int) -> Array:
    time = np.arange(frames) / frames
    angles = 2 * np.pi * np.outer(time, np.arange(1, round(frames / 30) + 1))
    return np.linalg.qr(np.c_[np.vander(time, 3), np.sin(angles), np.cos(angles)])[0].astype("f4")


def _robust_residuals(series: Array, basis: Array) -> tuple[Array, Array]:
    """Residuals (voxels, frames) from a fit that spikes do not pull, and their robust SDs.

    The first fit is to the series without its gross outliers. Each later one is to the clipped
    residuals (Huber's pseudo-observations).
    """
    some = series[:, :: max(series.shape[1] // 64, 1)]
    level = np.median(some, axis=1, keepdims=True)
    series, gross = series - level, 4 * _robust_sd(some - level)
    residual = series - np.clip(series, -gross, gross) @ basis @ basis.T
    limit = 2 * _robust_sd(residual)
    for _ in range(3):
        residual -= np.clip(residual, -limit, limit) @ basis @ basis.T
    return residual, _robust_sd(residual)


def _robust_sd(residual: Array) -> Array:
    middle = residual.shape[1] // 2
    median = np.partition(np.abs(residual), middle, axis=1)[:, middle, None]
    return np.maximum(np.float32(MAD_TO_SD) * median, np.float32(1e-12))
