"""The recipes that bring an anatomical or an EPI onto a target."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from atlases.orientation import AS_LABELLED
from atlases.volume import Array, Volume, move_points, without_padding
from rodent_mri.errors import ScanError
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.findings import Finding
from rodent_mri.registration.ants_calls import Linear, fit_linear, fit_warp, n4_log_bias
from rodent_mri.registration.bias import matched_log_bias, without_bias
from rodent_mri.registration.polish import Disagreement, polish_warp
from rodent_mri.registration.pose import (
    Pose,
    allowed_orientations,
    find_poses,
    header_rival,
    likely_poses,
)
from rodent_mri.registration.target import Target, alignment_score
from rodent_mri.registration.transform import Transform

BIAS_ROUNDS = 3
SETTLED_VOXELS = 0.25
STARTS = 2
# The alignment scores below which a scan is excluded, and below which it is flagged. An EPI has
# little fine detail, so it scores far lower than an anatomical when it is just as well aligned.
ANATOMICAL_LIMITS = (0.35, 0.5)
EPI_LIMITS = (0.08, 0.12)
VOLUME_RATIO_LIMITS = (0.4, 1.8)  # of scan to target; a weanling's brain is 0.6 of an adult's


@dataclass(frozen=True, eq=False)
class Alignment:
    transform: Transform  # from target to scan points
    log_bias: list[Volume]  # in the scan's space: see `without_bias`
    score: float
    orientation: str
    coverage: float  # the share of the target's brain that the scan shows
    folded: bool = False  # so the warp is only the coarse one


class _Registration:
    """A scan on its way onto a target: its matrix and bias fields so far."""

    def __init__(self, scan: Volume, target: Target, pose: Pose) -> None:
        self.original = self.scan = scan
        self.target, self.matrix, self.orientation = target, pose.matrix, pose.orientation
        self.log_bias: list[Volume] = []
        self.folded = False

    def view(self, order: int = 1) -> tuple[Array, Array]:
        """The scan on the target's grid, and where it has data."""
        moved, grid = self.scan.moved(np.linalg.inv(self.matrix)), self.target.image
        return moved.on(grid, order=order, extend=True).data, moved.covers(grid.points())

    def refine(self, kind: Linear, shrink: tuple[int, ...]) -> float:
        """Improve the matrix; returns how far that moved the brain on average, in voxels."""
        step = fit_linear(self.target, *self.view(), kind, shrink)
        self.matrix = self.matrix @ step
        points = self.target.brain.points_inside()
        moved_mm = np.linalg.norm(move_points(step, points) - points, axis=1).mean()
        return float(moved_mm / self.target.voxel_mm)

    def correct_with_n4(self) -> None:
        image, seen = self.view()
        self._divide(n4_log_bias(self.target, image, self.target.brain.data & seen))

    def match_bias(self) -> None:
        image, seen = self.view()
        if (core := self.target.core & seen & (image > 0)).any():
            self._divide(matched_log_bias(image, self.target.image, core))

    def warp(self, coarse_iterations: int, fine_iterations: int) -> Volume:
        """SyN at half the resolution, then the detail. SyN's own is kept if the detail folds it."""
        target, (image, seen) = self.target, self.view(order=3)
        coarse = fit_warp(target, image, seen, iterations=(coarse_iterations, 0))
        if not fine_iterations:
            return coarse
        moving = self.scan.moved(np.linalg.inv(self.matrix))
        cost = Disagreement(target.image, target.surround & seen, moving)
        fine = polish_warp(cost, target, coarse.data, fine_iterations)
        growth = Transform(np.eye(4), fine).jacobian()(target.brain.points_inside())
        self.folded = bool(growth.min() <= 0)
        return coarse if self.folded else fine

    def finish(self, displacement: Volume | None = None, *, epi: bool) -> Alignment:
        transform = Transform(self.matrix, displacement)
        points = transform(self.target.image.points())
        seen = self.scan.covers(points)
        # An EPI is scored as acquired: correcting its bias blows up the noise where it drops out.
        image = self.original if epi else self.scan
        score = alignment_score(self.target, image.at(points), seen, epi=epi)
        coverage = float(seen[self.target.brain.data].mean())
        return Alignment(transform, self.log_bias, score, self.orientation, coverage, self.folded)

    def _divide(self, log_field: Array) -> None:
        self.log_bias.append(self.target.image.with_data(log_field).moved(self.matrix))
        self.scan = without_bias(self.original, self.log_bias)


def align_anatomical(scan: Volume, target: Target, options: RegistrationOptions) -> Alignment:
    """Find the pose, then the affine and the warp.

    A poor fit is tried again from the next best pose. If the best pose turns the image, the
    header's own axes are also fitted in full, and the higher score wins.
    """
    scan = without_padding(scan)
    small, results = scan.blurred_to(target.voxel_mm), []
    poses = likely_poses(small, target, allowed_orientations(scan, options.orientation))
    for pose in islice(poses, STARTS):
        results.append(_align_from(pose, small, target, options))
        if results[-1].score >= ANATOMICAL_LIMITS[1]:
            break
    # Warped hard enough, an upside-down brain can pass, though far below the upright one.
    is_turned = options.orientation == "auto" and all(r.orientation != AS_LABELLED for r in results)
    if is_turned and (rival := header_rival(small, target)):
        with suppress(ScanError):  # With axes that are indeed wrong, the fit can leave the image.
            results.append(_align_from(rival, small, target, options))
    return max(results, key=lambda result: result.score)


def _align_from(
    pose: Pose, scan: Volume, target: Target, options: RegistrationOptions
) -> Alignment:
    """N4, affine and bias matching in turns, then the warp."""
    fit = _Registration(scan, target, pose)
    fit.correct_with_n4()
    fit.refine("Similarity", (3, 2))
    for _ in range(BIAS_ROUNDS):
        fit.match_bias()
        if fit.refine("Affine", (2, 1)) < SETTLED_VOXELS:
            break
    fit.match_bias()
    return fit.finish(fit.warp(*options.warp_iterations), epi=False)


def align_epi_to_template(epi: Volume, target: Target, options: RegistrationOptions) -> Alignment:
    """For a run with no anatomical. It has one scale, as a free affine squashes the brain."""
    epi = without_padding(epi)
    small = epi.blurred_to(target.voxel_mm)
    pose = find_poses(small, target, allowed_orientations(epi, options.orientation))[0]
    fit = _Registration(small, target, pose)
    fit.correct_with_n4()
    fit.match_bias()
    fit.refine("Similarity", (3, 2, 1))
    fit.match_bias()
    warp = fit_warp(target, *fit.view(order=3), iterations=options.warp_iterations, contrast="epi")
    return fit.finish(warp, epi=True)


def align_epi_to_anatomical(
    epi: Volume, target: Target, *, search: bool, phase_direction: Array | None = None
) -> Alignment:
    """Rigid, then, given the world direction of phase encoding, a warp along that axis alone.

    The start is where the scanner put both images, and also, if that differs, the best shift.
    With `search`, other orientations compete for the second start.
    """
    epi = without_padding(epi)
    small = epi.blurred_to(target.voxel_mm)
    orientations = allowed_orientations(epi, "auto" if search else AS_LABELLED)
    starts = find_poses(small, target, orientations, scales=(1.0,))[:1]
    points = target.brain.points_inside()
    gap_mm = np.linalg.norm(move_points(starts[0].matrix, points) - points, axis=1).mean()
    if gap_mm > 3 * target.voxel_mm and small.covers(points).mean() > 0.1:
        starts.append(Pose(np.eye(4), AS_LABELLED, np.nan))
    fits = [_Registration(small, target, pose) for pose in starts]
    for fit in fits:
        fit.match_bias()
        fit.refine("Rigid", (2, 1))
    rigid, best = max(((fit.finish(epi=True), fit) for fit in fits), key=lambda pair: pair[0].score)
    if phase_direction is None:
        return rigid
    axis = int(np.abs(best.matrix[:3, :3].T @ phase_direction).argmax())
    view = best.view(order=3)
    warp = fit_warp(target, *view, iterations=(20, 10), contrast="epi", along_axis=axis)
    return best.finish(warp, epi=True)


def judge_alignment(
    alignment: Alignment,
    *,
    epi: bool,
    orientation: str = "auto",
    moving: str = "scan",
    fixed: str = "template",
) -> list[Finding]:
    """What is wrong with an alignment of the kind of image `moving` to the kind `fixed`.

    `orientation` is the setting, as a turn that the user asked for is no finding.
    """
    findings, images, score = [], {"moving": moving, "fixed": fixed}, alignment.score
    exclude_below, flag_below = EPI_LIMITS if epi else ANATOMICAL_LIMITS
    if not score >= flag_below:
        code = "alignment_doubtful" if score >= exclude_below else "alignment_poor"
        findings.append(Finding(code, score=score, limit=flag_below, **images))
    ratio = float(abs(np.linalg.det(alignment.transform.matrix)))
    if not VOLUME_RATIO_LIMITS[0] <= ratio <= VOLUME_RATIO_LIMITS[1]:
        findings.append(Finding("brain_size_implausible", ratio=ratio, **images))
    if alignment.folded:
        findings.append(Finding("warp_folded", **images))
    if alignment.orientation not in (AS_LABELLED, orientation):
        findings.append(Finding("turned", orientation=alignment.orientation, **images))
    return findings
