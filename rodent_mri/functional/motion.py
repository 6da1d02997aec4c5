"""Rigid head motion, by inverse-compositional Gauss-Newton (Baker and Matthews, 2004).

The derivatives are taken on the reference, once, so a step is one interpolation and one product.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from atlases.volume import Array, Volume, dilated, move_points
from rodent_mri.errors import ScanError
from rodent_mri.functional.cubic import resample, sample_frame, soften

MAX_STEPS = 30
SETTLED_VOXELS = 0.01  # a step this small leaves an error some ten times smaller
MIN_VOXELS = 100
RAT_RADIUS_MM = 7.5
COLUMNS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")


def motion_mask(brain: Volume) -> Array:
    """The brain and the skull's sharp edges around it, but not the jaw."""
    return dilated(brain, 3 * brain.voxel_mm.min()).data


def estimate_motion(
    frames: Array, reference: Volume, mask: Array, progress: Callable[[int], None] | None = None
) -> Array:
    """For each of (frames, i, j, k), a 4 x 4 matrix: where the reference's points went.

    The matrices are in world mm. Only `mask` is compared, so a moving jaw has no say. `progress`
    gets the number of frames done.
    """
    usable = np.zeros_like(mask)
    usable[1:-1, 1:-1, 1:-1] = mask[1:-1, 1:-1, 1:-1]  # anatomy comes and goes at the edges
    if usable.sum() < MIN_VOXELS:
        raise ScanError("Too little of the brain is in the field of view to follow its motion.")
    usable &= np.indices(mask.shape).sum(axis=0) % 2 == 0  # once smoothed, neighbours add nothing
    voxels = np.argwhere(usable).astype(float, order="C")
    points = move_points(reference.affine, voxels)
    centre = points.mean(axis=0)
    still = _smoothed(reference.data)
    expected = still[usable]
    solver = _solver(reference.with_data(still), voxels, points - centre)
    reach = np.r_[1, 1, 1, np.full(3, np.linalg.norm(points - centre, axis=1).mean())]
    settled_mm = SETTLED_VOXELS * reference.voxel_mm.min()
    to_voxels = np.linalg.inv(reference.affine)
    matrices, values = np.empty((len(frames), 4, 4)), np.empty_like(expected)
    matrix = np.eye(4)
    for number, frame in enumerate(frames):
        frame = _smoothed(frame)
        for _ in range(MAX_STEPS):
            sample_frame(frame, to_voxels @ matrix @ reference.affine, voxels, values)
            gain = values.sum() / expected.sum()
            if not gain > 0.1:  # a blank frame says nothing, and censoring will find it
                break
            step = (solver @ (values / gain - expected)).astype(float)
            matrix = matrix @ _undoing(step, centre)
            if np.linalg.norm(step * reach) < settled_mm:
                break
        else:  # A frame that never settled must not mislead the next one.
            matrices[number], matrix = matrix, np.eye(4)
            continue
        matrices[number] = matrix
        if progress:
            progress(number + 1)
    return matrices


def motion_parameters(matrices: Array, centre: Array, axes: Array | None = None) -> Array:
    """(frames, 6): how far `centre` moved in mm, then the rotation about it in radians.

    The columns of `axes` are the directions to measure along; by default the world's.
    """
    shifts = matrices[:, :3, :3] @ centre + matrices[:, :3, 3] - centre
    turns = Rotation.from_matrix(matrices[:, :3, :3]).as_rotvec()
    axes = np.eye(3) if axes is None else axes
    return np.c_[shifts @ axes, turns @ axes]


def framewise_displacement(motion: Array, *, radius_mm: float) -> Array:
    """Head movement since the previous frame, in mm (Power et al., 2012); NaN for the first."""
    step = np.abs(np.diff(motion, axis=0, prepend=np.nan))
    return step[:, :3].sum(axis=1) + radius_mm * step[:, 3:].sum(axis=1)


def _smoothed(frame: Array) -> Array:
    """Detail near the voxel's size is aliased, and does not move as the head does."""
    return soften(soften(np.ascontiguousarray(frame, np.float32)))


def _solver(reference: Volume, voxels: Array, offsets: Array) -> Array:
    """The (6, voxels) matrix that turns a difference image into a step."""
    nudge = 0.25
    nudges = np.tile(np.eye(4), (2, 3, 1, 1))
    nudges[0, :, :3, 3], nudges[1, :, :3, 3] = nudge * np.eye(3), -nudge * np.eye(3)
    ahead, behind = (resample(np.stack([reference.data] * 3), n, voxels) for n in nudges)
    gradient = (ahead - behind).T / (2 * nudge) @ np.linalg.inv(reference.affine[:3, :3])
    # The coil stays where it is, so a moving head also changes smoothly in brightness. These
    # terms are fitted with the motion, lest that change be taken for more of it.
    brightness = reference.data[tuple(voxels.astype(int).T)][:, None]
    design = np.c_[gradient, np.cross(offsets, gradient), brightness, brightness * offsets]
    return np.ascontiguousarray(np.linalg.pinv(design)[:6], np.float32)


def _undoing(step: Array, centre: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(-step[3:]).as_matrix()
    matrix[:3, 3] = centre - matrix[:3, :3] @ (centre + step[:3])
    return matrix
