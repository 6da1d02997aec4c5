"""The structures that two atlases both name, as landmarks between their labels.

Aligning two templates aligns the labels only if each atlas's labels lie on its own template.
Drawings that were fitted to an MRI afterwards can be most of a millimetre off it.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator

from atlases.atlas import Atlas
from atlases.labels import plain_name
from atlases.regions import midline_x_mm
from atlases.volume import Array
from rodent_mri.registration.transform import Transform

MIN_LANDMARKS = 12
MIN_MM3 = 0.1  # in a rat
MAX_SIZE_RATIO = 2.5  # past it, the two atlases mean different things by the name
SMOOTHING_MM = 5.0
NEIGHBOURS = 10
_FILLERS = {"area", "cortex", "of", "part", "region", "the", "unspecified"}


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
