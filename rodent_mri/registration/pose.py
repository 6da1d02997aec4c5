"""Finding roughly where the brain is and which way it faces, whatever the header says.

A gradient search ends far off, and without complaint, when it starts 60 degrees away. So every
quarter turn is tried at every shift, by masked correlation in the Fourier domain (Padfield, 2012).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from atlases.orientation import AS_LABELLED, ORIENTATIONS, nearest_orientation
from atlases.volume import Array, Volume, grid_around, translation
from rodent_mri.errors import ScanError
from rodent_mri.registration.polish import Disagreement, polish_pose
from rodent_mri.registration.target import MIN_VOXELS, Target

SLAB_MM = 12.0  # so thin a scan fits the brain in several ways
SLAB_REACH = 0.7  # the share of the target in which a slab's middle can lie
PEAK_VOXELS = 5  # the width in which only one peak counts
SEARCH_VOXELS = 5 / 3  # of the target's
DETAIL_VOXELS = 2.7  # of the search's
SCALES = (1.0, 0.9)
TILT_DEGREES = 20.0
MIN_OVERLAP, MIN_SLAB_OVERLAP = 0.6, 0.35  # of the most that the field of view allows
HEADER_BONUS = 1.1  # a turn must fit clearly better than the header's own pose

CLEAR_LEAD = 1.5  # over the next pose
TILTED_POSES = 8
SLAB_PLACES = 16  # a slab looks much alike at several places along the brain


@dataclass(frozen=True, eq=False)
class Pose:
    matrix: Array  # from target to scan points
    orientation: str  # where the header's x, y and z axes really point
    fit: float  # higher is better; comparable only within one search


def allowed_orientations(scan: Volume, setting: str) -> list[str]:
    """All 24 for "auto", unless the scan is a thin slab; otherwise the one that was set."""
    if setting != "auto":
        return [setting]
    return [AS_LABELLED] if scan.extent_mm.min() <= SLAB_MM + 1e-3 else list(ORIENTATIONS)


def find_poses(
    scan: Volume,
    target: Target,
    orientations: Sequence[str],
    scales: Sequence[float] = SCALES,
    places: int = 1,
) -> list[Pose]:
    """The best `places` in each orientation, best first. None is a mirror image."""
    voxel_mm = SEARCH_VOXELS * target.voxel_mm
    corners, overlap = scan.corners(), MIN_OVERLAP
    if len(orientations) == 1:  # a slab need not hold the brain's centre
        overlap = MIN_SLAB_OVERLAP
        brain = target.image.corners() @ ORIENTATIONS[orientations[0]]
        corners = np.r_[corners, SLAB_REACH * (brain - brain.mean(axis=0)) + corners.mean(axis=0)]
    grid = grid_around(corners, voxel_mm)
    seen = scan.covers(grid.points())
    view = _detail(scan.blurred_to(voxel_mm).on(grid, extend=True))
    models = [_model(target, voxel_mm, scale) for scale in scales]
    # The brain's centre lies in the grid, so half a brain of padding keeps it from wrapping round.
    reach = max(max(image.shape) for image, _ in models)
    shape = [fft.next_fast_len(max(n + reach // 2, reach), real=True) for n in grid.shape]
    spectra = [fft.rfftn((seen * view**power).astype(np.float32), shape) for power in range(3)]
    poses, to_middle = [], translation(-target.image.corners().mean(axis=0))
    for name in orientations:
        fits, turn = [], ORIENTATIONS[name].T
        for scale, (image, mask) in zip(scales, models, strict=True):
            fit = _correlations(
                spectra, _turned(image, turn), _turned(mask, turn), shape, grid.shape, overlap
            )
            # An even number of voxels has its middle between two.
            offset = (1 - np.array(_turned(mask, turn).shape) % 2) / 2
            for peak in _peaks(fit, places):
                matrix = translation(grid.affine[:3, 3] + voxel_mm * (peak + offset))
                matrix[:3, :3] = scale * turn
                fits.append(Pose(matrix @ to_middle, name, float(fit[peak])))
        poses += ranked(fits)[:places]
    return ranked(poses)


def find_tilted_poses(scan: Volume, target: Target, level: Sequence[Pose]) -> list[Pose]:
    """`level` poses again, each improved if the head fits better when tilted about some axis."""
    best = {pose.orientation: pose for pose in reversed(level)}
    for axis in (*np.eye(3), *-np.eye(3)):
        tilt = np.eye(4)
        tilt[:3, :3] = Rotation.from_rotvec(TILT_DEGREES * axis, degrees=True).as_matrix()
        for pose in find_poses(scan.moved(tilt), target, list(best), [float(np.mean(SCALES))]):
            if pose.fit > best[pose.orientation].fit:
                best[pose.orientation] = replace(pose, matrix=tilt.T @ pose.matrix)
    return ranked(list(best.values()))


def ranked(poses: list[Pose]) -> list[Pose]:
    """Best first, with the header's own orientation given the benefit of the doubt."""
    bonus = {AS_LABELLED: HEADER_BONUS}
    return sorted(poses, key=lambda pose: -pose.fit * bonus.get(pose.orientation, 1))


def _detail(image: Volume) -> Array:
    """Brightness relative to the close neighbourhood: mostly the dark skull around the brain.

    Plain brightness fits a head about as well back to front, and follows a surface coil's falloff.
    """
    positive = image.with_data(np.maximum(image.data, 0))
    if not np.ptp(positive.data) > 0:
        raise ScanError("The image is blank: every voxel has the same value.")
    local = positive.smoothed(DETAIL_VOXELS * image.voxel_mm).data
    floor = max(0.3 * np.percentile(local, 99), 0.01 * local.max())
    return 3 * (positive.data - local) / (local + floor)


def _model(target: Target, voxel_mm: float, scale: float) -> tuple[Array, Array]:
    """The target and its mask, scaled, on the search's voxels and with the same centre."""
    grid = grid_around(target.image.corners(), voxel_mm / scale)
    image = _detail(target.image.blurred_to(voxel_mm).on(grid, extend=True))
    return image, target.image.with_data(target.surround).on(grid, order=0).data


def _turned(data: Array, turn: Array) -> Array:
    axes = np.abs(turn).argmax(axis=1)
    return np.flip(data.transpose(axes), tuple(np.flatnonzero(turn.sum(axis=1) < 0)))


def _correlations(
    spectra: list[Array],
    image: Array,
    mask: Array,
    shape: list[int],
    view: tuple[int, ...],
    overlap: float,
) -> Array:
    """The fit with the model's centre at each voxel of the scan's grid."""
    # Convolving with the reversed model correlates with the model.
    model = [
        fft.rfftn(np.flip(mask * image**power).astype(np.float32), shape) for power in range(3)
    ]
    half = np.array(image.shape) // 2
    inside = tuple(slice(start, start + n) for start, n in zip(half, view, strict=True))

    def total(scan_power: int, model_power: int) -> Array:
        return fft.irfftn(spectra[scan_power] * model[model_power], shape)[inside]

    count = np.maximum(total(0, 0), 1)
    scan_sum, model_sum = total(1, 0), total(0, 1)
    covariance = total(1, 1) - scan_sum * model_sum / count
    scan_spread = np.maximum(total(2, 0) - scan_sum**2 / count, 1e-3 * count)
    model_spread = np.maximum(total(0, 2) - model_sum**2 / count, 1e-3 * count)
    # A small overlap correlates well by chance, so it is marked down.
    fit = covariance / np.sqrt(scan_spread * model_spread) * np.sqrt(count / mask.sum())
    fit[count < overlap * count.max()] = -1
    return fit


def _peaks(fit: Array, count: int) -> list[tuple[np.intp, ...]]:
    if count == 1:
        return [np.unravel_index(fit.argmax(), fit.shape)]
    peaks = np.flatnonzero(fit == ndimage.maximum_filter(fit, PEAK_VOXELS))
    return [np.unravel_index(n, fit.shape) for n in peaks[np.argsort(-fit.flat[peaks])[:count]]]


def likely_poses(scan: Volume, target: Target, orientations: Sequence[str]) -> Iterator[Pose]:
    """Starts, best first. The search widens only while it has no clear winner, or if asked again.

    A tilted head fits no quarter turn well, so the rivals are straightened and compared again.
    """
    places = SLAB_PLACES if len(orientations) == 1 else 1
    level, given = find_poses(scan, target, orientations, places=places), 0
    if _has_winner(level):
        yield level[0]
        given += 1
    straight = _straightened(scan, target, level, orientations)
    if not given and _has_winner(straight):
        yield straight[0]
        given += 1
    tilted = find_tilted_poses(scan, target, level)[:TILTED_POSES]
    poses = _best_of_each([*straight, *_straightened(scan, target, tilted, orientations)])
    yield from poses or level[given:]


def header_rival(scan: Volume, target: Target) -> Pose | None:
    """The best pose with the axes as labelled, unless a turn fits far better."""
    level = find_poses(scan, target, list(ORIENTATIONS))
    own = next(pose for pose in level if pose.orientation == AS_LABELLED)
    return own if CLEAR_LEAD * own.fit > level[0].fit else None


def _has_winner(poses: list[Pose]) -> bool:
    return bool(poses) and all(poses[0].fit > CLEAR_LEAD * other.fit for other in poses[1:])


def _straightened(
    scan: Volume, target: Target, poses: list[Pose], orientations: Sequence[str]
) -> list[Pose]:
    coarse, found = target.coarse, []
    small = scan.blurred_to(coarse.voxel_mm)
    for pose in poses:
        moved = small.moved(np.linalg.inv(pose.matrix))
        mask = coarse.surround & moved.covers(coarse.image.points())
        if mask.sum() < MIN_VOXELS / 8:
            continue
        step, cost = polish_pose(Disagreement(coarse.image, mask, moved))
        matrix = pose.matrix @ step
        if (name := nearest_orientation(matrix)) in orientations:
            # A small overlap agrees well by chance, so it is marked down.
            found.append(Pose(matrix, name, -cost * np.sqrt(mask.sum() / coarse.surround.sum())))
    return _best_of_each(found)


def _best_of_each(poses: list[Pose]) -> list[Pose]:
    """One for each orientation, best first."""
    return ranked(list({pose.orientation: pose for pose in reversed(ranked(poses))}.values()))
