"""A permutation test at every voxel of the animals' maps, and its clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from skimage.measure import label as label_clusters

from atlases.nifti import ImageSource, name_of, read_volume
from atlases.volume import Array, Volume
from rodent_mri.errors import ScanError
from rodent_mri.inference.permutation import PermutationDesign, Sides, permutation_test

# An animal's maps, each with its weight: runs are averaged, and a change is a difference.
WeightedMaps: TypeAlias = Sequence[tuple[ImageSource, float]]

COLUMNS = [
    *("voxels", "volume_mm3", "side", "peak_x_mm", "peak_y_mm", "peak_z_mm"),
    *("statistic.min", "statistic.max", "adj.p.value", "regions"),
]
ONE_SIDED_SHARE = 0.9
MAX_REGIONS_NAMED = 6


@dataclass(frozen=True, eq=False)
class VoxelwiseResult:
    statistic: Nifti1Image  # t or F; 0 where nothing was tested
    tfce: Nifti1Image
    p_fwe: Nifti1Image  # 1 where nothing was tested
    clusters: pd.DataFrame
    summary: dict[str, float | str]  # by the columns of the `voxelwise` table


def permute_maps(
    maps: Sequence[ImageSource | WeightedMaps],
    design: PermutationDesign,
    labels: ImageSource,
    label_names: Mapping[int, str],
    *,
    midline_mm: float = 0.0,
    averaging: Array | None = None,
    permutations: int = 5000,
    sides: Sides = "two-sided",
    alpha: float = 0.05,
    seed: int = 0,
    threads: int = 1,
) -> VoxelwiseResult:
    """Test a term at every voxel by permutation with TFCE, and describe what is significant.

    Parameters
    ----------
    maps
        For each animal a map, or pairs of a map and a weight that are summed. All are on one
        grid, and a voxel is tested only if it is 0 in none of them.
    design
        The tested and nuisance columns, and the blocks within which rows are permuted.
    labels, label_names
        The atlas's labels in the maps' space and their names, by which clusters are described.
    midline_mm
        The x of the plane between the hemispheres.
    averaging
        A (rows of the design, animals) matrix, if the units are not the animals but their litters.
    permutations, seed
        How many permutations to draw, and their seed.
    sides
        Which sign of t counts. An F test is always "two-sided".
    alpha
        A cluster's voxels have a family-wise corrected p of at most this.
    threads
        How many to use. The result does not depend on it.

    Returns
    -------
    VoxelwiseResult
        The images `statistic`, `tfce` and `p_fwe`, the table `clusters`, and a `summary`.

    Examples
    --------
    >>> group = np.repeat([[0.0], [1.0]], 8, axis=0)
    >>> design = PermutationDesign(group, np.empty((16, 0)), blocks=np.zeros(16, int))
    >>> permute_maps(maps, design, template.labels, atlas.label_names).clusters  # doctest: +SKIP
    """
    values, mask = _common_voxels([m if isinstance(m, list | tuple) else [(m, 1.0)] for m in maps])
    test = permutation_test(
        values if averaging is None else averaging @ values,
        mask.data,
        design,
        permutations=permutations,
        sides=sides if design.tested.shape[1] == 1 else "two-sided",
        seed=seed,
        threads=threads,
    )
    clusters = cluster_table(
        test.statistic,
        test.p_fwe,
        mask,
        read_volume(labels),
        label_names,
        alpha=alpha,
        midline_mm=midline_mm,
    )
    summary: dict[str, float | str] = {
        "test": test.kind,
        "num.df": test.df[0],
        "den.df": test.df[1],
        "permutations": test.permutations,
        "voxels": values.shape[1],
        "adj.p.value": float(test.p_fwe.min()),
        "best.p.value": test.smallest_p,
        "clusters": len(clusters),
    }
    return VoxelwiseResult(
        mask.unmasked(test.statistic).to_image(),
        mask.unmasked(test.tfce).to_image(),
        mask.unmasked(test.p_fwe, outside=1).to_image(),
        clusters,
        summary,
    )


def cluster_table(
    statistic: Array,
    p_fwe: Array,
    mask: Volume,
    labels: Volume,
    names: Mapping[int, str],
    *,
    alpha: float,
    midline_mm: float,
) -> pd.DataFrame:
    """A row per cluster, largest first. `statistic` and `p_fwe` are over the voxels of `mask`."""
    signs = np.zeros(mask.shape, np.int8)
    signs[mask.data] = np.sign(statistic) * (p_fwe <= alpha)
    cluster_of = label_clusters(signs, connectivity=1)[mask.data]
    points, rows = mask.points_inside(), []
    for cluster in range(1, cluster_of.max() + 1):
        inside = cluster_of == cluster
        values, where = statistic[inside], points[inside]
        rows.append(
            (
                *(inside.sum(), inside.sum() * mask.voxel_mm3, _side(where[:, 0] - midline_mm)),
                *where[np.abs(values).argmax()].round(3),
                *(values.min(), values.max(), p_fwe[inside].min()),
                _regions(labels.at(where, order=0), names),
            )
        )
    table = pd.DataFrame(rows, columns=COLUMNS).sort_values(
        "voxels", ascending=False, kind="stable"
    )
    return table.assign(cluster=range(1, len(table) + 1)).reset_index(drop=True)


def _common_voxels(animals: Sequence[Any]) -> tuple[Array, Volume]:
    """(animals, voxels) over the voxels that have a value in every map, and the mask of those."""
    first = read_volume(animals[0][0][0])
    inside = first.data != 0
    maps, shared = np.zeros((len(animals), inside.sum())), np.ones(inside.sum(), bool)
    for row, weighted in enumerate(animals):
        for source, weight in weighted:
            image = read_volume(source)
            if image.shape != first.shape or not np.allclose(image.affine, first.affine):
                raise ScanError(f"{name_of(source)} is on another grid than the other maps.")
            maps[row] += weight * image.data[inside]
            shared &= image.data[inside] != 0
    inside[inside] = shared
    return maps[:, shared], first.with_data(inside)


def _side(from_midline_mm: Array) -> str:
    shares = {"left": np.mean(from_midline_mm < 0), "right": np.mean(from_midline_mm > 0)}
    return next((side for side, share in shares.items() if share >= ONE_SIDED_SHARE), "both")


def _regions(ids: Array, names: Mapping[int, str]) -> str:
    named = pd.Series([names.get(int(label), "unlabelled") for label in ids])
    shares = named.value_counts(normalize=True)
    listed = [f"{name} ({share:.0%})" for name, share in shares.head(MAX_REGIONS_NAMED).items()]
    if rest := len(shares) - len(listed):
        listed.append(f"{rest} more")
    return "; ".join(listed)
