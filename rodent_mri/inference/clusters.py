"""Describing the significant voxels of a test."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from skimage.measure import label as label_clusters

from atlases.volume import Array, Volume

COLUMNS = [
    *("voxels", "volume_mm3", "side", "peak_x_mm", "peak_y_mm", "peak_z_mm"),
    *("statistic.min", "statistic.max", "adj.p.value", "regions"),
]
ONE_SIDED_SHARE = 0.9
MAX_REGIONS_NAMED = 6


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


def _side(from_midline_mm: Array) -> str:
    shares = {"left": np.mean(from_midline_mm < 0), "right": np.mean(from_midline_mm > 0)}
    return next((side for side, share in shares.items() if share >= ONE_SIDED_SHARE), "both")


def _regions(ids: Array, names: Mapping[int, str]) -> str:
    named = pd.Series([names.get(int(label), "unlabelled") for label in ids])
    shares = named.value_counts(normalize=True)
    listed = [f"{name} ({share:.0%})" for name, share in shares.head(MAX_REGIONS_NAMED).items()]
    rest = len(shares) - len(listed)
    return "; ".join([*listed, *[f"{rest} more"] * (rest > 0)])
