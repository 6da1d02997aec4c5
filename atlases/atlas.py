"""An atlas: a template, its labels and their names, brought to one form when it is taken in."""

import csv
import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize

from atlases.errors import AtlasError
from atlases.labels import read_label_table, region_name_fault
from atlases.nifti import read_volume, write_volume
from atlases.orientation import AS_LABELLED, ORIENTATIONS, orientation_of_labels
from atlases.volume import Array, Volume, bounding_box, dilated, eroded, mask_on

# Lengths that were tuned on a rat are scaled by the cube root of brain volume over this one.
RAT_BRAIN_MM3 = 2200.0
FINEST_VOXEL_MM = 0.125
MIN_LABELS_IN_MASK = 0.7
DESCRIPTION = "atlas.json"
MASKS_FOLDER = "regions"
FILES = ("template.nii.gz", "labels.nii.gz", "mask.nii.gz", "labels.tsv", DESCRIPTION)

# For checking that a template lies on its labels, in a rat. Sound atlases fitted up to 3% better
# when shifted by up to 0.3 mm, and an unsound one 11% better when shifted by 0.6 mm.
OFFSET_VOXEL_MM, SURROUND_MM, MIN_OFFSET_MM = 0.3, 0.9, 0.4
MIN_GAIN = 1.06
MAX_POINTS = 20_000


@dataclass(frozen=True, eq=False)
class Atlas:
    """A template, its labels and their names, in true mm.

    `mask` is on the grid of `labels`; `template` keeps its own. Get one from `load_atlas`,
    `import_atlas` or `phantom_atlas`.
    """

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
    template: Path | str,
    labels: Path | str,
    table: Path | str,
    mask: Path | str | None = None,
    *,
    name: str | None = None,
) -> Atlas:
    """Read an atlas as it was published, and check that its parts belong together.

    Parameters
    ----------
    template
        The anatomical image that the labels were drawn on.
    labels
        The image of label ids.
    table
        The labels' names: an ITK-SNAP label file, CSV or TSV.
    mask
        The brain mask. Without it, the brain is what the labels enclose.
    name
        What to call the atlas. By default, the name of the label file.

    Returns
    -------
    Atlas
        In true mm, with its labels and mask cropped to the brain.

    Examples
    --------
    >>> atlas = import_atlas("T2w.nii.gz", "labels.nii.gz", "labels.txt")  # doctest: +SKIP
    """
    template, labels, table = Path(template), Path(labels), Path(table)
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
    brain = _enclosed(numbered) if mask is None else _read_mask(Path(mask), numbered)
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


def load_atlas(folder: Path | str) -> Atlas:
    """Read the atlas that `rodent-pheno atlas add` or `save_atlas` wrote.

    Parameters
    ----------
    folder
        A study's `atlas` folder. Each mask in its `regions` folder becomes a region.

    Returns
    -------
    Atlas
        Its template, labels and brain mask as `Volume`s in true mm, and the labels' names.

    Examples
    --------
    >>> template = load_atlas("my-study/atlas").template.to_image()  # doctest: +SKIP
    """
    folder = Path(folder)
    if not (folder / DESCRIPTION).is_file():
        raise AtlasError(f"{folder} holds no {DESCRIPTION}. Give a study's atlas folder.")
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


def template_offset_mm(template: Volume, labels: Volume, mask: Volume, size: float) -> Array | None:
    """How far the template's anatomy lies from its labels, if clearly so; otherwise None.

    Where they agree, the labels and the mask explain the most of the template's brightness.
    """
    voxel_mm = OFFSET_VOXEL_MM * size
    labels, mask = labels.thinned_to(voxel_mm), mask.thinned_to(voxel_mm)
    near = dilated(mask, SURROUND_MM * size)
    chosen = np.random.default_rng(0).permutation(near.data.sum())[:MAX_POINTS]
    points = near.points_inside()[chosen]
    classes = (2 * labels.data + mask.data)[near.data][chosen]
    _, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    image = template.blurred_to(voxel_mm)

    def explained(shift_mm: Array) -> float:
        values = image.at(points + shift_mm, extend=True).astype(float)
        values -= values.mean()
        return float((np.bincount(classes, values) ** 2 / counts).sum() / (values @ values + 1e-30))

    start = np.zeros(3)
    options = {"initial_simplex": [start, *voxel_mm * np.eye(3)], "xatol": 0.02, "fatol": 1e-3}
    best = minimize(lambda shift: -explained(shift), start, method="Nelder-Mead", options=options)
    is_far = np.linalg.norm(best.x) > MIN_OFFSET_MM * size
    return best.x if is_far and -best.fun > MIN_GAIN * explained(start) else None


def check_upright(atlas: Atlas, orientation: str = AS_LABELLED) -> bool:
    """Refuse an atlas whose structures lie otherwise than stated. False if their names do not say.

    On an upside-down atlas every scan would be turned over, with left and right swapped.
    """
    found = orientation_of_labels(atlas.labels, atlas.label_names)
    if found not in (None, orientation):
        raise AtlasError(
            f"By where its structures lie, the axes of the atlas {atlas.name} point {found}, not "
            f"{orientation}. Give `rodent-pheno atlas add` --orientation {found}, and check in a "
            "viewer that left and right are as its authors say."
        )
    return found is not None


def upright(atlas: Atlas, orientation: str | None) -> Atlas:
    """The atlas with its axes pointing right, forward and up, as its hemispheres need.

    It is turned as `orientation` says, and refused if it then plainly lies another way.
    """
    if orientation is not None and orientation.upper() not in ORIENTATIONS:
        known = ", ".join(ORIENTATIONS)
        raise AtlasError(f"{orientation!r} is not a rotation. Use one of {known}.")
    is_settled = check_upright(atlas, (orientation or AS_LABELLED).upper())
    if orientation is not None:
        turn = np.eye(4)
        turn[:3, :3] = ORIENTATIONS[orientation.upper()]
        template, labels, mask = (v.moved(turn) for v in (atlas.template, atlas.labels, atlas.mask))
        atlas = replace(atlas, template=template, labels=labels, mask=mask)
    longest = int(atlas.mask.points_inside().std(axis=0).argmax())
    if not is_settled and longest != 1 and (orientation or "").upper() != AS_LABELLED:
        raise AtlasError(
            f"The brain of {atlas.name} would be longest along {'xyz'[longest]}, where nose to "
            "tail should be y. Say where its headers' axes really point, as in --orientation RIA "
            "(right, inferior, anterior); RAS keeps them. Then check in a viewer that "
            "atlas/template.nii.gz is the right way up, or left and right are swapped."
        )
    return atlas
