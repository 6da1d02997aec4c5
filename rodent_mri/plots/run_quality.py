"""One run at a glance: its maps, its motion, and its voxels before and after cleaning."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from atlases.volume import Array, Volume
from rodent_mri.plots.overlays import mark_sides, slice_strip
from rodent_mri.plots.summaries import BLUE, VERMILION

LEFT, WIDTH = 0.09, 0.83
TRACES = {"framewise_displacement": "Displacement\n(mm)", "dvars": "DVARS (%)"}
TRACE_INCHES, CARPET_INCHES, MAP_INCHES, GAP_INCHES = 0.8, 1.2, 1.05, 0.15


def plot_run_quality(
    confounds: pd.DataFrame,
    carpets: Mapping[str, Array],
    maps: Mapping[str, Array],
    brain: Volume,
    tr_seconds: float,
) -> Figure:
    """`carpets` are `before` and `after`, (steady frames, voxels); `maps` are on `brain`'s grid.

    The panels are placed by hand, as a study draws one of these for every run.
    """
    heights = [MAP_INCHES] * len(maps) + [TRACE_INCHES] * len(TRACES) + [CARPET_INCHES] * 2
    bottoms = np.cumsum(np.add(heights, GAP_INCHES))
    total = bottoms[-1] + 0.5
    figure = Figure(figsize=(11, total))
    boxes = zip(1 - bottoms / total, np.divide(heights, total), strict=True)
    panels = iter([figure.add_axes((LEFT, y, WIDTH, height)) for y, height in boxes])
    for (label, data), axes in zip(maps.items(), panels, strict=False):
        top = float(np.percentile(data[brain.data > 0], 99))
        image = axes.imshow(
            slice_strip(data * brain.data, brain), vmin=0, vmax=top, interpolation="nearest"
        )
        figure.colorbar(image, axes.inset_axes((1.01, 0, 0.012, 1)), label=label)
        mark_sides(axes, brain)
    minutes = np.arange(len(confounds) + 1) * tr_seconds / 60
    middles, censored = (minutes[:-1] + minutes[1:]) / 2, confounds["censored"] == 1
    for (column, label), axes in zip(TRACES.items(), panels, strict=False):
        axes.plot(middles, confounds[column], BLUE, linewidth=0.8)
        axes.plot(middles[censored], confounds[column][censored], ".", color=VERMILION)
        axes.set(xlim=(0, minutes[-1]), xticks=[], ylabel=label)
    for (when, carpet), axes in zip(carpets.items(), panels, strict=True):
        extent = (minutes[-1 - len(carpet)], minutes[-1], 0, 1)
        scaled = carpet / np.maximum(np.nanstd(carpet, axis=0), 1e-9)
        axes.imshow(
            scaled.T, "gray", vmin=-3, vmax=3, aspect="auto", extent=extent, interpolation="nearest"
        )
        axes.set(xlim=(0, minutes[-1]), yticks=[], ylabel=f"Voxels {when}\ncleaning (± 3 SD)")
        axes.set_facecolor(VERMILION if when == "after" else "white")
        axes.tick_params(labelbottom=when == "after")
    axes.set_xlabel("Time (min); frames that are left out are red")
    return figure
