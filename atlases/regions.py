"""Named regions: which labels make them up, and which of their voxels are on which side."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from atlases.atlas import Atlas
from atlases.errors import AtlasError
from atlases.labels import WHOLE_ATLAS_PREFIX, names_a_side, plain_name
from atlases.volume import Array, Volume, eroded, move_points

SIDES = ("left", "right", "both")

# The labels of Waxholm Space v4, which SIGMA v2 uses too (Kleven et al., 2023). They are matched
# by name, because the same id means something else in another atlas. Waxholm does not divide the
# amygdala, so it has no basolateral nucleus.
NAMED_REGIONS: dict[str, tuple[str, ...]] = {
    "prelimbic": ("Prelimbic area",),
    "infralimbic": ("Infralimbic area",),
    "medial_orbitofrontal": ("Medial orbital area",),
    "lateral_orbitofrontal": ("Lateral orbital area",),
    "anterior_insula": (
        "Agranular insular cortex, ventral area",
        "Agranular insular cortex dorsal area",
    ),
    "cingulate": ("Cingulate area 1", "Cingulate area 2"),
    "basolateral_amygdala": (),
    "amygdala": ("Amygdaloid area, unspecified",),
    "caudate_putamen": ("Caudate putamen",),
    "accumbens_core": ("Nucleus accumbens, core",),
    "accumbens_shell": ("Nucleus accumbens, shell",),
}
# The same regions in the Allen mouse atlas, and in Paxinos and Watson's. A cortical area takes in
# the labels of its layers. `accumbens` and `insula` are for atlases that do not divide them.
_ALLEN = {
    "medial_orbitofrontal": ("Orbital area, medial part",),
    "lateral_orbitofrontal": ("Orbital area, lateral part",),
    "anterior_insula": tuple(f"Agranular insular area, {p} part" for p in ("dorsal", "ventral")),
    "cingulate": tuple(f"Anterior cingulate area, {p} part" for p in ("dorsal", "ventral")),
    "basolateral_amygdala": tuple(
        f"Basolateral amygdalar nucleus, {p} part" for p in ("anterior", "posterior", "ventral")
    ),
    "caudate_putamen": ("Caudoputamen",),
    "accumbens": ("Nucleus accumbens",),
}
_PAXINOS = {
    "prelimbic": ("prelimbic cortex",),
    "infralimbic": ("infralimbic cortex",),
    "medial_orbitofrontal": ("medial orbital cortex",),
    "lateral_orbitofrontal": ("lateral orbital cortex",),
    "anterior_insula": tuple(f"agranular insular cortex, {p} part" for p in ("dorsal", "ventral")),
    "cingulate": ("cingulate cortex, area 1", "cingulate cortex, area 2"),
    "basolateral_amygdala": (
        "basolateral amygdaloid nucleus",
        *(
            f"basolateral amygdaloid nucleus, {p} part"
            for p in ("anterior", "posterior", "ventral")
        ),
    ),
    "caudate_putamen": ("caudate putamen (striatum)",),
    "accumbens_core": ("accumbens nucleus, core",),
    "accumbens_shell": ("accumbens nucleus, shell", "lateral accumbens shell"),
}
# The mouse atlas DSURQE numbers the medial frontal areas: 32 is prelimbic and 25 infralimbic.
_DSURQE = {
    "prelimbic": ("Cingulate cortex area 32",),
    "infralimbic": ("Cingulate cortex area 25",),
    "cingulate": ("Cingulate cortex area 24a", "Cingulate cortex area 24b"),
    "caudate_putamen": ("striatum",),
    "insula": ("Insular region not subdivided",),
}
# Elsewhere a "striatum" takes in the accumbens, so it counts only beside these.
_BESIDE = {"striatum": ("nucleus accumbens",)}
_UNDIVIDED = {"accumbens": "accumbens_core", "insula": "anterior_insula"}
PART_OF = {"basolateral_amygdala": "amygdala"}

# The labels of each nuisance tissue, and its erosion in a rat: uneroded masks take in grey matter.
_TISSUES = {
    "white_matter": (
        0.3,
        (
            "corpus callosum and associated subcortical white matter",
            "corpus callosum external capsule",
            "corpus callosum",
        ),
    ),
    "csf": (
        0.15,
        (
            "ventricular system unspecified",
            "ventricular system",
            "lateral ventricle",
            "third ventricle",
            "3rd ventricle",
            "fourth ventricle",
            "4th ventricle",
        ),
    ),
}

Definitions = Mapping[str, Sequence[int | str]]


@dataclass(frozen=True, eq=False)
class Region:
    """One side of a region, or both: the centres (voxels, 3) of its atlas voxels, in mm."""

    name: str
    side: str
    points: Array
    shares: Array  # of each voxel: 1, or less for one that the midline cuts


def region_labels(atlas: Atlas, own: Definitions | None = None) -> dict[str, list[int]]:
    """The label ids of each named region that the atlas has, and of the user's `own` regions.

    A named region needs every one of its labels in one of the known sets of names, or a label with
    the region's own name. Otherwise it is left out: nothing nearby or larger stands in for it.
    """
    ids_of: dict[str, list[int]] = {}
    for label, name in atlas.label_names.items():
        ids_of.setdefault(re.sub(r" layer \d.*", "", plain_name(name)), []).append(label)
    found = {}
    for region in (*NAMED_REGIONS, *_UNDIVIDED):
        known = [names.get(region, ()) for names in (NAMED_REGIONS, _ALLEN, _PAXINOS, _DSURQE)]
        for parts in ([plain_name(part) for part in parts] for parts in (*known, (region,))):
            needed = [*parts, *(other for part in parts for other in _BESIDE.get(part, ()))]
            if parts and all(part in ids_of for part in needed):
                found[region] = [label for part in parts for label in ids_of[part]]
                break
    # A whole beside its own part would be counted twice.
    found = {name: ids for name, ids in found.items() if _UNDIVIDED.get(name) not in found}
    for region, members in (own or {}).items():
        found[region] = [i for member in members for i in _own_labels(atlas, region, member)]
    return found


def region_names(atlas: Atlas, own: Definitions | None = None) -> list[str]:
    """The regions that there are: by labels or by masks, with the named ones first."""
    names = {*region_labels(atlas, own), *atlas.masks}
    return [
        name
        for name in dict.fromkeys([*NAMED_REGIONS, *_UNDIVIDED, *(own or {}), *atlas.masks])
        if name in names
    ]


def whole_atlas_labels(atlas: Atlas) -> dict[str, list[int]]:
    """A region for every label, or pair of sided labels, named such as `atlas_caudate_putamen`."""
    ids: dict[str, list[int]] = {}
    for label, name in atlas.label_names.items():
        ids.setdefault(plain_name(name), []).append(label)
    found: dict[str, list[int]] = {}
    for name, labels in ids.items():
        region = WHOLE_ATLAS_PREFIX + "_".join(re.findall(r"[a-z0-9]+", name)[:12] or ["label"])
        found[f"{region}_{abs(labels[0])}" if region in found else region] = labels
    return found


def regions_of(atlas: Atlas, own: Definitions | None = None) -> list[Region]:
    """Every region on the left, on the right and on both sides, where it has voxels there."""
    labelled = np.argwhere(atlas.labels.data)
    ids, everywhere = (
        atlas.labels.data[tuple(labelled.T)],
        move_points(atlas.labels.affine, labelled),
    )
    midline_mm = midline_x_mm(atlas)
    width_mm = np.abs(atlas.labels.affine[0, :3]).max()
    labels, regions = region_labels(atlas, own), []
    for name in region_names(atlas, own):
        if mask := atlas.masks.get(name):
            points, whole, sided = mask.points_inside(), mask.data[mask.data != 0], []
        else:
            inside = np.isin(ids, labels[name])
            points, whole = everywhere[inside], np.ones(inside.sum())
            sided = [ids[inside] == i for i in labels[name] if names_a_side(atlas.label_names[i])]
        x_mm = points[:, 0] - midline_mm
        right = np.clip(0.5 + x_mm / width_mm, 0, 1).round(1)
        # A sided label stays whole. Where it lies decides the side, as that is what a scan is
        # registered to, whatever the table calls it.
        for voxels in sided:
            right[voxels] = x_mm[voxels].mean() > 0
        for side, shares in zip(SIDES, (whole * (1 - right), whole * right, whole), strict=True):
            if shares.any():
                regions.append(Region(name, side, points[shares > 0], shares[shares > 0]))
    return regions


def midline_x_mm(atlas: Atlas) -> float:
    """The plane between the hemispheres: the one across which the labels mirror best.

    The labels' centre of mass is the first guess, which uneven hemispheres put a little off.
    """
    numbers: dict[str, int] = {}
    paired = {i: numbers.setdefault(plain_name(name), i) for i, name in atlas.label_names.items()}
    known, partners = np.array(sorted({0: 0, **paired}.items())).T
    unsided = atlas.labels.with_data(partners[np.searchsorted(known, atlas.labels.data)])
    points = unsided.points_inside()
    centre_mm = points[:, 0].mean()
    points = points[:: max(len(points) // 30_000, 1)]
    # Mirrored voxels fall on voxels only if the plane runs through centres or along faces.
    step_mm = np.abs(unsided.affine[0, :3]).max() / 2
    nearest = round((centre_mm - unsided.affine[0, 3]) / step_mm)
    planes = unsided.affine[0, 3] + step_mm * (nearest + np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]))
    own = unsided.at(points, order=0)
    mirrored = (unsided.at(points * [-1, 1, 1] + [2 * x, 0, 0], order=0) for x in planes)
    return float(planes[np.argmax([np.mean(other == own) for other in mirrored])])


def nuisance_regions(atlas: Atlas) -> list[Region]:
    """Eroded `white_matter` and `csf`, as far as the atlas has labels for them."""
    regions = []
    for tissue, (erosion_mm, names) in _TISSUES.items():
        labels = [label for name in names for label in _labels_called(atlas, name)]
        whole = np.isin(atlas.labels.data, labels) & atlas.mask.data
        for box in ndimage.find_objects(ndimage.binary_dilation(whole).astype(np.uint8)):
            mask = Volume(whole, atlas.labels.affine).cropped(box)
            points = eroded(mask, erosion_mm * atlas.size).points_inside()
            if len(points):
                regions.append(Region(tissue, "both", points, np.ones(len(points))))
    return regions


def _labels_called(atlas: Atlas, name: str) -> list[int]:
    wanted = plain_name(name)
    return [label for label, known in atlas.label_names.items() if plain_name(known) == wanted]


def _own_labels(atlas: Atlas, region: str, member: int | str) -> list[int]:
    if member in atlas.label_names:
        return [int(member)]
    if isinstance(member, str) and (labels := _labels_called(atlas, member)):
        return labels
    close = difflib.get_close_matches(str(member), atlas.label_names.values(), n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "Its labels are in labels.tsv."
    raise AtlasError(f"Region {region}: the atlas {atlas.name} has no label {member!r}. {hint}")
