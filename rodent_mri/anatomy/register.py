"""The whole recipe for an anatomical: correct its bias, register it, and judge the result."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from atlases.atlas import Atlas
from atlases.nifti import ImageSource, read_header, read_mask
from atlases.volume import Volume
from rodent_mri.anatomy.template import Template, anatomical_grid, atlas_template
from rodent_mri.inputs.acquisition import Echoes, echo_images, header_findings, read_anatomical
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.findings import Finding, Status, warn_if_excluded, worst_status
from rodent_mri.quality.pose import PoseEvidence
from rodent_mri.registration.align import align_anatomical, judge_alignment
from rodent_mri.registration.bias import without_bias
from rodent_mri.registration.transform import Transform, read_warp, warp_image

MIN_BRAIN_IN_VIEW = 0.9


@dataclass(frozen=True, eq=False)
class RegisteredAnatomical:
    """An anatomical, and where the template lies in it.

    `register_anatomical` gives nibabel images; a study puts the paths of its files in their place.

    Attributes
    ----------
    image, mask
        The scan without its coil bias, and its brain mask, on its own grid but in true mm.
    warp
        The displacement from the template's points to the scan's, as ANTs stores one.
    in_template
        `image` in the template's space.
    quality
        Its values for the columns of the `scans` table, such as `alignment` and `coverage`.
    findings, status
        What is wrong with it, and whether it is `ok`, `flagged` or `excluded`.
    morphometry_warp
        The finer warp that volumes are measured from, once `fit_morphometry` has fitted it.
    pose
        Which way its axes point, and the `lead` of that pose over its `rivals`.
    """

    image: ImageSource
    mask: ImageSource
    warp: ImageSource
    template: Template
    in_template: ImageSource | None = None
    quality: dict[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    morphometry_warp: ImageSource | None = None
    pose: PoseEvidence | None = None

    @property
    def status(self) -> Status:
        return worst_status(self.findings)

    @cached_property
    def from_template(self) -> Transform:
        return read_warp(self.warp)

    @cached_property
    def brain(self) -> Volume:
        """The brain mask. Its grid is the scan's field of view."""
        return read_mask(self.mask)


def register_anatomical(
    image: Echoes, template: Template | Atlas, options: RegistrationOptions | None = None
) -> RegisteredAnatomical:
    """Correct an anatomical's coil bias, and register it to a template.

    Mislabelled axes and voxel sizes that were multiplied by ten are recognised. If a study would
    exclude the result, a `ScanWarning` says so.

    Parameters
    ----------
    image
        A 3D nibabel image or file, a list of echoes to average, or a scan from `find_scans`.
    template
        A study's template from `build_template`, or an atlas to register straight to.
    options
        The choices of [imaging.registration].

    Returns
    -------
    RegisteredAnatomical
        The images `image`, `mask`, `in_template` and `warp`, all in true mm, with `quality`,
        `findings` and `status`.

    Examples
    --------
    >>> atlas = atlases.load_atlas("my-study/atlas")  # doctest: +SKIP
    >>> anatomical = register_anatomical("sub-07_T2w.nii.gz", atlas)  # doctest: +SKIP
    >>> region_volumes(anatomical)  # doctest: +SKIP
    """
    options = options or RegistrationOptions()
    if isinstance(template, Atlas):
        template = atlas_template(template)
    echoes = echo_images(image)
    header, scan, target = read_header(echoes[0]), read_anatomical(echoes), template.target(options)
    alignment = align_anatomical(scan, target, options)
    corrected, transform = without_bias(scan, alignment.log_bias), alignment.transform
    findings = judge_alignment(alignment)
    if alignment.coverage < MIN_BRAIN_IN_VIEW:
        findings.append(Finding("partial_view", coverage=alignment.coverage))
    findings += [*header_findings(header), *template.findings]
    warn_if_excluded(findings)
    quality = {
        "echoes": len(echoes),
        "voxel_scale": header.voxel_scale,
        "orientation": alignment.pose.orientation,
        "pose_lead": round(alignment.pose.lead, 3),
        "alignment": float(np.round(alignment.score, 4)),
        "coverage": float(np.round(alignment.coverage, 4)),
    }
    return RegisteredAnatomical(
        corrected.to_image(),
        transform.inverse().pull_mask(read_mask(template.mask), scan).to_image(),
        warp_image(transform),
        template,
        transform.pull(corrected, anatomical_grid(target)).to_image(),
        quality,
        tuple(findings),
        pose=alignment.pose,
    )
