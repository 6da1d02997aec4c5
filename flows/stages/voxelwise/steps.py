"""The step of a voxel-wise test."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from atlases.labels import read_label_table
from atlases.nifti import read_volume, write_image
from behaviour.statistics.exchange import TermDesign
from rodent_mri.inference.permutation import PermutationDesign, Sides
from rodent_mri.inference.voxelwise import WeightedMaps, permute_maps

STATISTIC, CORRECTED_P, TFCE = "statistic.nii.gz", "p_fwe.nii.gz", "tfce.nii.gz"


@dataclass(frozen=True)
class SpaceFiles:
    image: Path
    mask: Path
    labels: Path
    label_table: Path


def run_test(
    animals: Sequence[WeightedMaps],
    design: TermDesign,
    space: SpaceFiles,
    permutations: int,
    sides: Sides,
    seed: int,
    alpha: float,
    threads: int,
    out: Path,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Writes the test's images, and returns its summary and its clusters."""
    result = permute_maps(
        animals,
        PermutationDesign(design.tested, design.nuisance, design.blocks, design.rows_per_unit),
        space.labels,
        read_label_table(space.label_table),
        midline_mm=float(read_volume(space.mask).points_inside()[:, 0].mean()),
        averaging=design.averaging,
        permutations=permutations,
        sides=sides,
        alpha=alpha,
        seed=seed,
        threads=threads,
    )
    images = {STATISTIC: result.statistic, TFCE: result.tfce, CORRECTED_P: result.p_fwe}
    for name, image in images.items():
        write_image(out / name, image)
    return result.summary, result.clusters
