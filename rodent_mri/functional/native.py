"""A run in the scanner's voxels: motion, echo combination, slice timing and despiking."""

from dataclasses import dataclass

import numpy as np

from atlases.nifti import read_array
from atlases.volume import Array, Volume, bounding_box, dilated
from rodent_mri.errors import ScanError
from rodent_mri.functional.cubic import resample
from rodent_mri.functional.echoes import (
    MIN_ICA_ECHOES,
    EchoFit,
    IcaComponents,
    find_components,
    fit_echoes,
)
from rodent_mri.functional.motion import estimate_motion, motion_mask
from rodent_mri.functional.temporal import (
    correct_slice_timing,
    count_unsteady_frames,
    despike,
    stillest_frames,
)
from rodent_mri.inputs.acquisition import MIN_FRAMES, Acquisition
from rodent_mri.options import FunctionalOptions

FRAMES_IN_MEAN = 24
Box = tuple[slice, ...]
_REVERSED = [2, 1, 0, 3]


@dataclass(frozen=True, eq=False)
class NativeRun:
    """The steady frames, cropped to the brain. Axes are reversed, which is the order on disk."""

    frames: Array  # (frames, k, j, i)
    mean: Volume  # realigned; its affine goes with the reversed axes
    motion: Array  # (frames, 4, 4), in world mm
    skipped: int  # frames at the start that were dropped or not at steady state
    echo_fit: EchoFit | None
    despiked_fraction: float
    components: IcaComponents | None  # if ICA was asked for

    def at(self, points: Array) -> Array:
        """(frames, points) at points of the reference, in one cubic interpolation."""
        return resample(self.frames, np.linalg.inv(self.mean.affine) @ self.motion, points)


@dataclass(frozen=True, eq=False)
class FirstEcho:
    """The shortest echo has most signal and least BOLD, so it serves for motion and alignment."""

    frames: Array  # (steady frames, k, j, i), as stored
    reference: Volume  # the median of its stillest stretch
    skipped: int


def read_first_echo(acquisition: Acquisition, drop_frames: int) -> FirstEcho:
    frames = read_array(acquisition.echoes[0]).T
    skipped = max(drop_frames, count_unsteady_frames(frames[:50].mean(axis=(1, 2, 3))))
    if len(frames) - skipped < MIN_FRAMES // 2:
        raise ScanError(f"Leaving out the first {skipped} of {len(frames)} frames leaves too few.")
    frames = frames[skipped:]
    still = np.median(frames[stillest_frames(frames)], axis=0).astype(np.float32)
    return FirstEcho(frames, Volume(still, acquisition.header.affine[:, _REVERSED]), skipped)


def prepare_run(
    first: FirstEcho,
    mask: Array,
    acquisition: Acquisition,
    options: FunctionalOptions,
) -> NativeRun:
    """Everything up to the resampling. `mask` is the brain in `first.reference`.

    The later echoes are read one at a time, and kept only around the brain.
    """
    reference, skipped = first.reference, first.skipped
    brain = reference.with_data(mask)
    if not brain.data.any():
        raise ScanError("None of the brain lies in the run's field of view.")
    margin_mm = 3 * reference.voxel_mm.max()
    box = bounding_box(brain, margin_mm)
    reference, brain = reference.cropped(box), brain.cropped(box)
    echoes = [np.ascontiguousarray(first.frames[(slice(None), *box)])]
    motion = estimate_motion(echoes[0], reference, motion_mask(brain))
    for image in acquisition.echoes[1:]:
        echoes.append(np.ascontiguousarray(read_array(image, box[::-1]).T[skipped:]))
    means = np.stack([_realigned_mean(frames, motion, reference) for frames in echoes])
    fit = fit_echoes(means, acquisition.echo_seconds, brain.data) if len(echoes) > 1 else None
    even = np.full(means.shape, 1 / len(echoes), np.float32)
    weights = fit.weights if fit and options.echoes == "t2star" else even
    frames = _combined(echoes, weights)
    components = None
    if options.ica_denoising and len(echoes) >= MIN_ICA_ECHOES:
        timed = (_at_one_time(e.astype(np.float32), box, acquisition, options) for e in echoes)
        matrices, points = np.linalg.inv(brain.affine) @ motion, brain.points_inside()
        realigned = (resample(echo, matrices, points) for echo in timed)
        components = find_components(realigned, acquisition.echo_seconds, brain)
    del echoes
    _at_one_time(frames, box, acquisition, options)
    # ICA's components are fitted to the series as tedana saw it, spikes and all.
    squash = options.despike and not components
    despiked = despike(frames, dilated(brain, margin_mm).data) if squash else 0.0
    mean = reference.with_data((weights * means).sum(axis=0))
    return NativeRun(frames, mean, motion, skipped, fit, despiked, components)


def _at_one_time(
    frames: Array, box: Box, acquisition: Acquisition, options: FunctionalOptions
) -> Array:
    """Correct slice timing in place, if it is wanted and known. `frames` were cropped to `box`."""
    if options.slice_timing and acquisition.slice_seconds is not None:
        axis = 2 - acquisition.slice_axis
        times = acquisition.slice_seconds[box[axis]]
        middle = (acquisition.slice_seconds.min() + acquisition.slice_seconds.max()) / 2
        correct_slice_timing(frames, 1 + axis, (middle - times) / acquisition.tr_seconds)
    return frames


def _realigned_mean(frames: Array, motion: Array, grid: Volume) -> Array:
    """From frames spread over the run: enough for a T2* map, at a fraction of the work."""
    chosen = np.unique(np.linspace(0, len(frames) - 1, FRAMES_IN_MEAN).astype(int))
    matrices = np.linalg.inv(grid.affine) @ motion[chosen]
    values = resample(frames[chosen], matrices, grid.points().reshape(-1, 3))
    return values.mean(axis=0).reshape(grid.shape)


def _combined(echoes: list[Array], weights: Array) -> Array:
    combined = np.zeros(echoes[0].shape, np.float32)
    for number, frame in enumerate(combined):
        for echo, weight in zip(echoes, weights, strict=True):
            frame += weight * echo[number]
    return combined
