"""The recipes that bring an anatomical or an EPI onto a target."""

from dataclasses import dataclass

import numpy as np

from atlases.volume import Array, Volume, mask_on, move_points, without_padding
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.findings import Finding
from rodent_mri.quality.pose import PoseEvidence, judge_pose
from rodent_mri.registration.ants_calls import Linear, fit_linear, fit_warp, n4_log_bias
from rodent_mri.registration.bias import matched_log_bias, without_bias
from rodent_mri.registration.edges import nearest_rotation
from rodent_mri.registration.polish import Disagreement, polish_warp
from rodent_mri.registration.pose import choose_pose, mean_gap_mm
from rodent_mri.registration.target import Target, alignment_score
from rodent_mri.registration.transform import Transform
from rodent_mri.threads import one_thread

BIAS_ROUNDS = 3
SETTLED_VOXELS = 0.25
MAX_DRIFT_MM = 1.0  # in a rat: how far a linear fit may take the brain from its pose
# A slab's end slices are dim if their brain is below this share of what it is this far inside.
DIM_SHARE, DIM_END_MM = 0.6, 2.0
MIN_END_VOXELS = 20
VOLUME_RATIO_LIMITS = (0.4, 1.8)  # of scan to target; a weanling's brain is 0.6 of an adult's


@dataclass(frozen=True, eq=False)
class Alignment:
    transform: Transform  # from target to scan points
    log_bias: list[Volume]  # in the scan's space: see `without_bias`
    score: float
    pose: PoseEvidence
    coverage: float  # the share of the target's brain that the scan shows
    folded: bool = False  # so the warp is only the coarse one


class _Registration:
    """A scan on its way onto a target: its matrix and bias fields so far."""

    def __init__(self, scan: Volume, target: Target, start: Array, pose: PoseEvidence) -> None:
        self.original = self.scan = scan
        self.target, self.pose = target, pose
        self.start = self.matrix = start
        self.log_bias: list[Volume] = []
        self.folded = False

    def view(self, order: int = 1) -> tuple[Array, Array]:
        """The scan on the target's grid, and where it has data."""
        moved, grid = self.scan.moved(np.linalg.inv(self.matrix)), self.target.image
        return moved.on(grid, order=order, extend=True).data, moved.covers(grid.points())

    def straighten(self, *, keep_size: bool) -> None:
        """Take the shear out of the matrix, leaving the middle of the brain in view in place."""
        points, linear = self.target.brain.points_inside(), self.matrix[:3, :3]
        seen = self.scan.covers(move_points(self.matrix, points))
        pivot = points[seen if seen.any() else ~seen].mean(axis=0)
        straight = np.eye(4)
        straight[:3, :3] = nearest_rotation(linear)
        if keep_size:
            straight[:3, :3] *= np.cbrt(np.linalg.det(linear))
        straight[:3, 3] = move_points(self.matrix, pivot) - straight[:3, :3] @ pivot
        self.matrix = straight

    def refine(self, kind: Linear, shrink: tuple[int, ...]) -> float:
        """Improve the matrix; returns how far that moved the brain on average, in voxels.

        Mutual information can slide a slab far along the brain, to a pose that was never judged.
        Such a step is not taken.
        """
        step = fit_linear(self.target, *self.view(), kind, shrink)
        points = self.target.brain.points_inside()[::5]
        start, end = (move_points(m, points) for m in (self.start, self.matrix @ step))
        if mean_gap_mm(start, end, self.scan) > MAX_DRIFT_MM * self.target.size:
            return 0.0
        self.matrix = self.matrix @ step
        moved_mm = np.linalg.norm(move_points(step, points) - points, axis=1).mean()
        return float(moved_mm / self.target.voxel_mm)

    def drop_dim_ends(self) -> None:
        """Cut off the dim slices at which a slab ends in the brain, or the bias fits chase them."""
        brain = mask_on(self.target.brain.moved(self.matrix), self.scan).data
        box = [
            _bright_slices(np.moveaxis(self.scan.data, axis, 0), np.moveaxis(brain, axis, 0), reach)
            for axis, reach in enumerate(
                np.ceil(DIM_END_MM * self.target.size / self.scan.voxel_mm)
            )
        ]
        self.original = self.scan = self.scan.cropped(tuple(box))

    def correct_with_n4(self) -> None:
        image, seen = self.view()
        self._divide(n4_log_bias(self.target, image, self.target.brain.data & seen))

    def match_bias(self) -> None:
        image, seen = self.view()
        if (core := self.target.core & seen & (image > 0)).any():
            self._divide(matched_log_bias(image, self.target.image, core))

    def warp(self, options: RegistrationOptions) -> Volume:
        """SyN at half the resolution, then the detail. SyN's own is kept if the detail folds it."""
        target, (image, seen) = self.target, self.view(order=3)
        if options.warp == "syn":
            return fit_warp(target, image, seen, iterations=options.warp_iterations)
        coarse_iterations, fine_iterations = options.warp_iterations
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
        return Alignment(transform, self.log_bias, score, self.pose, coverage, self.folded)

    def _divide(self, log_field: Array) -> None:
        self.log_bias.append(self.target.image.with_data(log_field).moved(self.matrix))
        self.scan = without_bias(self.original, self.log_bias)


@one_thread()
def align_anatomical(scan: Volume, target: Target, options: RegistrationOptions) -> Alignment:
    """The pose, N4, affine and bias matching in turns, and then the warp."""
    fit = _posed(scan, target, options.orientation)
    fit.drop_dim_ends()
    fit.correct_with_n4()
    for _ in range(BIAS_ROUNDS):
        fit.match_bias()
        if fit.refine("Affine", (2, 1)) < SETTLED_VOXELS:
            break
    fit.match_bias()
    return fit.finish(fit.warp(options), epi=False)


@one_thread()
def align_epi_to_template(epi: Volume, target: Target, options: RegistrationOptions) -> Alignment:
    """For a run with no anatomical. It has one scale, as a free affine squashes the brain."""
    fit = _posed(epi, target, options.orientation)
    fit.straighten(keep_size=True)
    fit.correct_with_n4()
    fit.match_bias()
    fit.refine("Similarity", (2, 1))
    fit.match_bias()
    warp = fit_warp(target, *fit.view(order=3), iterations=options.warp_iterations, contrast="epi")
    return fit.finish(warp, epi=True)


@one_thread()
def align_epi_to_anatomical(
    epi: Volume,
    target: Target,
    options: RegistrationOptions,
    as_scanned: Array | None,
    phase_direction: Array | None = None,
) -> Alignment:
    """Rigid, then, given the world direction of phase encoding, a warp along that axis alone.

    `target` is the anatomical, upright. If it is of the same session, `as_scanned` takes its points
    back to the scanner's.
    """
    fit = _posed(epi, target, options.orientation, as_scanned)
    fit.straighten(keep_size=False)
    fit.match_bias()
    fit.refine("Rigid", (2, 1))
    if phase_direction is None:
        return fit.finish(epi=True)
    axis = int(np.abs(fit.matrix[:3, :3].T @ phase_direction).argmax())
    view = fit.view(order=3)
    warp = fit_warp(target, *view, iterations=(20, 10), contrast="epi", along_axis=axis)
    return fit.finish(warp, epi=True)


def judge_alignment(
    alignment: Alignment, *, moving: str = "scan", fixed: str = "template"
) -> list[Finding]:
    """What is wrong with an alignment of the kind of image `moving` to the kind `fixed`."""
    pose, images = alignment.pose, {"moving": moving, "fixed": fixed}
    findings = judge_pose(pose, moving, fixed)
    ratio = float(abs(np.linalg.det(alignment.transform.matrix)))
    if not VOLUME_RATIO_LIMITS[0] <= ratio <= VOLUME_RATIO_LIMITS[1]:
        findings.append(Finding("brain_size_implausible", ratio=ratio, **images))
    if alignment.folded:
        findings.append(Finding("warp_folded", **images))
    if pose.orientation != pose.stated:
        findings.append(Finding("turned", orientation=pose.orientation, **images))
    return findings


def _bright_slices(image: Array, brain: Array, reach: float) -> slice:
    """Along the first axis. At most `reach` slices go from an end, and only if brain is in it."""

    def dim_at_start(image: Array, brain: Array) -> int:
        count = int(reach) + 1
        if len(image) < 3 * count or brain[:count].sum(axis=(1, 2)).min() < MIN_END_VOXELS:
            return 0
        levels = np.array([np.median(image[n][brain[n]]) for n in range(count)])
        return int(np.argmax(levels >= DIM_SHARE * levels[-1]))

    return slice(dim_at_start(image, brain), len(image) - dim_at_start(image[::-1], brain[::-1]))


def _posed(
    scan: Volume, target: Target, orientation: str, as_scanned: Array | None = None
) -> _Registration:
    small = without_padding(scan).blurred_to(target.voxel_mm)
    return _Registration(small, target, *choose_pose(small, target, orientation, as_scanned))
