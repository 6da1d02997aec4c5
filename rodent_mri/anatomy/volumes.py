"""Regions carried into a template, and their volumes in each animal's own space."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from atlases.atlas import Atlas
from atlases.regions import Definitions, Region, nuisance_regions, regions_of
from atlases.volume import Array, Volume
from rodent_mri.registration.transform import Transform

BRAIN = "brain"
TISSUES = ("white_matter", "csf")
BRAIN_POINTS = 40_000
# With less of it in view, a volume would rest on a warp that had nothing to go by.
MIN_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class PlacedRegion:
    """A region as a cloud of points in a template, each standing for some mm³ there.

    Labels are never resampled, so a small region loses nothing to a coarse grid.
    """

    name: str
    side: str
    points: Array
    mm3: Array


def place_regions(
    atlas: Atlas, to_template: Transform, own: Definitions | None = None
) -> list[PlacedRegion]:
    """The named regions by side, the nuisance `TISSUES` and the whole `BRAIN`."""
    everywhere = atlas.mask.points_inside()
    some = np.random.default_rng(0).permutation(everywhere)[:BRAIN_POINTS]
    brain = Region(BRAIN, "both", some, np.full(len(some), len(everywhere) / len(some)))
    regions = [*regions_of(atlas, own), *nuisance_regions(atlas), brain]
    growth = to_template.jacobian()
    return [
        PlacedRegion(
            region.name,
            region.side,
            to_template(region.points),
            region.shares * atlas.labels.voxel_mm3 * growth(region.points),
        )
        for region in regions
    ]


def region_volumes(
    regions: Sequence[PlacedRegion], to_scan: Transform, scan: Volume
) -> pd.DataFrame:
    """`region, side, volume_mm3, fraction_of_brain, coverage`, from the warp's Jacobian."""
    growth, rows = to_scan.jacobian(), []
    for region in regions:
        if region.name not in TISSUES:
            mm3 = region.mm3 * growth(region.points)
            coverage = mm3[scan.covers(to_scan(region.points))].sum() / max(mm3.sum(), 1e-12)
            volume = mm3.sum() if coverage >= MIN_COVERAGE else np.nan
            rows.append((region.name, region.side, volume, coverage))
    table = pd.DataFrame(rows, columns=["region", "side", "volume_mm3", "coverage"])
    brain_mm3 = table.loc[table["region"] == BRAIN, "volume_mm3"].item()
    table.insert(3, "fraction_of_brain", table["volume_mm3"] / brain_mm3)
    return table


def save_regions(path: Path, regions: Sequence[PlacedRegion]) -> None:
    arrays = {f"{r.name}.{r.side}": np.c_[r.points, r.mm3].astype(np.float32) for r in regions}
    np.savez(path, allow_pickle=False, **arrays)


def load_regions(path: Path) -> list[PlacedRegion]:
    with np.load(path) as arrays:
        clouds = {key.partition("."): array.astype(float) for key, array in arrays.items()}
    return [PlacedRegion(name, side, c[:, :3], c[:, 3]) for (name, _, side), c in clouds.items()]
