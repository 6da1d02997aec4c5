"""Figures of head motion, alignment scores and connectivity."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
STATUS_COLOURS = {"ok": BLUE, "flagged": ORANGE, "excluded": VERMILION}
MAX_LABELLED_REGIONS = 30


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
