"""The steps that build a study template and lay the atlas on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from atlases.atlas import load_atlas
from atlases.nifti import read_array, read_header, read_volume, write_volume
from atlases.regions import Definitions, whole_atlas_labels
from atlases.volume import Volume, grid_around
from rodent_mri.anatomy.template import Member, as_member, average
from rodent_mri.anatomy.volumes import place_regions, save_regions
from rodent_mri.derivatives import Derivatives
from rodent_mri.inputs.acquisition import read_anatomical
from rodent_mri.inputs.bids import Scan
from rodent_mri.options import RegistrationOptions
from rodent_mri.registration.align import align_anatomical, judge
from rodent_mri.registration.orientation import AS_LABELLED
from rodent_mri.registration.target import Target, make_target
from rodent_mri.registration.transform import Transform, read_warp, write_warp

BRAIN_MASK = "desc-brain_mask"
ATLAS_WARP = "to-atlas_mode-image_xfm.nii.gz"
REGIONS = "desc-regions_points.npz"
LABELS = "dseg"


@dataclass(frozen=True)
class Reference:
    """A template to register to."""

    label: str
    image: Path
    mask: Path
    size: float  # of the atlas's brain, so that every template has the same voxels

    def brain(self) -> Volume:
        mask = read_volume(self.mask)
        return mask.with_data(mask.data > 0)

    def target(self, options: RegistrationOptions) -> Target:
        return make_target(read_volume(self.image), self.brain(), options, size=self.size)


def register_member(
    scan: Scan, reference: Reference, options: RegistrationOptions, out: Path
) -> dict[str, Any]:
    image, target = read_anatomical(scan), reference.target(options)
    alignment = align_anatomical(image, target, options)
    member = as_member(image, alignment, target)
    write_volume(out / scan.name / "image.nii.gz", member.image)
    write_volume(out / scan.name / "seen.nii.gz", member.image.with_data(member.seen))
    write_volume(out / scan.name / "shape.nii.gz", member.shape)
    return {"findings": judge(alignment, f"Aligning {scan.name}", epi=False)}


def average_members(folders: list[Path], reference: Reference, out: Path) -> None:
    def read(folder: Path) -> Member:
        shape = folder / "shape.nii.gz"
        return Member(
            read_volume(folder / "image.nii.gz"),
            read_array(folder / "seen.nii.gz") > 0,
            Volume(read_array(shape), read_header(shape).affine),
        )

    image, mask = average(map(read, folders), reference.brain())
    write_volume(out / "template.nii.gz", image)
    write_volume(out / "mask.nii.gz", mask)


def fit_atlas(
    atlas: Path, template: Path, label: str, options: RegistrationOptions, out: Path
) -> dict[str, Any]:
    """Register the atlas and the template once, and carry the mask and labels across."""
    found, image = load_atlas(atlas), read_volume(template)
    as_built = options.model_copy(update={"orientation": AS_LABELLED})
    alignment = align_anatomical(image, make_target(found.template, found.mask, options), as_built)
    files, to_atlas = Derivatives.of_template(label, out), alignment.transform.inverse()
    write_warp(files.new(f"from-{label}_{ATLAS_WARP}"), alignment.transform)
    grid = grid_around(image.corners(), min(image.voxel_mm.min(), found.labels.voxel_mm.min()))
    files.image(BRAIN_MASK, to_atlas.pull_mask(found.mask, grid), Type="Brain")
    files.image(LABELS, to_atlas.pull(found.labels, grid, order=0))
    names = pd.DataFrame(found.label_names.items(), columns=["index", "name"])
    files.table(LABELS, names)
    findings = judge(alignment, f"Aligning the atlas to the template {label}", epi=False)
    return {"alignment": alignment.score, "findings": findings}


def lay_out_regions(
    atlas: Path, warp: Path | None, label: str, own: Definitions, whole_atlas: str, out: Path
) -> None:
    to_template = read_warp(warp) if warp else Transform(np.eye(4))
    found = load_atlas(atlas)
    every = {} if whole_atlas == "off" else whole_atlas_labels(found)
    regions = place_regions(found, to_template, {**own, **every})
    if whole_atlas == "both":
        regions = [r for r in regions if r.side == "both" or r.name not in every]
    save_regions(Derivatives.of_template(label, out).new(REGIONS), regions)
