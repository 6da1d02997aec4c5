"""Slices of images in template space. The animal's left is on the left."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy import ndimage

from atlases.volume import Array, Volume

OUTLINE, REGIONS = "#E69F00", "#56B4E9"
# Each slice's axis, and its place along the brain from the left, the back or below.
CUTS = ((1, 0.3), (1, 0.45), (1, 0.6), (1, 0.72), (0, 0.58), (2, 0.6))
STRIP_PIXELS = 148

SLICES, COLUMNS = 10, 5


def plot_alignment(
    images: Mapping[str, Array], brain: Volume, regions: Array | None = None
) -> Figure:
    """A row of slices for each titled image, under the outlines of the brain and the regions.

    All are on the grid of `brain`, whose axes run right, forward and up. A row is one picture,
    which is far quicker to draw than a panel for each slice.
    """
    outlines = {OUTLINE: brain.data} if regions is None else {REGIONS: regions, OUTLINE: brain.data}
    edges = {colour: _edges(labels, brain) for colour, labels in outlines.items()}
    height, width = edges[OUTLINE].shape
    row_inches = 10.8 * height / width + 0.28
    figure = Figure(figsize=(11, row_inches * len(images)))
    for row, (title, image) in enumerate(reversed([*images.items()])):
        brightest = max(np.percentile(image[brain.data], 99) * 1.1, 1e-12)
        colours = np.repeat(np.clip(slice_strip(image, brain) / brightest, 0, 1)[..., None], 3, 2)
        for colour, where in edges.items():
            colours[where] = to_rgb(colour)
        box = (0.01, row / len(images), 0.98, (1 - 0.28 / row_inches) / len(images))
        axes = figure.add_axes(box)
        axes.imshow((255 * colours).astype(np.uint8), interpolation="nearest")
        axes.set_title(title, loc="left", fontsize=9, pad=3, parse_math=False)
        mark_sides(axes, brain)
    return figure


def slice_strip(data: Array, brain: Volume) -> Array:
    """Four coronal slices, a sagittal and an axial one, side by side and `STRIP_PIXELS` high."""
    slices = []
    for axis, at in CUTS:
        plane = _cut(data, axis, _index(brain, axis, at))[::-1].astype(np.float32)
        zoom = STRIP_PIXELS / len(plane)
        slices.append(ndimage.zoom(plane, zoom, order=1, mode="nearest", grid_mode=True))
    return np.hstack(slices)


def mark_sides(axes: Axes, brain: Volume) -> None:
    """Letter the first coronal slice and the last slice of a `slice_strip`."""
    coronal, axial = (STRIP_PIXELS * brain.shape[a] / brain.shape[b] for a, b in ((0, 2), (1, 0)))
    end = axes.get_xlim()[1]
    for x, letter in ((8, "L"), (coronal - 8, "R"), (end - axial + 8, "P"), (end - 8, "A")):
        axes.text(x, STRIP_PIXELS - 5, letter, color="white", fontsize=7, ha="center")
    axes.set_axis_off()


def _edges(labels: Array, brain: Volume) -> Array:
    inside = [slice_strip(labels == n, brain) > 0.5 for n in np.unique(labels[labels > 0])]
    none = np.zeros(slice_strip(labels, brain).shape, bool)
    return np.any([none, *(mask & ~ndimage.binary_erosion(mask) for mask in inside)], axis=0)


def plot_seed_maps(
    maps: Mapping[str, Array],
    background: Array,
    brain: Volume,
    *,
    limit: float = 0.8,
    label: str = "Fisher z",
) -> Figure:
    """A row of coronal slices for each map, from back to front."""
    indices = [_index(brain, 1, at) for at in np.linspace(0.3, 0.82, 8)]
    width, _, height = brain.shape

    def mosaic(images: list[Array]) -> Array:
        return np.block([[_cut(image, 1, n)[::-1] for n in indices] for image in images])

    z, inches = np.nan_to_num(mosaic(list(maps.values()))), 9.0 * height / (width * len(indices))
    figure = Figure(figsize=(11, inches * len(maps) + 0.8), layout="constrained")
    axes = figure.subplots()
    brightest = 1.6 * np.median(background[brain.data])
    axes.imshow(
        mosaic([background] * len(maps)), "gray", vmin=0, vmax=brightest, interpolation="nearest"
    )
    opacity = np.clip(np.abs(z) / (0.45 * limit), 0, 1) ** 2
    colours = axes.imshow(
        z, "RdBu_r", vmin=-limit, vmax=limit, alpha=opacity, interpolation="nearest"
    )
    y_mm = [f"{brain.affine[1, 3] + n * brain.affine[1, 1]:.1f}" for n in indices]
    axes.set_xticks((np.arange(len(indices)) + 0.5) * width, y_mm, fontsize=8)
    names = [seed.replace("_", "\n") for seed in maps]
    axes.set_yticks((np.arange(len(maps)) + 0.5) * height, names, fontsize=8)
    axes.set_xlabel("Position along the brain, y (mm)")
    for x, letter in ((0.06, "L"), (0.94, "R")):
        axes.text(x * width, 0.95 * height, letter, color="white", fontsize=7, ha="center")
    figure.colorbar(colours, label=label, shrink=min(1, 3 / len(maps)), pad=0.01)
    return figure


def _index(brain: Volume, axis: int, at: float) -> int:
    inside = np.flatnonzero(brain.data.any(axis=tuple({0, 1, 2} - {axis})))
    return int(inside[0] + at * len(inside))


def _cut(data: Array, axis: int, index: int) -> Array:
    """One slice, as rows from the bottom. Seen from above, the nose points right."""
    plane = np.take(data, index, axis)
    return plane[::-1] if axis == 2 else plane.T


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
