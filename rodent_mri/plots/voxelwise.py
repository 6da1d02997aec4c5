"""The result of a voxel-wise test, on its template."""

import numpy as np
from matplotlib.figure import Figure

from atlases.volume import Array, Volume

SLICES, COLUMNS = 10, 5


def plot_test(statistic: Volume, significant: Array, background: Array, label: str) -> Figure:
    """Coronal slices from back to front, with the animal's left on the left.

    Significant voxels are opaque and outlined. The rest show faintly, so that what just missed
    the threshold is not hidden. All three arrays are on one grid, along the world's axes.
    """
    figure = Figure(layout="constrained")
    width, _, height = statistic.shape
    figure.set_size_inches(11, 2 * (9.8 / COLUMNS * height / width + 0.35))
    panels = figure.subplots(SLICES // COLUMNS, COLUMNS)
    limit = max(4.0, float(np.abs(statistic.data).max()))
    brightest = 1.5 * np.median(background[statistic.data != 0])
    for axes, index in zip(panels.flat, _slices(statistic.data, significant), strict=True):
        values, found = statistic.data[:, index].T, significant[:, index].T
        opacity = np.where(found, 1.0, 0.5 * np.clip(np.abs(values) / 4, 0, 1) ** 2)
        shown = {"origin": "lower", "interpolation": "nearest"}
        axes.imshow(background[:, index].T, "gray", vmin=0, vmax=brightest, **shown)
        colours = axes.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, alpha=opacity, **shown)
        if found.any():
            axes.contour(found, [0.5], colors="#F0E442", linewidths=0.8)
        y_mm = statistic.affine[1, 3] + index * statistic.affine[1, 1]
        axes.set_title(f"y = {y_mm:.1f} mm", fontsize=9)
        axes.set_axis_off()
        for x, side in ((0.05, "L"), (0.95, "R")):
            axes.text(x, 0.04, side, color="white", ha="center", transform=axes.transAxes)
    bar = figure.colorbar(colours, ax=panels, label=label, shrink=0.8, pad=0.01)
    bar.ax.set_ylim(-limit if statistic.data.min() < 0 else 0, limit)
    return figure


def _slices(statistic: Array, significant: Array) -> list[int]:
    """One from each tenth of the brain: where it has the most significant voxels, or its middle."""
    tested, counts = np.flatnonzero(statistic.any(axis=(0, 2))), significant.sum(axis=(0, 2))
    edges = np.linspace(tested[0], tested[-1] + 1, SLICES + 1)
    chosen = []
    for start, stop in zip(edges[:-1].astype(int), edges[1:].astype(int), strict=True):
        part = counts[start:stop]
        chosen.append(start + int(part.argmax() if part.any() else len(part) // 2))
    return chosen
