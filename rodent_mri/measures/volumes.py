"""The volume of each region in the animal's own space."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from atlases.labels import BRAIN, TISSUES
from rodent_mri.measures.measure import SIDE_MEANING, MeasureColumn, MeasureOptions, TableMeasure

if TYPE_CHECKING:
    from rodent_mri.anatomy.register import RegisteredAnatomical

# With less of a region in view, its volume would rest on a warp that had nothing to go by.
MIN_COVERAGE = 0.9


def region_volumes(anatomical: "RegisteredAnatomical") -> pd.DataFrame:
    """The volume of each region, as the integral of the warp's Jacobian over it.

    Parameters
    ----------
    anatomical
        From `fit_morphometry`. One straight from `register_anatomical` is first fitted alone, as
        an animal's only visit.

    Returns
    -------
    pandas.DataFrame
        `region`, `side`, `volume_mm3` in true mm³, `fraction_of_brain` and `coverage`. The region
        `brain` is the whole brain. A volume is missing if under 90% of its region is in view.

    Examples
    --------
    >>> region_volumes(anatomical).query("side == 'both'")  # doctest: +SKIP
    """
    from rodent_mri.morphometry.warps import morphometry_transform

    to_scan, rows = morphometry_transform(anatomical), []
    growth = to_scan.jacobian()
    for region in anatomical.template.regions:
        if region.name not in TISSUES:
            mm3 = region.mm3 * growth(region.points)
            in_view = anatomical.brain.covers(to_scan(region.points))
            coverage = mm3[in_view].sum() / max(mm3.sum(), 1e-12)
            volume = mm3.sum() if coverage >= MIN_COVERAGE else np.nan
            rows.append((region.name, region.side, volume, coverage))
    table = pd.DataFrame(rows, columns=["region", "side", "volume_mm3", "coverage"])
    brain_mm3 = table.loc[table["region"] == BRAIN, "volume_mm3"].item()
    table.insert(3, "fraction_of_brain", table["volume_mm3"] / brain_mm3)
    return table


def _compute(anatomical: "RegisteredAnatomical", _: MeasureOptions) -> pd.DataFrame:
    return region_volumes(anatomical)


VOLUMES = TableMeasure(
    "volumes",
    "Region volumes in each animal's own space, from the anatomicals that are analysed.",
    on="anatomical",
    compute=_compute,
    columns=(
        MeasureColumn("region", "string", "A named region, or `brain` for the whole brain."),
        MeasureColumn("side", "string", SIDE_MEANING),
        MeasureColumn(
            "volume_mm3",
            "number",
            "In true mm³; missing if under 90% of it is in view.",
            label="Volume",
            unit="mm³",
        ),
        MeasureColumn(
            "fraction_of_brain",
            "number",
            "The volume over the whole brain's.",
            label="Volume",
            unit="share of the brain",
        ),
        MeasureColumn("coverage", "number", "The share of the region that is in view."),
    ),
    key=("region", "side"),
    value="volume_mm3",
    variants=("side",),
    usual={("side",): {"side": "both"}},
    file="stat-volume_morph",
)
