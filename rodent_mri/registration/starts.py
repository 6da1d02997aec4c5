"""Where to start a registration from: the pose search's winner, or the best of a wider search."""

from collections.abc import Iterator, Sequence

import numpy as np

from atlases.volume import Volume
from rodent_mri.registration.agreement import Disagreement
from rodent_mri.registration.orientation import AS_LABELLED, ORIENTATIONS, nearest_orientation
from rodent_mri.registration.polish import polish_pose
from rodent_mri.registration.pose import Pose, find_poses, find_tilted_poses, ranked
from rodent_mri.registration.target import MIN_VOXELS, Target

CLEAR_LEAD = 1.5  # over the next pose
TILTED_POSES = 8
SLAB_PLACES = 16  # a slab looks much alike at several places along the brain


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
