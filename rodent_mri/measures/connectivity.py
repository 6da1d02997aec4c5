"""Correlations and partial correlations between regions.

Signals are (rows, n) with mean zero: cleaned frames, or a `Cleaner`'s components of them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from atlases.labels import WHOLE_ATLAS_PREFIX
from rodent_mri.measures.measure import SIDE_MEANING, MeasureColumn, MeasureOptions, TableMeasure

if TYPE_CHECKING:
    from rodent_mri.functional.preprocess import PreprocessedRun

SPARE_DEGREES_OF_FREEDOM = 5


def region_connectivity(run: "PreprocessedRun") -> pd.DataFrame:
    """The correlation and partial correlation of each pair of regions in a resting run.

    Whole regions are paired among themselves, and so are their left and right halves.

    Parameters
    ----------
    run
        From `preprocess_run`.

    Returns
    -------
    pandas.DataFrame
        `kind` ("correlation" or "partial"), `region_a`, `side_a`, `region_b`, `side_b`, `r`, its
        Fisher `z`, and the share of each region that has signal. With under half, `r` is missing.

    Examples
    --------
    >>> region_connectivity(run).query("kind == 'correlation'")  # doctest: +SKIP
    """
    signals = run.signals
    return connectivity_table(
        signals.regions,
        signals.region_keys,
        signals.region_coverage,
        signals.cleaner.degrees_of_freedom,
    )


def fisher_z(r: NDArray) -> NDArray:
    return np.arctanh(np.clip(r, -0.999999, 0.999999))


def correlation(signals: NDArray) -> NDArray:
    """(n, n); NaN for a signal that is missing or flat."""
    unit = unit_length(signals)
    return unit.T @ unit


def partial_correlation(signals: NDArray, degrees_of_freedom: int) -> NDArray:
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
    signals: NDArray, keys: Sequence[tuple[str, str]], coverage: NDArray, degrees_of_freedom: int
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
    names = [
        *("kind", "region_a", "side_a", "region_b", "side_b"),
        *("r", "z", "coverage_a", "coverage_b"),
    ]
    return pd.concat(tables, ignore_index=True)[names] if tables else pd.DataFrame(columns=names)


def unit_length(signals: NDArray) -> NDArray:
    lengths = np.linalg.norm(signals, axis=0)
    return signals / np.where(lengths > 0, lengths, np.nan)


def connection_names(rows: pd.DataFrame) -> pd.Series:
    """Such as "prelimbic - amygdala", or "left prelimbic - right amygdala"."""
    a, b = (
        (rows[f"side_{end}"] + " ").replace("both ", "") + rows[f"region_{end}"] for end in "ab"
    )
    return a + " - " + b


def _compute(run: "PreprocessedRun", _: MeasureOptions) -> pd.DataFrame:
    return region_connectivity(run)


CONNECTIVITY = TableMeasure(
    "connectivity",
    "Connections between regions in each analysed resting run: among whole regions, and among "
    "halves.",
    on="run",
    compute=_compute,
    columns=(
        MeasureColumn(
            "kind", "string", "`correlation`, or `partial`: given all the other regions."
        ),
        MeasureColumn("region_a", "string", "The first region."),
        MeasureColumn("side_a", "string", SIDE_MEANING),
        MeasureColumn("region_b", "string", "The second region."),
        MeasureColumn("side_b", "string", SIDE_MEANING),
        MeasureColumn(
            "r",
            "number",
            "The coefficient; missing if under half of a region has signal.",
            label="Connectivity",
            unit="r",
        ),
        MeasureColumn(
            "z", "number", "Fisher's z: atanh(r).", label="Connectivity", unit="Fisher z"
        ),
        MeasureColumn("coverage_a", "number", "The share of the first region that has signal."),
        MeasureColumn("coverage_b", "number", "The share of the second region that has signal."),
    ),
    key=("kind", "region_a", "side_a", "region_b", "side_b"),
    value="z",
    outcome_name=connection_names,
    variants=("kind",),
    usual={
        ("kind",): {"kind": "correlation"},
        ("side_a", "side_b"): {"side_a": "both", "side_b": "both"},
    },
    file="desc-regions_connectivity",
)
