"""The whole recipe for a functional run, from its echoes to a denoised series in template space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from nibabel import Nifti1Image

from atlases.atlas import Atlas
from atlases.nifti import ImageSource, read_array, read_header, read_mask, read_volume
from atlases.orientation import ORIENTATIONS, nearest_orientation
from atlases.volume import Array, Volume, without_padding
from rodent_mri.anatomy.register import RegisteredAnatomical
from rodent_mri.anatomy.template import Template, atlas_template
from rodent_mri.errors import ScanError
from rodent_mri.functional.cleaning import bids_confounds
from rodent_mri.functional.denoising import DenoisedSignals, denoise_run
from rodent_mri.functional.native import FirstEcho, NativeRun, prepare_run, read_first_echo
from rodent_mri.inputs.acquisition import Acquisition, Echoes, echo_images, read_acquisition
from rodent_mri.inputs.bids import Scan
from rodent_mri.options import FunctionalOptions, RegistrationOptions
from rodent_mri.quality.findings import Finding, Status, warn_if_excluded, worst_status
from rodent_mri.quality.pose import PoseEvidence
from rodent_mri.registration.align import (
    Alignment,
    align_epi_to_anatomical,
    align_epi_to_template,
    judge_alignment,
)
from rodent_mri.registration.edges import nearest_rotation
from rodent_mri.registration.target import Target, alignment_score, make_target
from rodent_mri.registration.transform import Transform, transform_through, warp_image

# A run whose detail agrees less than this with its anatomical's is also tried on the template, and
# stays there if it agrees by the second figure.
MIN_ANATOMICAL_SCORE, MIN_FALLBACK_SCORE = 0.08, 0.1


@dataclass(frozen=True, eq=False)
class PreprocessedRun:
    """A denoised run in a template's space. Its images are nibabel's, on one grid, in true mm.

    Attributes
    ----------
    bold
        The smoothed series, in % of each voxel's mean, without the frames that were left out.
    mask
        The brain's voxels that have signal.
    time_series
        The unsmoothed mean of each region, as `<region>_<side>`, with a row for each kept frame.
    confounds
        A row for each acquired frame, with fMRIPrep's column names and `censored`.
    boldref, tsnr
        The mean image, and the temporal SNR before denoising.
    t2star, good_echoes
        T2* in seconds and the number of echoes with signal; None for a single echo.
    warp
        The displacement from the template's points to the run's, as ANTs stores one.
    through_anatomical
        Whether it was registered by way of an anatomical, and not straight to the template.
    quality
        Its values for the columns of the `scans` table, such as `mean_fd_mm` and `tsnr`.
    findings, status
        What is wrong with it, and whether it is `ok`, `flagged` or `excluded`.
    pose
        Which way its axes point, and the `lead` of that pose over its `rivals`.
    """

    template: Template
    signals: DenoisedSignals
    tr_seconds: float
    confounds: pd.DataFrame
    boldref: Nifti1Image
    warp: Nifti1Image
    t2star: Nifti1Image | None
    good_echoes: Nifti1Image | None
    through_anatomical: bool
    quality: dict[str, Any]
    findings: tuple[Finding, ...]
    pose: PoseEvidence

    @property
    def status(self) -> Status:
        return worst_status(self.findings)

    @property
    def brain(self) -> Volume:
        return self.signals.mask

    @property
    def voxel_series(self) -> Array:
        """(kept frames, voxels of `brain`)."""
        return self.signals.cleaner.series(self.signals.voxels)

    @cached_property
    def bold(self) -> Nifti1Image:
        image = self.brain.unmasked(self.voxel_series.T).to_image()
        image.header["pixdim"][4] = self.tr_seconds
        return image

    @property
    def mask(self) -> Nifti1Image:
        return self.brain.to_image()

    @property
    def tsnr(self) -> Nifti1Image:
        return self.brain.unmasked(self.signals.tsnr).to_image()

    @property
    def time_series(self) -> pd.DataFrame:
        names = [f"{region}_{side}" for region, side in self.signals.region_keys]
        return pd.DataFrame(self.signals.cleaner.series(self.signals.regions), columns=names)


@dataclass(frozen=True, eq=False)
class SavedRun:
    """A preprocessed run as a study keeps it on disk."""

    bold: ImageSource
    mask: ImageSource
    template: Template

    @cached_property
    def brain(self) -> Volume:
        return read_mask(self.mask)

    @cached_property
    def voxel_series(self) -> Array:
        """(kept frames, voxels of `brain`)."""
        return np.ascontiguousarray(read_array(self.bold)[self.brain.data].T)


@dataclass(frozen=True, eq=False)
class RunRegistration:
    """Where a run lies: by way of its anatomical if it has one, or else in the template itself."""

    alignment: Alignment  # from the target to the run's reference image
    target: Target  # the anatomical, turned upright, or the template
    to_anatomical: Transform | None  # from the template

    def __call__(self, points: Array) -> Array:
        """From the template's points to the reference's."""
        return self.alignment.transform(
            self.to_anatomical(points) if self.to_anatomical else points
        )

    @property
    def axes(self) -> Array:
        """The animal's right, forward and up in the scanner's coordinates, as columns."""
        first = self.to_anatomical.matrix if self.to_anatomical else np.eye(4)
        return nearest_rotation((self.alignment.transform.matrix @ first)[:3, :3])

    @property
    def pose(self) -> PoseEvidence:
        return self.alignment.pose

    def with_witness(self, orientation: str | None) -> "RunRegistration":
        pose = self.pose.with_witness(orientation)
        return replace(self, alignment=replace(self.alignment, pose=pose))

    def brain_in(self, reference: Volume) -> Array:
        return self.alignment.transform.inverse().pull_mask(self.target.brain, reference).data

    def scored_on(self, mean: Volume) -> "RunRegistration":
        """With the score of the combined echoes, which have more contrast than the first."""
        image = without_padding(mean).blurred_to(self.target.voxel_mm)
        points = self.alignment.transform(self.target.image.points())
        score = alignment_score(self.target, image.at(points), image.covers(points), epi=True)
        return replace(self, alignment=replace(self.alignment, score=score))


def preprocess_run(
    echoes: Echoes,
    target: RegisteredAnatomical | Template | Atlas,
    options: FunctionalOptions | None = None,
    *,
    tr_seconds: float | None = None,
    echo_seconds: Sequence[float] | None = None,
    slice_seconds: Sequence[float] | None = None,
    phase_axis: str | None = None,
    registration: RegistrationOptions | None = None,
    same_session: bool = True,
) -> PreprocessedRun:
    """Correct a BOLD run for motion and slice timing, bring it to a template, and denoise it.

    A run that does not fit its anatomical is tried straight to the template, and flagged. If a
    study would exclude the result, a `ScanWarning` says so.

    Parameters
    ----------
    echoes
        A 4D nibabel image or file, a list with one for each echo, or a scan from `find_scans`.
        A scan's sidecars give whichever of the four timing arguments are left out.
    target
        The animal's anatomical from `register_anatomical`. Given a template or an atlas instead,
        the run is registered straight to that, which is less exact.
    options
        The choices of [imaging.functional].
    tr_seconds
        The time between frames. An image's header serves if it gives one with its unit.
    echo_seconds
        The time of each echo, in the order of `echoes`. A single echo needs none.
    slice_seconds
        When each slice of the third axis was acquired, after the start of its frame. Without
        them, slice timing is not corrected.
    phase_axis
        "i", "j" or "k", which `distortion_correction` needs.
    registration
        The choices of [imaging.registration].
    same_session
        False if the anatomical is from another visit, so that its header says nothing of the run's.

    Returns
    -------
    PreprocessedRun
        The images `bold` and `mask`, the data frames `time_series` and `confounds`, and more.

    Examples
    --------
    >>> run = preprocess_run("sub-07_bold.nii.gz", anatomical, tr_seconds=1.0)  # doctest: +SKIP
    >>> region_connectivity(run)  # doctest: +SKIP
    >>> nilearn.maskers.NiftiMasker(run.mask).fit_transform(run.bold)  # doctest: +SKIP
    """
    options, registration = options or FunctionalOptions(), registration or RegistrationOptions()
    if isinstance(target, Atlas):
        target = atlas_template(target)
    template = target.template if isinstance(target, RegisteredAnatomical) else target
    sidecars = _sidecars(echoes, tr_seconds, echo_seconds, slice_seconds, phase_axis)
    acquisition = read_acquisition(echoes, sidecars)
    placed, run, findings = _register_and_prepare(
        acquisition, target, options, registration, same_session
    )
    brain = template.map_grid(options.voxel_mm)
    # For each voxel in template space, where it lies in the run.
    positions = brain.with_data(placed(brain.points()))
    signals = denoise_run(
        run,
        brain,
        positions.data[brain.data],
        template.regions,
        options,
        tr_seconds=acquisition.tr_seconds,
        size=template.size,
        axes=placed.axes,
    )
    fixed = "anatomical" if placed.to_anatomical else "template"
    findings += judge_alignment(placed.alignment, fixed=fixed)
    findings += [*signals.findings, *acquisition.findings, *template.findings]
    warn_if_excluded(findings)

    def in_template(data: Array, order: int = 0) -> Nifti1Image:
        values = run.mean.with_data(data).at(positions.data, order=order)
        return positions.with_data(values).to_image()

    return PreprocessedRun(
        template,
        signals,
        acquisition.tr_seconds,
        bids_confounds(signals.frames, run.skipped),
        in_template(run.mean.data, order=1),
        warp_image(transform_through(positions)),
        in_template(run.echo_fit.t2star_seconds) if run.echo_fit else None,
        in_template(run.echo_fit.good_echoes) if run.echo_fit else None,
        placed.to_anatomical is not None,
        _quality(acquisition, placed.alignment, run, signals, positions.data[signals.mask.data]),
        tuple(findings),
        placed.pose,
    )


def register_run(
    reference: Volume,
    target: RegisteredAnatomical | Template,
    options: RegistrationOptions,
    phase_direction: Array | None = None,
    *,
    same_session: bool = True,
) -> RunRegistration:
    """Register one image of a run. Distortion is corrected if `phase_direction` is given."""
    if isinstance(target, Template):
        fixed = target.target(options)
        return RunRegistration(align_epi_to_template(reference, fixed, options), fixed, None)
    orientation, upright = nearest_orientation(target.from_template.matrix), np.eye(4)
    upright[:3, :3] = ORIENTATIONS[orientation]
    image, brain = without_padding(read_volume(target.image)), target.brain
    fixed = make_target(
        image.moved(upright), brain.moved(upright), options, size=target.template.size
    )
    as_scanned = upright.T if same_session else None
    alignment = align_epi_to_anatomical(reference, fixed, options, as_scanned, phase_direction)
    to_upright = replace(target.from_template, matrix=upright @ target.from_template.matrix)
    placed = RunRegistration(alignment, fixed, to_upright)
    return placed.with_witness(orientation) if same_session else placed


def fall_back_to_template(
    placed: RunRegistration, attempt: Callable[[], RunRegistration]
) -> RunRegistration:
    """`placed` by way of its anatomical; or, if that fits badly and this fits well, `attempt()`.

    No rigid fit can match a strongly distorted run, or an anatomical of another animal.
    """
    first = placed.pose
    if first.is_settled and placed.alignment.score >= MIN_ANATOMICAL_SCORE:
        return placed
    try:
        direct = attempt()
    except ScanError:
        return placed
    for orientation in first.vouched:
        direct = direct.with_witness(orientation)
    if direct.pose.orientation != first.orientation:
        # A header that failed on the run's own anatomical is no witness on the template.
        direct = direct.with_witness(None)
    if first.is_settled:
        is_same = direct.pose.orientation == first.orientation
        is_better = is_same and direct.alignment.score >= MIN_FALLBACK_SCORE
        return direct if is_better and direct.pose.is_settled else placed
    return direct if direct.pose.is_settled else placed


def _register_and_prepare(
    acquisition: Acquisition,
    target: RegisteredAnatomical | Template,
    options: FunctionalOptions,
    registration: RegistrationOptions,
    same_session: bool,
) -> tuple[RunRegistration, NativeRun, list[Finding]]:
    """The two go together: motion is estimated in the brain's mask, and the score needs both."""
    first: FirstEcho = read_first_echo(acquisition, options.drop_frames)
    phase_direction, findings = None, []
    if options.distortion_correction and acquisition.phase_axis is None:
        findings.append(Finding("no_phase_direction"))
    elif options.distortion_correction:
        phase_direction = acquisition.header.affine[:3, acquisition.phase_axis]

    runs: dict[Target, NativeRun] = {}

    def attempt(fixed: RegisteredAnatomical | Template) -> RunRegistration:
        placed = register_run(
            first.reference, fixed, registration, phase_direction, same_session=same_session
        )
        brain = placed.brain_in(first.reference)
        runs[placed.target] = prepare_run(first, brain, acquisition, options)
        return placed.scored_on(runs[placed.target].mean)

    placed = kept = attempt(target)
    if isinstance(target, RegisteredAnatomical):
        kept = fall_back_to_template(placed, partial(attempt, target.template))
    if kept is not placed:
        findings.append(Finding("unlike_anatomical", score=placed.alignment.score))
    return kept, runs[kept.target], findings


def _sidecars(
    echoes: Echoes,
    tr_seconds: float | None,
    echo_seconds: Sequence[float] | None,
    slice_seconds: Sequence[float] | None,
    phase_axis: str | None,
) -> list[dict[str, Any]]:
    """The arguments as the BIDS fields of each echo, laid over a scan's own."""
    images = echo_images(echoes)
    own = echoes.metadata() if isinstance(echoes, Scan) else [{} for _ in images]
    if tr_seconds is None and not isinstance(echoes, Scan):
        tr_seconds = read_header(images[0]).frame_seconds
        if tr_seconds in (None, 1.0):  # Converters leave 1 in the header when they do not know.
            raise ScanError("The run's header gives no time between frames. Give `tr_seconds`.")
    times = [None] * len(images) if echo_seconds is None else np.ravel(echo_seconds).tolist()
    if len(times) != len(images):
        raise ScanError(f"`echo_seconds` has {len(times)} times for {len(images)} echoes.")
    shared: dict[str, Any] = {"RepetitionTime": tr_seconds, "PhaseEncodingDirection": phase_axis}
    if slice_seconds is not None:
        shared |= {"SliceTiming": list(slice_seconds), "SliceEncodingDirection": "k"}
    return [
        fields | {key: v for key, v in (shared | {"EchoTime": time}).items() if v is not None}
        for fields, time in zip(own, times, strict=True)
    ]


def _quality(
    acquisition: Acquisition,
    alignment: Alignment,
    run: NativeRun,
    signals: DenoisedSignals,
    points: Array,
) -> dict[str, Any]:
    """`points` are those of the run at which the brain has signal."""
    displacement = signals.frames["framewise_displacement"]
    quality = {
        "voxel_scale": acquisition.header.voxel_scale,
        "orientation": alignment.pose.orientation,
        "pose_lead": round(alignment.pose.lead, 3),
        "alignment": round(alignment.score, 4),
        "coverage": signals.coverage,
        "echoes": len(acquisition.echo_seconds),
        "tr_seconds": acquisition.tr_seconds,
        "frames": acquisition.frames,
        "skipped_frames": run.skipped,
        "censored_frames": int(signals.frames["censored"].sum()),
        "degrees_of_freedom": signals.cleaner.degrees_of_freedom,
        "mean_fd_mm": float(displacement.mean()),
        "max_fd_mm": float(displacement.max()),
        "tsnr": float(np.median(signals.tsnr)),
        "despiked_fraction": run.despiked_fraction,
        "has_slice_times": acquisition.slice_seconds is not None,
    }
    if run.components:
        quality["ica_rejected"] = run.components.rejected.shape[1]
    if run.echo_fit:
        t2star = run.mean.with_data(run.echo_fit.t2star_seconds).at(points, order=0)
        quality["t2star_ms"] = float(1000 * np.median(t2star[t2star > 0])) if t2star.any() else None
    return quality
