"""Correlations between regions, and between a seed and every voxel.

Signals are (rows, n) with mean zero: cleaned frames, or a `Cleaner`'s components of them.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from atlases.labels import WHOLE_ATLAS_PREFIX
from atlases.volume import Array

COLUMNS = ["kind", "region_a", "side_a", "region_b", "side_b", "r", "z", "coverage_a", "coverage_b"]
SPARE_DEGREES_OF_FREEDOM = 5


def fisher_z(r: Array) -> Array:
    return np.arctanh(np.clip(r, -0.999999, 0.999999))


def correlation(signals: Array) -> Array:
    """(n, n); NaN for a signal that is missing or flat."""
    unit = _unit_length(signals)
    return unit.T @ unit


def partial_correlation(signals: Array, degrees_of_freedom: int) -> Array:
    """Each pair's correlation given all the other signals, without shrinkage.

    It is NaN throughout if a signal is missing, as the rest would then be conditioned on other
    regions than in other scans, and also if the signals are too many for their degrees of freedom.
    """
    r = correlation(signals)
    enough = degrees_of_freedom >= len(r) + SPARE_DEGREES_OF_FREEDOM
    if not (enough and np.isfinite(r).all() and np.linalg.cond(r) < 1e8):
        return np.full_like(r, np.nan)
    precision = np.linalg.inv(r)
    scale = np.sqrt(np.diag(precision))
    return 2 * np.eye(len(r)) - precision / np.outer(scale, scale)


def connectivity_table(
    signals: Array, keys: Sequence[tuple[str, str]], coverage: Array, degrees_of_freedom: int
) -> pd.DataFrame:
    """A row for each kind and pair: among whole regions, then among their left and right halves.

    The labels of the whole atlas overlap the named regions, so they are paired among themselves.
    """
    regions = pd.DataFrame(keys, columns=["region", "side"]).assign(coverage=coverage)
    families = [regions["region"].str.startswith(WHOLE_ATLAS_PREFIX), regions["side"] != "both"]
    tables = []
    for _, members in regions.groupby(families):
        chosen, pairs = signals[:, members.index], np.triu_indices(len(members), 1)
        a, b = (members.iloc[end].reset_index(drop=True) for end in pairs)
        ends = a.add_suffix("_a").join(b.add_suffix("_b"))
        kinds = {
            "correlation": correlation(chosen),
            "partial": partial_correlation(chosen, degrees_of_freedom),
        }
        tables += [ends.assign(kind=k, r=r[pairs], z=fisher_z(r[pairs])) for k, r in kinds.items()]
    return (
        pd.concat(tables, ignore_index=True)[COLUMNS] if tables else pd.DataFrame(columns=COLUMNS)
    )


def seed_maps(seeds: Array, voxels: Array) -> Array:
    """Fisher z, (seeds, voxels). A flat voxel gets 0."""
    r = _unit_length(seeds).T.astype(voxels.dtype) @ voxels
    return fisher_z(r / np.maximum(np.sqrt(np.einsum("tv,tv->v", voxels, voxels)), 1e-12))


def _unit_length(signals: Array) -> Array:
    lengths = np.linalg.norm(signals, axis=0)
    return signals / np.where(lengths > 0, lengths, np.nan)
