"""An atlas: a template, its labels and their names, brought to one form when it is taken in."""

import csv
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import ndimage

from atlases.errors import AtlasError
from atlases.labels import read_label_table, region_name_fault
from atlases.nifti import read_volume, write_volume
from atlases.offset import template_offset_mm
from atlases.volume import Volume, bounding_box, dilated, eroded, mask_on

# Lengths that were tuned on a rat are scaled by the cube root of brain volume over this one.
RAT_BRAIN_MM3 = 2200.0
FINEST_VOXEL_MM = 0.125
MIN_LABELS_IN_MASK = 0.7
DESCRIPTION = "atlas.json"
MASKS_FOLDER = "regions"
FILES = ("template.nii.gz", "labels.nii.gz", "mask.nii.gz", "labels.tsv", DESCRIPTION)


@dataclass(frozen=True, eq=False)
class Atlas:
    """`mask` is on the grid of `labels`; `template` keeps its own."""

    name: str
    template: Volume
    labels: Volume
    mask: Volume
    label_names: dict[int, str]
    is_phantom: bool = False
    # Further regions, on the grid of `labels`: the share of each voxel that is theirs.
    masks: dict[str, Volume] = field(default_factory=dict)

    @property
    def brain_mm3(self) -> float:
        return float(self.mask.data.sum()) * self.mask.voxel_mm3

    @property
    def size(self) -> float:
        return brain_size(self.mask)


def brain_size(mask: Volume) -> float:
    """A brain's length as a share of a rat's: 1 for a rat and 0.6 for a mouse.

    It is rounded, so that all rat atlases and templates get the same lengths.
    """
    ratio = (np.count_nonzero(mask.data) * mask.voxel_mm3 / RAT_BRAIN_MM3) ** (1 / 3)
    return max(round(ratio * 5) / 5, 0.2)


def import_atlas(
    template: Path, labels: Path, table: Path, mask: Path | None = None, *, name: str | None = None
) -> Atlas:
    """Read an atlas as published. Without `mask`, the brain is what the labels enclose."""
    names = read_label_table(table)
    image, numbered = read_volume(template), _read_labels(labels)
    present = set(np.unique(numbered.data).tolist()) - {0}
    # Some atlases give one side the negatives of the ids in their table.
    names = {-label: name for label, name in names.items() if -label in present} | names
    if len(present & names.keys()) < len(present) / 2:
        raise AtlasError(
            f"{table.name} names only {len(present & names.keys())} of the {len(present)} labels "
            f"in {labels.name}. Give the table that was published with these labels."
        )
    brain = _enclosed(numbered) if mask is None else _read_mask(mask, numbered)
    box = bounding_box(brain.with_data(brain.data | (numbered.data != 0)), margin_mm=1.0)
    brain, numbered = brain.cropped(box), numbered.cropped(box)
    image = image.blurred_to(FINEST_VOXEL_MM)
    if np.mean(image.at(brain.points_inside(), order=0) != 0) < MIN_LABELS_IN_MASK:
        raise AtlasError(
            f"Much of the brain in {labels.name} lies where {template.name} has no signal. "
            "Give the template that these labels were drawn on."
        )
    if (offset := template_offset_mm(image, numbered, brain, brain_size(brain))) is not None:
        x, y, z = offset
        raise AtlasError(
            f"{template.name} lies about ({x:.1f}, {y:.1f}, {z:.1f}) mm from the labels in "
            f"{labels.name}, so every region would be misplaced. Give the template that they "
            "were drawn on, or subtract that offset from its origin."
        )
    names = {label: names.get(label, f"label {label}") for label in sorted(present)}
    return Atlas(name or labels.name.split(".")[0], image, numbered, brain, names)


def save_atlas(atlas: Atlas, folder: Path) -> None:
    """Write `FILES` into `folder`."""
    for stem in ("template", "labels", "mask"):
        write_volume(folder / f"{stem}.nii.gz", getattr(atlas, stem))
    with (folder / "labels.tsv").open("w", encoding="utf-8", newline="") as file:
        rows = [("index", "name"), *atlas.label_names.items()]
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)
    description = {"Name": atlas.name, "Phantom": atlas.is_phantom}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")


def load_atlas(folder: Path) -> Atlas:
    """Read back what `save_atlas` wrote, and a region for each mask in `MASKS_FOLDER`."""
    description = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8"))
    template, labels, mask = (read_volume(folder / name) for name in FILES[:3])
    names = read_label_table(folder / "labels.tsv")
    brain = mask.with_data(mask.data > 0)
    paths = sorted((folder / MASKS_FOLDER).glob("[!.]*.nii*"))
    masks = {path.name.split(".")[0]: _read_region(path, brain) for path in paths}
    return Atlas(description["Name"], template, labels, brain, names, description["Phantom"], masks)


def _read_region(path: Path, brain: Volume) -> Volume:
    if fault := region_name_fault(path.name.split(".")[0]):
        raise AtlasError(f"{MASKS_FOLDER}/{path.name}: {fault}.")
    mask = read_volume(path)
    if mask.data.min() < 0 or (mask.data.max() > 1 and len(np.unique(mask.data)) > 2):
        raise AtlasError(f"{path.name} is not a mask. Give one value inside, or shares up to 1.")
    shares = mask.with_data(np.minimum(mask.data, 1).astype(np.float32))
    inside = shares.on(brain).data * brain.data
    if not inside.sum() * brain.voxel_mm3 > MIN_LABELS_IN_MASK * shares.data.sum() * mask.voxel_mm3:
        raise AtlasError(f"{path.name} is empty or off the brain. Draw it on the atlas's template.")
    return brain.with_data(inside)


def _read_labels(path: Path) -> Volume:
    labels = read_volume(path).thinned_to(FINEST_VOXEL_MM)
    whole = np.rint(labels.data).astype(np.int32)
    if np.abs(labels.data - whole).max() > 0.01:
        raise AtlasError(
            f"{path.name} holds fractions, so it is not a label image, or it was resampled with "
            "interpolation. Give the labels as they were published."
        )
    if not whole.any():
        raise AtlasError(f"{path.name} holds no labels: every voxel is 0.")
    return labels.with_data(whole)


def _read_mask(path: Path, labels: Volume) -> Volume:
    mask = read_volume(path)
    brain = mask_on(mask.with_data(mask.data > mask.data.max() / 2), labels)
    share = brain.data[labels.data != 0].mean()
    if share < MIN_LABELS_IN_MASK:
        raise AtlasError(
            f"Only {share:.0%} of the labelled voxels lie inside {path.name}. "
            "Give this atlas's brain mask, or leave the mask out."
        )
    return brain


def _enclosed(labels: Volume, gap_mm: float = 0.5) -> Volume:
    pad = int(np.ceil(gap_mm / labels.voxel_mm.min())) + 1
    grown = dilated(labels.with_data(np.pad(labels.data != 0, pad)), gap_mm)
    closed = eroded(grown.with_data(ndimage.binary_fill_holes(grown.data)), gap_mm)
    return labels.with_data(closed.data[pad:-pad, pad:-pad, pad:-pad])
