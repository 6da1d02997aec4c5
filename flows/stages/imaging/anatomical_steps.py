"""The steps for one anatomical: bring it to the template, then measure it."""

from pathlib import Path
from typing import Any

import numpy as np

from atlases.nifti import read_header, read_volume
from flows.stages.imaging.template_steps import BRAIN_MASK, Reference
from rodent_mri.anatomy.bias import without_bias
from rodent_mri.anatomy.template import template_grid
from rodent_mri.anatomy.volumes import MIN_COVERAGE, load_regions, region_volumes
from rodent_mri.derivatives import Derivatives
from rodent_mri.inputs.acquisition import read_anatomical
from rodent_mri.inputs.bids import Scan
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.verdict import Finding
from rodent_mri.registration.align import align_anatomical, judge
from rodent_mri.registration.transform import read_warp, write_warp

VOLUMES = "stat-volume_morph"


def corrected_name(scan: Scan, space: str | None = None) -> str:
    return f"space-{space}_" * bool(space) + f"desc-preproc_{scan.suffix}"


def warp_name(scan: Scan, space: str) -> str:
    return f"from-{scan.suffix}_to-{space}_mode-image_xfm.nii.gz"


def register_anatomical(
    scan: Scan, reference: Reference, options: RegistrationOptions, out: Path
) -> dict[str, Any]:
    image, target = read_anatomical(scan), reference.target(options)
    alignment = align_anatomical(image, target, options)
    corrected, transform = without_bias(image, alignment.log_bias), alignment.transform
    files, space = Derivatives.of(scan, out), reference.label
    files.image(corrected_name(scan), corrected, SkullStripped=False)
    files.image(BRAIN_MASK, transform.inverse().pull_mask(reference.brain(), image), Type="Brain")
    write_warp(files.new(warp_name(scan, space)), transform)
    files.image(
        corrected_name(scan, space),
        transform.pull(corrected, template_grid(target)),
        SkullStripped=False,
        SpatialReference=reference.image.name,
    )
    findings = judge(
        alignment, "Aligning it to the template", epi=False, chosen=options.orientation
    )
    if alignment.coverage < MIN_COVERAGE:
        findings.append(
            Finding("flagged", f"Only {alignment.coverage:.0%} of the brain is in view.")
        )
    return {
        "findings": findings,
        "echoes": len(scan.files),
        "voxel_scale": read_header(scan.files[0]).voxel_scale,
        "orientation": alignment.orientation,
        "alignment": np.round(alignment.score, 4),
        "coverage": np.round(alignment.coverage, 4),
    }


def measure_volumes(scan: Scan, warp: Path, mask: Path, regions: Path, out: Path) -> None:
    """`mask` gives the scan's field of view."""
    table = region_volumes(load_regions(regions), read_warp(warp), read_volume(mask))
    Derivatives.of(scan, out).table(VOLUMES, table, {"volume_mm3": {"Units": "mm^3"}})
