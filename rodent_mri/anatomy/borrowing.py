"""A region that one atlas lacks, carried over from another, and refused if it lands badly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from atlases.atlas import Atlas
from atlases.errors import AtlasError
from atlases.regions import PART_OF, region_labels
from atlases.volume import Array, Volume, grid_around
from rodent_mri.anatomy.landmarks import shared_landmarks
from rodent_mri.options import RegistrationOptions
from rodent_mri.plots.overlays import plot_alignment
from rodent_mri.quality.verdict import verdict
from rodent_mri.registration.align import align_anatomical, judge
from rodent_mri.registration.target import make_target

MIN_SHARE_INSIDE = 0.8
MAX_GAP_MM = 0.6  # in a rat: the radius of its small nuclei


@dataclass(frozen=True, eq=False)
class Borrowed:
    shares: Volume  # of each of the atlas's voxels
    checks: list[str]  # what was measured, in sentences
    overlay: Figure


def borrow_region(
    atlas: Atlas,
    other: Atlas,
    region: str,
    members: Sequence[int | str],
    options: RegistrationOptions,
    within: Sequence[int | str] = (),
) -> Borrowed:
    """Align the templates, and then the structures that both atlases name.

    `members` are labels of `other`, and `within` labels of `atlas` that must hold the region.
    """
    ids = region_labels(other, {region: members})[region]
    bounds = _bounds(atlas, region, within)
    options = options.model_copy(update={"orientation": "auto"})
    target = make_target(atlas.template, atlas.mask, options)
    found = align_anatomical(other.template, target, options)
    status, reason = verdict(judge(found, f"Aligning {other.name} to {atlas.name}", epi=False))
    if status == "excluded":
        raise _refusal(reason.replace(" Look at its overlay.", ""))
    checks = [f"The templates align with a score of {found.score:.2f}."]
    grid, to_atlas = atlas.mask, found.transform.inverse()
    wanted = other.labels.with_data(np.isin(other.labels.data, ids).astype(np.float32))
    points = grid.points()
    image = other.template.at(found.transform(points))
    if landmarks := shared_landmarks(atlas, other, to_atlas, ids):
        before_mm, after_mm = landmarks.gaps_near_mm(to_atlas(wanted.points_inside()[::5]))
        checks.append(
            f"Nearby structures that both atlases name lay {before_mm:.2f} mm apart, and "
            f"{after_mm:.2f} mm once the labels were aligned too."
        )
        if after_mm > MAX_GAP_MM * atlas.size:
            raise _refusal(f"{checks[-1]} The limit is {MAX_GAP_MM * atlas.size:.2f} mm.")
        knots = grid_around(grid.corners(), 2 * target.voxel_mm)
        gaps = landmarks.field()(knots.points().reshape(-1, 3)).reshape(*knots.shape, 3)
        points += knots.with_data(gaps).at(points, extend=True)
    else:
        checks.append("The atlases share too few names to check that their labels agree.")
    shares = wanted.at(found.transform(points))
    for name, mask in bounds.items():
        inside = shares[mask].sum() / max(shares.sum(), 1e-9)
        checks.append(f"{inside:.0%} of it lies in {name}.")
        if inside < MIN_SHARE_INSIDE:
            raise _refusal(
                f"Only {inside:.0%} of {region} would lie in {name}, where {MIN_SHARE_INSIDE:.0%} "
                f"must. Check the labels, and that those of {other.name} lie on its template."
            )
    images = {atlas.name: atlas.template.on(grid).data, other.name: image}
    shares *= grid.data
    return Borrowed(grid.with_data(shares), checks, plot_alignment(images, grid, shares >= 0.5))


def _bounds(atlas: Atlas, region: str, within: Sequence[int | str]) -> dict[str, Array]:
    """The masks that the region has to lie in, by what a message calls them."""
    bounds = {"the brain": atlas.mask.data}
    labels = region_labels(atlas, {"to lie within": within})
    if (whole := PART_OF.get(region)) in labels:
        bounds[f"the {whole} of {atlas.name}"] = np.isin(atlas.labels.data, labels[whole])
    if within:
        names = ", ".join(atlas.label_names[label] for label in labels["to lie within"])
        bounds[names] = np.isin(atlas.labels.data, labels["to lie within"])
    return bounds


def _refusal(reason: str) -> AtlasError:
    return AtlasError(f"{reason} Nothing was borrowed.")
