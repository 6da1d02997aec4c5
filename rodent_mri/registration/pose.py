"""Finding where the brain is and which way it faces, and every other pose that might be right.

A gradient search ends far off, and without complaint, when it starts 60 degrees away. So the
brain's outline is first tried in every quarter turn at every shift, in the Fourier domain. The
best places are then fitted and scored alike. Whether the winner is certain, `quality.pose` decides.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from atlases.orientation import AS_LABELLED, ORIENTATIONS, nearest_orientation
from atlases.volume import Array, Volume, grid_around, move_points, translation
from rodent_mri.errors import ScanError
from rodent_mri.quality.pose import NEEDED_LEADS, PoseEvidence, RivalPose
from rodent_mri.registration.edges import (
    STRONG_EDGE,
    Edges,
    Probes,
    find_edges,
    fit_edges,
    make_probes,
    nearest_rotation,
)
from rodent_mri.registration.target import Target

# Lengths are for a rat, and shrink with the brain.
SEARCH_VOXEL_MM = 0.9
COARSE_BLUR_MM, FINE_BLUR_MM = 0.9, 0.45
SAME_POSE_MM = 1.5  # poses that lie closer on average are one: the warp makes up the difference
SCALES, YOUNG_SCALE = (0.9, 1.03), 0.78
MIN_OVERLAP = 0.4  # of the most that the field of view allows
PLACES = 5  # in each orientation: a slab looks much alike at several places along the brain
COARSE_FITS, FINE_FITS = 32, 6
TILT_DEGREES = 20.0
TILT_COST = 0.3  # as a share of the score, per square radian: 8% at 30 degrees
PLAIN_LEAD = 1.5  # over the next pose; with less, the search widens


@dataclass(frozen=True, eq=False)
class Pose:
    matrix: Array  # from target to scan points
    orientation: str  # where the header's x, y and z axes then point in the animal
    score: float  # higher is better; comparable only among the poses of one scan


def choose_pose(
    scan: Volume, target: Target, setting: str, as_scanned: Array | None = None
) -> tuple[Array, PoseEvidence]:
    """The matrix from target to scan points to start a registration from, and the evidence for it.

    `setting` is "auto" or the orientation to use. `as_scanned` is the matrix that the scanner's
    coordinates give, if the target is a scan of the same session. What the headers say is kept
    unless another pose fits better by more than a near tie.
    """
    stated = AS_LABELLED if setting == "auto" else setting
    starts = [] if as_scanned is None else [as_scanned]
    poses = find_poses(scan, target, expected=[stated], starts=starts)
    points = target.brain.points_inside()[::20]

    def gap_mm(first: Array, second: Array) -> float:
        return mean_gap_mm(move_points(first, points), move_points(second, points), scan)

    as_stated = [pose for pose in poses if pose.orientation == stated]
    if setting != "auto" and not as_stated:
        raise ScanError(f"No brain fits with its axes as {stated}. Check the orientation setting.")
    allowed = poses if setting == "auto" else as_stated
    close = [pose for pose in allowed if NEEDED_LEADS[1] * pose.score >= allowed[0].score]
    same_mm = SAME_POSE_MM * target.size
    in_place = [p for p in close for start in starts if gap_mm(p.matrix, start) <= same_mm]
    chosen = next(iter([*in_place, *(pose for pose in close if pose in as_stated), allowed[0]]))
    rivals = tuple(
        RivalPose(pose.orientation, pose.score, gap_mm(pose.matrix, chosen.matrix))
        for pose in poses
        if pose is not chosen and pose.score > 0
    )
    vouched = frozenset(() if setting == "auto" else [setting])
    evidence = PoseEvidence(
        chosen.orientation, chosen.score, rivals, stated, vouched, as_scanned=bool(in_place)
    )
    return chosen.matrix, evidence


def find_poses(
    scan: Volume,
    target: Target,
    *,
    expected: Sequence[str] = (),
    starts: Sequence[Array] = (),
) -> list[Pose]:
    """The poses that fit best, best first. No two are alike, and none is a mirror image.

    The winner's three half-turns, the best place in each `expected` orientation and the matrices
    in `starts` are always fitted, so that a pose never wins for want of a rival.
    """
    if not np.ptp(np.maximum(scan.data, 0)) > 0:
        raise ScanError("The image is blank: every voxel has the same value.")
    search = _Search(scan, target, expected)
    level = search.places([turn.T for turn in ORIENTATIONS.values()], SCALES)
    poses = search.best_from([*starts, *level])
    if len(poses) > 1 and poses[0].score > PLAIN_LEAD * poses[1].score:
        return poses
    # A tilted head fits no quarter turn well, and a young one neither scale.
    names = dict.fromkeys([*expected, *(pose.orientation for pose in poses)])
    turns = [ORIENTATIONS[name].T for name in names]
    tilts = _rotations(TILT_DEGREES * np.r_[np.eye(3), -np.eye(3)])
    tilted = search.places([turn @ tilt for turn in turns for tilt in tilts], [sum(SCALES) / 2])
    small = search.places(turns, [YOUNG_SCALE])[:FINE_FITS]
    return search.best_from([*tilted, *small], poses)


def mean_gap_mm(first: Array, second: Array, scan: Volume) -> float:
    """How far apart two placings of the same points (n, 3) are, where either is in view."""
    seen = scan.covers(first) | scan.covers(second)
    return float(np.linalg.norm(first - second, axis=1)[seen].mean()) if seen.any() else np.inf


class _Search:
    """A scan and a target, prepared for a coarse look and for a fine one."""

    def __init__(self, scan: Volume, target: Target, expected: Sequence[str]) -> None:
        self.scan, self.size, self.expected = scan, target.size, expected
        coarse_mm, fine_mm = COARSE_BLUR_MM * self.size, FINE_BLUR_MM * self.size
        self.coarse = make_probes(target, coarse_mm, 0.2), find_edges(scan, coarse_mm, self.size)
        self.fine = make_probes(target, fine_mm), find_edges(scan, fine_mm, self.size)
        self.points = self.coarse[0].points[::4]
        self.shifts = _Shifts(self.fine[0], self.coarse[1], SEARCH_VOXEL_MM * self.size)

    def places(self, rotations: Sequence[Array], scales: Sequence[float]) -> list[Array]:
        """The matrices at which the outline fits best, and the best of each expected kind."""
        found = _ranked(pose for turn in rotations for pose in self.shifts.best(turn, scales))
        places = found[:COARSE_FITS]
        for name in self.expected:
            own = [pose for pose in found if pose.orientation == name][:PLACES]
            places += [pose for pose in own if pose not in places]
        return [pose.matrix for pose in places]

    def best_from(self, starts: Iterable[Array], known: Sequence[Pose] = ()) -> list[Pose]:
        """Fit every start coarsely, and the best of them finely, with the winner's half-turns."""
        rough = self._fitted(starts, finely=False)
        best_of = {pose.orientation: pose for pose in reversed(rough)}
        expected = [best_of[name] for name in self.expected if name in best_of]
        finalists = dict.fromkeys([*rough[:FINE_FITS], *expected, *known])
        poses = self._fitted((pose.matrix for pose in finalists), finely=True)
        turned = self._fitted(self._half_turns(poses[0]), finely=False)
        # A fit holds what is in view fixed, so the leaders get a second one.
        again = self._fitted((pose.matrix for pose in [*poses[:2], *turned]), finely=True)
        return self._distinct([*again, *poses[2:]])

    def _fitted(self, starts: Iterable[Array], *, finely: bool) -> list[Pose]:
        look = self.fine if finely else self.coarse
        fits = (fit_edges(start, *look, bend=finely) for start in starts)
        return self._distinct(_scored(matrix, score) for matrix, score in fits)

    def _distinct(self, poses: Iterable[Pose]) -> list[Pose]:
        kept: dict[Pose, Array] = {}
        for pose in _ranked(poses):
            here = move_points(pose.matrix, self.points)
            gaps = (mean_gap_mm(here, there, self.scan) for there in kept.values())
            if all(gap > SAME_POSE_MM * self.size for gap in gaps):
                kept[pose] = here
        return list(kept)

    def _half_turns(self, pose: Pose) -> Iterator[Array]:
        """About the middle of what is in view, so that a slab stays on the brain."""
        seen = self.scan.covers(move_points(pose.matrix, self.points))
        pivot = self.points[seen if seen.any() else ~seen].mean(axis=0)
        for rotation in _rotations(180 * np.eye(3)):
            turn = translation(pivot - rotation @ pivot)
            turn[:3, :3] = rotation
            yield pose.matrix @ turn


class _Shifts:
    """How much a scan brightens across a target's outline, at every shift at once."""

    def __init__(self, probes: Probes, edges: Edges, voxel_mm: float) -> None:
        self.grid = grid_around(edges.slopes.corners(), voxel_mm)
        self.centre, self.inwards = probes.centre, probes.directions[probes.on_outline]
        self.arms = (probes.points[probes.on_outline] - probes.centre) / voxel_mm
        # A slab need not hold the brain's centre, and the outline must not wrap round onto it.
        reach = int(max(SCALES) * np.abs(self.arms).max()) + 2
        sizes = [max(n + 3 * reach // 2, 2 * reach) for n in self.grid.shape]
        self.shape = [fft.next_fast_len(size, real=True) for size in sizes]
        points = self.grid.points()
        slopes = np.moveaxis(edges.slopes.at(points, extend=True), -1, 0)
        square = (slopes**2).sum(axis=0)
        saturated = slopes * np.sqrt(square) / (square + STRONG_EDGE**2)
        channels = np.stack([*saturated, np.ones_like(square)]) * edges.slopes.covers(points)
        self.spectra = fft.rfftn(channels, self.shape, axes=(1, 2, 3))

    def best(self, rotation: Array, scales: Sequence[float]) -> Iterator[Pose]:
        """The best `PLACES` for the target when it is turned by a 3 x 3 `rotation`."""
        by_scale = np.stack([self._scores(rotation, scale) for scale in scales])
        scores, name = by_scale.max(axis=0), nearest_orientation(rotation)
        for peak in _peaks(scores):
            is_before_grid = peak > np.add(self.shape, self.grid.shape) / 2
            shift = np.where(is_before_grid, peak - self.shape, peak)
            matrix = translation(move_points(self.grid.affine, shift))
            matrix[:3, :3] = scales[int(by_scale[:, *peak].argmax())] * rotation
            yield Pose(matrix @ translation(-self.centre), name, float(scores[*peak]))

    def _scores(self, rotation: Array, scale: float) -> Array:
        # Convolving with the reversed outline correlates with the outline.
        steps = -np.rint(scale * self.arms @ rotation.T).astype(int)
        voxels = np.ravel_multi_index(tuple(steps.T), self.shape, mode="wrap")
        outline = np.zeros((4, *self.shape), np.float32)
        for channel, values in zip(outline, (*(rotation @ self.inwards.T), 1), strict=True):
            np.add.at(channel.ravel(), voxels, np.float32(values))
        products = fft.rfftn(outline, axes=(1, 2, 3)) * self.spectra
        flux = fft.irfftn(products[:3].sum(axis=0), self.shape)
        count = fft.irfftn(products[3], self.shape)
        return flux / np.sqrt(np.maximum(count, 1)) * (count > MIN_OVERLAP * count.max())


def _scored(matrix: Array, score: float) -> Pose:
    """Heads lie nearly along the scanner's axes, so a steep tilt needs a better fit."""
    name = nearest_orientation(matrix)
    tilt = Rotation.from_matrix(ORIENTATIONS[name] @ nearest_rotation(matrix[:3, :3])).magnitude()
    return Pose(matrix, name, float(score * (1 - TILT_COST * tilt**2)))


def _ranked(poses: Iterable[Pose]) -> list[Pose]:
    return sorted(poses, key=lambda pose: -pose.score)


def _rotations(vectors_degrees: Array) -> Array:
    return Rotation.from_rotvec(vectors_degrees, degrees=True).as_matrix()


def _peaks(scores: Array) -> Iterator[Array]:
    """The indices of the highest `PLACES`, each clear of the ones before it."""
    left = scores.copy()
    for _ in range(PLACES):
        peak = np.array(np.unravel_index(left.argmax(), left.shape))
        yield peak
        left[np.ix_(*((peak[:, None] + np.arange(-2, 3)) % np.c_[list(left.shape)]))] = -np.inf
