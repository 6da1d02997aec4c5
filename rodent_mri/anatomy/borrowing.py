"""A region that one atlas lacks, carried over from another, and refused if it lands badly.

Aligning two templates aligns the labels only if each atlas's labels lie on its own template, and
drawings that were fitted to an MRI afterwards can be most of a millimetre off it. So the
structures that both atlases name serve as landmarks for a second correction.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator

from atlases.atlas import Atlas
from atlases.errors import AtlasError
from atlases.labels import plain_name
from atlases.regions import PART_OF, midline_x_mm, region_labels
from atlases.volume import Array, Volume, grid_around
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.findings import worst_status
from rodent_mri.quality.wording import explain
from rodent_mri.registration.align import align_anatomical, judge_alignment
from rodent_mri.registration.target import make_target
from rodent_mri.registration.transform import Transform

MIN_SHARE_INSIDE = 0.8
MAX_GAP_MM = 0.6  # in a rat: the radius of its small nuclei

MIN_LANDMARKS = 12
MIN_MM3 = 0.1  # in a rat
MAX_SIZE_RATIO = 2.5  # past it, the two atlases mean different things by the name
SMOOTHING_MM = 5.0
NEIGHBOURS = 10
_FILLERS = {"area", "cortex", "of", "part", "region", "the", "unspecified"}


@dataclass(frozen=True, eq=False)
class BorrowedRegion:
    shares: Volume  # of each of the atlas's voxels
    checks: list[str]  # what was measured, in sentences
    other_template: Volume  # the second atlas's, as it was aligned


def borrow_region(
    atlas: Atlas,
    other: Atlas,
    region: str,
    members: Sequence[int | str],
    options: RegistrationOptions,
    within: Sequence[int | str] = (),
) -> BorrowedRegion:
    """Align the templates, and then the structures that both atlases name.

    `members` are labels of `other`, and `within` labels of `atlas` that must hold the region.
    """
    ids = region_labels(other, {region: members})[region]
    bounds = _bounds(atlas, region, within)
    options = options.model_copy(update={"orientation": "auto"})
    target = make_target(atlas.template, atlas.mask, options)
    found = align_anatomical(other.template, target, options)
    findings = judge_alignment(found, moving="other_atlas", fixed="atlas")
    if worst_status(findings) == "excluded":
        raise _refusal(explain(findings, advice=False))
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
    shares *= grid.data
    return BorrowedRegion(grid.with_data(shares), checks, grid.with_data(image))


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


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: Array  # (n, 3): the centres of the first atlas's structures, one for each side
    gaps: Array  # (n, 3): from there to the second atlas's, once the templates are aligned

    def field(self) -> RBFInterpolator:
        """The gap anywhere: smooth, and not pulled by a structure that was drawn differently."""
        weights = np.ones(len(self.points))
        for _ in range(4):
            field = RBFInterpolator(
                self.points, self.gaps, kernel="linear", degree=1, smoothing=SMOOTHING_MM / weights
            )
            miss = np.linalg.norm(field(self.points) - self.gaps, axis=1)
            weights = 1 / (1 + (miss / (2 * np.median(miss) + 1e-6)) ** 2)
        return field

    def gaps_near_mm(self, points: Array) -> tuple[float, float]:
        """The median gap of the landmarks nearest to `points`, before and after the correction.

        Each is corrected by the others alone, as a region that is no landmark will be.
        """
        away = np.linalg.norm(self.points[:, None] - points, axis=2).min(axis=1)
        nearest, misses = np.argsort(away)[:NEIGHBOURS], []
        for n in nearest:
            others = Landmarks(np.delete(self.points, n, 0), np.delete(self.gaps, n, 0))
            misses.append(others.field()(self.points[[n]])[0] - self.gaps[n])
        both = np.stack([self.gaps[nearest], np.array(misses)])
        before, after = np.median(np.linalg.norm(both, axis=2), axis=1)
        return float(before), float(after)


def shared_landmarks(
    atlas: Atlas, other: Atlas, to_atlas: Transform, left_out: Collection[int]
) -> Landmarks | None:
    """None if the atlases share too few names. `left_out` are labels of `other` not to use."""
    midline_mm = midline_x_mm(atlas)
    own = _structures(atlas, Transform(np.eye(4)), midline_mm, ())
    own, theirs = own.align(_structures(other, to_atlas, midline_mm, left_out), "inner", axis=0)
    alike = np.abs(np.log(own["mm3"] / theirs["mm3"])) < np.log(MAX_SIZE_RATIO)
    used = alike & (own["mm3"] > MIN_MM3 * atlas.size**3)
    points, matches = (table.loc[used, list("xyz")].to_numpy() for table in (own, theirs))
    return Landmarks(points, matches - points) if len(points) >= MIN_LANDMARKS else None


def _structures(
    atlas: Atlas, transform: Transform, midline_mm: float, left_out: Collection[int]
) -> pd.DataFrame:
    """The centre and volume of each side of each structure, by its name's words in any order."""
    words = {
        label: " ".join(sorted(set(plain_name(name).split()) - _FILLERS))
        for label, name in atlas.label_names.items()
        if label not in left_out and name != f"label {label}"
    }
    voxels = pd.DataFrame(transform(atlas.labels.points_inside()), columns=list("xyz"))
    names = pd.Series(atlas.labels.data[atlas.labels.data != 0]).map(words)
    groups = voxels.groupby([names.rename("name"), (voxels["x"] > midline_mm).rename("right")])
    return groups.mean().assign(mm3=groups.size() * atlas.labels.voxel_mm3)
