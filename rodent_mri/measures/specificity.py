"""Whether a run shows plausible connectivity, by the MultiRat rule (Grandjean et al., 2023).

The two barrel fields should be coupled, and the left one should not be coupled to the cingulate.
"""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rodent_mri.measures.measure import MeasureColumn, MeasureOptions, TableMeasure
from rodent_mri.measures.seed_maps import seed_correlations

if TYPE_CHECKING:
    from atlases.atlas import Atlas
    from atlases.volume import Volume
    from rodent_mri.anatomy.regions import PlacedRegion
    from rodent_mri.functional.preprocess import SavedRun
    from rodent_mri.registration.transform import Transform

THRESHOLD_R = 0.1
CLASSES = ("specific", "unspecific", "no connectivity", "spurious")
PUBLISHED_SPECIFIC = {"MultiRat": 0.408, "StandardRat": 0.618}

# The centres of the published 0.9 mm cubes in the SIGMA template, and what their labels say.
CUBES = (
    ("barrel", "left", (-4.71, 0.27, 5.01)),
    ("barrel", "right", (4.89, 0.27, 5.01)),
    ("cingul", "left", (-0.81, 2.37, 5.01)),
)
STEP_MM, STEPS = 0.15, 6


def classify(homotopic_r: float, cingulate_r: float) -> str | None:
    if np.isnan(homotopic_r) or np.isnan(cingulate_r):
        return None
    if homotopic_r >= THRESHOLD_R:
        return "specific" if cingulate_r < THRESHOLD_R else "unspecific"
    is_weak = abs(homotopic_r) < THRESHOLD_R and abs(cingulate_r) < THRESHOLD_R
    return "no connectivity" if is_weak else "spurious"


def place_cubes(atlas: "Atlas", to_template: "Transform") -> list["PlacedRegion"]:
    """The three cubes in a template; none unless the atlas is in SIGMA's space."""
    from rodent_mri.anatomy.regions import PlacedRegion

    offsets = (np.array(list(product(range(STEPS), repeat=3))) - (STEPS - 1) / 2) * STEP_MM
    cubes = []
    for name, side, centre in CUBES:
        labels = atlas.labels.at(offsets + centre, order=0)
        if not any(name in atlas.label_names.get(n, "").casefold() for n in np.unique(labels)):
            return []
        mm3 = np.full(len(offsets), STEP_MM**3)
        cubes.append(PlacedRegion(name, side, to_template(offsets + centre), mm3))
    return cubes


def specificity(
    series: NDArray, mask: "Volume", brain: "Volume", cubes: Sequence["PlacedRegion"]
) -> tuple[float, float]:
    """The mean r of the left barrel field's seed map over the right one, and over the cingulate.

    `series` is cleaned, (frames, voxels of `mask`); `mask` is the part of `brain` with signal.
    """
    from rodent_mri.anatomy.regions import region_weights

    weights = region_weights(cubes, brain, mask.data)
    r = np.tanh(seed_correlations(weights.means(series)[:, :1], series))
    _, homotopic, cingulate = weights.means(r)[0]
    return float(homotopic), float(cingulate)


def _compute(run: "SavedRun", options: MeasureOptions) -> pd.DataFrame:
    template = run.template
    if not (cubes := place_cubes(template.atlas, template.from_atlas())):
        return pd.DataFrame()
    found = specificity(run.voxel_series, run.brain, template.map_grid(options.voxel_mm), cubes)
    row = {"homotopic_r": found[0], "cingulate_r": found[1], "class": classify(*found)}
    return pd.DataFrame([row])


SPECIFICITY = TableMeasure(
    "specificity",
    "A row per analysed resting run, by the rule of Grandjean et al. (2023). It needs the SIGMA "
    "atlas.",
    on="saved_run",
    compute=_compute,
    columns=(
        MeasureColumn(
            "homotopic_r",
            "number",
            "The left barrel field's mean r with the right one.",
            label="Connectivity between the barrel fields",
            unit="r",
        ),
        MeasureColumn(
            "cingulate_r",
            "number",
            "Its mean r with the left anterior cingulate.",
            label="Connectivity of the barrel field with the cingulate",
            unit="r",
        ),
        MeasureColumn(
            "class", "string", "`specific`, `unspecific`, `no connectivity` or `spurious`."
        ),
    ),
)
