"""Multi-echo resting-state runs with known correlations, motion, spikes and nuisance signals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from nibabel import Nifti1Image
from scipy import signal
from scipy.spatial.transform import Rotation

from atlases.volume import Array, Volume
from rodent_mri.simulation.head import (
    Head,
    brain_box,
    coil_gain,
    field_of_view,
    look_up,
    through_voxel,
)

R2STAR_PER_SECOND = 1 / 0.025


@dataclass(frozen=True)
class Scanner:
    """The acquisition. The defaults are those of Zühlsdorff (2022), but for the length."""

    voxel_mm: float = 0.45
    frames: int = 400
    tr_seconds: float = 1.832
    echo_seconds: tuple[float, ...] = (0.0055, 0.0165, 0.027)
    interleaved: bool = False  # otherwise all the slices of a frame are taken at once
    snr: float = 60.0  # of the first echo
    falloff: float = 2.0


@dataclass(frozen=True)
class Disturbances:
    """Sizes of signals are SDs of R2*, in 1/s."""

    poses: int = 6
    motion_mm: float = 0.08  # the SD of a jump between poses
    breathing_mm: float = 0.004
    spikes: int = 4
    unsteady_frames: int = 3
    global_signal: float = 0.3
    tissue_signal: float = 0.5
    artefacts: int = 0  # wide patches whose brightness wanders by 1%, alike in every echo


@dataclass(frozen=True, eq=False)
class SimulatedRun:
    echoes: list[Array]  # each (i, j, k, frames), int16
    affine: Array
    scanner: Scanner
    slice_seconds: Array
    motion: Array  # (frames, 4, 4): where the head's points are in each frame
    spike_frames: Array

    @property
    def images(self) -> list[Nifti1Image]:
        """A 4D image for each echo."""
        return [Volume(echo, self.affine).to_image() for echo in self.echoes]


def source_masks(
    head: Head, regions: Mapping[tuple[str, str], Sequence[int]], midline_mm: float = 0.0
) -> list[Array]:
    """A mask on the atlas's grid for each (region, side) and its label ids."""
    labels = head.atlas.labels
    x_mm = np.tensordot(labels.affine[0, :3], np.indices(labels.shape), 1) + labels.affine[0, 3]
    sides = {"left": x_mm < midline_mm, "right": x_mm >= midline_mm, "both": True}
    return [np.isin(labels.data, ids) & sides[side] for (_, side), ids in regions.items()]


def correlated_signals(
    correlation: Array, frames: int, tr_seconds: float, random: np.random.Generator
) -> Array:
    """(frames, n) slow signals with unit SD, whose sample correlation is exactly `correlation`."""
    band = signal.butter(4, (0.015, 0.08), "bandpass", fs=1 / tr_seconds, output="sos")
    slow = signal.sosfiltfilt(band, random.normal(size=(3 * frames, len(correlation))), axis=0)
    slow = slow[frames:-frames]
    white = np.linalg.qr(slow - slow.mean(axis=0))[0] * np.sqrt(frames)
    return white @ np.linalg.cholesky(correlation).T


def simulate_run(
    head: Head,
    sources: Sequence[Array],
    correlation: Array,
    seed: int | Sequence[int],
    *,
    tissues: Sequence[Array] = (),
    scanner: Scanner | None = None,
    disturbances: Disturbances | None = None,
) -> SimulatedRun:
    """A run in which R2* in each of the `sources` masks varies by 1/s with the given correlation.

    On top of that the whole brain shares a global signal, and each of `tissues` has its own. The
    head jumps between poses under a coil that stays put.
    """
    scanner, trouble = scanner or Scanner(), disturbances or Disturbances()
    random, atlas = np.random.default_rng(seed), head.atlas
    affine, points = field_of_view(atlas, scanner.voxel_mm)
    masks = [*sources, atlas.mask.data, *tissues]
    sizes = [1.0] * len(sources) + [trouble.global_signal] + [trouble.tissue_signal] * len(tissues)
    joint = np.eye(len(masks))
    joint[: len(sources), : len(sources)] = correlation
    signals = correlated_signals(joint, scanner.frames, scanner.tr_seconds, random)
    slice_seconds = _slice_seconds(points.shape[2], scanner)
    by_slice = _at_slice_times(signals * sizes, slice_seconds, scanner.tr_seconds)
    maps = [_blurred_box(mask, atlas.labels.affine, scanner.voxel_mm) for mask in masks]
    template = through_voxel(atlas.template.data, atlas.template.affine, scanner.voxel_mm)
    template /= np.percentile(template, 90)
    poses, pose_of_frame = _poses(brain_box(atlas).mean(axis=0), scanner.frames, trouble, random)
    breaths = trouble.breathing_mm * random.normal(size=scanner.frames).astype(np.float32)
    gain = 1000 * coil_gain(points, scanner.falloff).astype(np.float32)
    shape = (scanner.frames, *points.shape[:3])
    echoes = [np.empty(shape, np.float32) for _ in scanner.echo_seconds]
    for number, pose in enumerate(poses):
        frames = np.flatnonzero(pose_of_frame == number)
        in_atlas = head.to_atlas((points - pose[:3, 3]) @ pose[:3, :3])
        tissue = np.maximum(look_up(template, atlas.template.affine, in_atlas, order=3), 0)
        shares = np.stack([look_up(*box, in_atlas) for box in maps])
        change = np.einsum("ktn,nijk->tijk", by_slice[:, frames], shares, optimize=True)
        rate = R2STAR_PER_SECOND / (0.4 + 0.6 * np.minimum(tissue, 2))
        for echo, seconds in zip(echoes, scanner.echo_seconds, strict=True):
            still = (tissue * np.exp(-seconds * rate)).astype(np.float32)
            slope = np.gradient(still, scanner.voxel_mm, axis=2)
            breathing = still - breaths[frames, None, None, None] * slope
            echo[frames] = gain * breathing * np.exp(-seconds * change)
    motion = poses[pose_of_frame]
    motion[:, 2, 3] += breaths
    spikes = _disturb(echoes, trouble, random)
    _add_artefacts(echoes, points, head, trouble.artefacts, scanner.tr_seconds, random)
    noise = np.float32(1000 * np.exp(-scanner.echo_seconds[0] * R2STAR_PER_SECOND) / scanner.snr)
    stored = [
        np.abs(echo + noise * random.standard_normal(shape, np.float32)).astype(np.int16)
        for echo in echoes
    ]
    stored = [np.moveaxis(echo, 0, -1) for echo in stored]
    return SimulatedRun(stored, affine, scanner, slice_seconds, motion, spikes)


def _blurred_box(mask: Array, affine: Array, voxel_mm: float) -> tuple[Array, Array]:
    """A mask as a voxel sees it, cut down to where it is not zero, and the affine of that box."""
    inside = np.argwhere(mask)
    margin = int(1.5 * voxel_mm / np.linalg.norm(affine[:3, :3], axis=0).min()) + 1
    low, high = np.maximum(inside.min(axis=0) - margin, 0), inside.max(axis=0) + margin + 1
    moved = affine.copy()
    moved[:3, 3] += affine[:3, :3] @ low
    return through_voxel(mask[tuple(map(slice, low, high))], affine, voxel_mm), moved


def _slice_seconds(slices: int, scanner: Scanner) -> Array:
    order = np.argsort(np.r_[0:slices:2, 1:slices:2])
    return order * scanner.tr_seconds / slices if scanner.interleaved else np.zeros(slices)


def _at_slice_times(signals: Array, slice_seconds: Array, tr_seconds: float) -> Array:
    """(slices, frames, n): the signals when each slice is taken, by a shift of Fourier phase."""
    frames = len(signals)
    spectrum = np.fft.rfft(np.r_[signals, signals[::-1]], axis=0)
    delays = slice_seconds - slice_seconds.max() / 2
    phase = np.exp(2j * np.pi * np.outer(delays, np.fft.rfftfreq(2 * frames, tr_seconds)))
    return np.fft.irfft(spectrum * phase[..., None], axis=1)[:, :frames].astype(np.float32)


def _poses(
    centre: Array, frames: int, trouble: Disturbances, random: np.random.Generator
) -> tuple[Array, Array]:
    walk = np.cumsum(random.normal(0, trouble.motion_mm, (trouble.poses, 6)), axis=0)
    poses = np.tile(np.eye(4), (trouble.poses, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(walk[:, 3:] / 15).as_matrix()
    poses[:, :3, 3] = centre - poses[:, :3, :3] @ centre + walk[:, :3]
    jumps = random.choice(np.arange(1, frames), trouble.poses - 1, replace=False)
    return poses, np.searchsorted(np.sort(jumps), np.arange(frames), side="right")


def _disturb(echoes: list[Array], trouble: Disturbances, random: np.random.Generator) -> Array:
    """Brighten the first frames, and stripe a few as a spike in k-space does. Returns those few."""
    frames, width = echoes[0].shape[:2]
    spikes = np.sort(random.choice(np.arange(15, frames), trouble.spikes, replace=False))
    for frame in spikes:
        stripes = 1 + 0.2 * np.cos(random.uniform(0.8, 2.5) * np.arange(width))
        for echo in echoes:
            echo[frame] *= stripes[:, None, None]
    for frame in range(trouble.unsteady_frames):
        for echo in echoes:
            echo[frame] *= 1 + 0.4 / 2**frame
    return spikes


def _add_artefacts(
    echoes: list[Array],
    points: Array,
    head: Head,
    count: int,
    tr_seconds: float,
    random: np.random.Generator,
) -> None:
    """Changes of S0 in the band of BOLD, which only their echo times tell from it."""
    if not count:
        return
    centres = random.choice(head.atlas.mask.points_inside(), count)
    away_mm = np.linalg.norm(points - centres[:, None, None, None], axis=-1)
    patches = 0.01 * np.exp(-((away_mm / (5 * head.atlas.size)) ** 2))
    signals = correlated_signals(np.eye(count), len(echoes[0]), tr_seconds, random)
    gain = 1 + np.tensordot(signals.astype(np.float32), patches.astype(np.float32), 1)
    for echo in echoes:
        echo *= gain
