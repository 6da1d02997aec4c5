"""Figures of head motion, signal quality, alignment scores and connectivity."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from atlases.volume import Array, Volume
from rodent_mri.plots.overlays import mark_sides, slice_strip

BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
STATUS_COLOURS = {"ok": BLUE, "flagged": ORANGE, "excluded": VERMILION}
MAX_LABELLED_REGIONS = 30

LEFT, WIDTH = 0.09, 0.83
TRACES = {"framewise_displacement": "Displacement\n(mm)", "dvars": "DVARS (%)"}
TRACE_INCHES, CARPET_INCHES, MAP_INCHES, GAP_INCHES = 0.8, 1.2, 1.05, 0.15


def plot_motion(confounds: pd.DataFrame, tr_seconds: float) -> Figure:
    """One run's position, framewise displacement and DVARS, with its censored frames shaded."""
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    shift, turn, step, change = figure.subplots(4, sharex=True)
    minutes = np.arange(len(confounds)) * tr_seconds / 60
    for axis, colour in zip("xyz", (BLUE, ORANGE, GREEN), strict=True):
        shift.plot(minutes, confounds[f"trans_{axis}"], colour, linewidth=1, label=axis)
        turn.plot(minutes, np.degrees(confounds[f"rot_{axis}"]), colour, linewidth=1)
    step.plot(minutes, confounds["framewise_displacement"], "black", linewidth=0.8)
    change.plot(minutes, confounds["dvars"], "black", linewidth=0.8)
    labels = ("Shift (mm)", "Rotation (°)", "Framewise\ndisplacement (mm)", "DVARS (%)")
    for axes, label in zip(figure.axes, labels, strict=True):
        censored = minutes[confounds["censored"] == 1]
        across = axes.get_xaxis_transform()
        axes.vlines(censored, 0, 1, VERMILION, alpha=0.25, transform=across, label="censored")
        axes.set_ylabel(label, fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    change.set_xlabel("Time (min)")
    figure.legend(
        *shift.get_legend_handles_labels(), loc="outside upper right", ncols=4, frameon=False
    )
    return figure


def plot_quality(panels: Mapping[str, pd.DataFrame]) -> Figure:
    """For each labelled measure, its `value` in every scan, ranked and coloured by `status`."""
    figure = Figure(figsize=(2.3 * len(panels) + 0.6, 2.9), layout="constrained")
    (row,) = figure.subplots(1, len(panels), squeeze=False)
    legend = {}
    for axes, (label, scans) in zip(row, panels.items(), strict=True):
        ranked = scans.sort_values("value", ignore_index=True)
        for status, rows in ranked.groupby("status"):
            colour = STATUS_COLOURS[str(status)]
            legend[status] = axes.scatter(rows.index + 1, rows["value"], 14, colour)
        axes.set(xlabel="Scans, ranked", ylabel=label, ylim=(0, 1.1 * ranked["value"].max() or 1))
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside upper right", ncols=3, frameon=False)
    return figure


def plot_group_matrices(connectivity: pd.DataFrame) -> Figure:
    """The mean of each kind of connection between whole regions, averaged as Fisher z."""
    names = list(dict.fromkeys([*connectivity["region_a"], *connectivity["region_b"]]))
    means = np.tanh(connectivity.groupby(["kind", "region_a", "region_b"])["z"].mean())
    limit = max(means.abs().fillna(0).max(), 0.1)
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    row = figure.subplots(1, 2, sharey=True)
    titles = {"correlation": "Correlation", "partial": "Partial correlation"}
    for axes, (kind, title) in zip(row, titles.items(), strict=True):
        upper = means[kind].unstack().reindex(index=names, columns=names)
        matrix = upper.combine_first(upper.T).loc[names, names]
        axes.set_facecolor("0.8")
        image = axes.imshow(matrix, "RdBu_r", vmin=-limit, vmax=limit)
        axes.set_title(title)
        if len(names) <= MAX_LABELLED_REGIONS:
            labels = [name.replace("_", " ") for name in names]
            axes.set_xticks(range(len(names)), labels, rotation=45, ha="right", fontsize=8)
            axes.set_yticks(range(len(names)), labels, fontsize=8)
    figure.colorbar(image, ax=row, label="Mean r", shrink=0.7)
    return figure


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
