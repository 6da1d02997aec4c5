"""The work of a voxel-wise test: reading the maps, permuting, and writing the images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from atlases.labels import read_label_table
from atlases.nifti import read_volume, write_volume
from atlases.volume import Array, Volume, grid_around, mask_on
from behaviour.statistics.exchange import TermDesign
from rodent_mri.errors import ScanError
from rodent_mri.inference.clusters import cluster_table
from rodent_mri.inference.permutation import Design, Sides, permutation_test

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATISTIC, CORRECTED_P, TFCE = "statistic.nii.gz", "p_fwe.nii.gz", "tfce.nii.gz"
CLUSTERS = "clusters.parquet"
PIXELS_PER_VOXEL = 2

# An animal's maps, each with its weight: runs are averaged, and a change is a difference.
Weighted = Sequence[tuple[Path, float]]


@dataclass(frozen=True)
class SpaceFiles:
    image: Path
    mask: Path
    labels: Path
    label_table: Path


def run_test(
    animals: Sequence[Weighted],
    design: TermDesign,
    space: SpaceFiles,
    permutations: int,
    sides: Sides,
    seed: int,
    alpha: float,
    threads: int,
    out: Path,
) -> Mapping[str, Any]:
    maps, mask = _read_maps(animals)
    test = permutation_test(
        design.averaging @ maps,
        mask.data,
        Design(design.tested, design.nuisance, design.blocks),
        permutations=permutations,
        sides=sides if design.tested.shape[1] == 1 else "two-sided",
        seed=seed,
        threads=threads,
    )
    images = {STATISTIC: (test.statistic, 0), TFCE: (test.tfce, 0), CORRECTED_P: (test.p_fwe, 1)}
    for name, (values, outside) in images.items():
        image = np.full(mask.shape, outside, np.float32)
        image[mask.data] = values
        write_volume(out / name, mask.with_data(image))
    clusters = cluster_table(
        test.statistic,
        test.p_fwe,
        mask,
        read_volume(space.labels),
        read_label_table(space.label_table),
        alpha=alpha,
        midline_mm=float(read_volume(space.mask).points_inside()[:, 0].mean()),
    )
    clusters.to_parquet(out / CLUSTERS, index=False)
    return {
        "test": test.kind,
        "num.df": test.df[0],
        "den.df": test.df[1],
        "permutations": test.permutations,
        "voxels": maps.shape[1],
        "adj.p.value": test.p_fwe.min(),
        "best.p.value": test.smallest_p,
        "clusters": len(clusters),
    }


def draw_test(statistic: Path, p_fwe: Path, template: Path, alpha: float, label: str) -> "Figure":
    from rodent_mri.plots.voxelwise import plot_test

    values, p = read_volume(statistic), read_volume(p_fwe)
    voxel_mm = float(values.voxel_mm.min())
    canvas = grid_around(values.points_inside(), voxel_mm / PIXELS_PER_VOXEL, 2 * voxel_mm)
    significant = mask_on(p.with_data(p.data <= np.float32(alpha)), canvas)
    background = read_volume(template).on(canvas).data
    return plot_test(values.on(canvas, order=0), significant.data, background, label)


def _read_maps(animals: Sequence[Weighted]) -> tuple[Array, Volume]:
    """(animals, voxels), over the voxels that have a value in every map."""
    first = read_volume(animals[0][0][0])
    inside = first.data != 0
    maps, shared = np.zeros((len(animals), inside.sum())), np.ones(inside.sum(), bool)
    for row, weighted in enumerate(animals):
        for path, weight in weighted:
            image = read_volume(path)
            if image.shape != first.shape or not np.allclose(image.affine, first.affine):
                raise ScanError(f"{path.name} is on another grid than the other maps.")
            maps[row] += weight * image.data[inside]
            shared &= image.data[inside] != 0
    inside[inside] = shared
    return maps[:, shared], first.with_data(inside)
