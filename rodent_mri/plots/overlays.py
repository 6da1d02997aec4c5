"""Slices of images in template space. The animal's left is on the left."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from atlases.volume import Array, Volume, bounding_box

OUTLINE, REGIONS = "#E69F00", "#56B4E9"
CORONAL_POSITIONS = (0.3, 0.45, 0.6, 0.72)  # along the brain, from the back


def plot_alignment(
    images: Mapping[str, Array], brain: Volume, regions: Array | None = None
) -> Figure:
    """A row of slices for each titled image, under the outlines of the brain and the regions.

    All are on the grid of `brain`, whose axes run right, forward and up.
    """
    cuts = [(1, at) for at in CORONAL_POSITIONS] + [(0, 0.58), (2, 0.6)]
    widths = [
        brain.shape[0 if axis == 1 else 1] / brain.shape[0 if axis == 2 else 2] for axis, _ in cuts
    ]
    figure = Figure(figsize=(11, (10.8 / sum(widths) + 0.3) * len(images)), layout="constrained")
    rows = figure.subplots(len(images), len(cuts), squeeze=False, width_ratios=widths)
    for row, (title, image) in zip(rows, images.items(), strict=True):
        brightest = np.percentile(image[brain.data], 99) * 1.1
        for axes, (axis, at) in zip(row, cuts, strict=True):
            index = _index(brain, axis, at)
            axes.imshow(
                _cut(image, axis, index),
                "gray",
                vmin=0,
                vmax=brightest,
                origin="lower",
                interpolation="nearest",
            )
            _outline(axes, _cut(brain.data, axis, index), OUTLINE)
            if regions is not None:
                labels = _cut(regions, axis, index)
                for label in np.unique(labels[labels > 0]):
                    _outline(axes, labels == label, REGIONS)
            _mark_sides(axes, "LR" if axis == 1 else "PA")
        row[0].set_title(title, loc="left", fontsize=9, parse_math=False).set_in_layout(False)
    figure.get_layout_engine().set(hspace=0.04, rect=(0, 0, 1, 1 - 0.22 / figure.get_figheight()))  # type: ignore[union-attr, call-arg]
    return figure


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
    side = bounding_box(brain)[axis]
    return int(side.start + at * (side.stop - side.start))


def _cut(data: Array, axis: int, index: int) -> Array:
    """One slice, as rows from the bottom. Seen from above, the nose points right."""
    plane = np.take(data, index, axis)
    return plane[::-1] if axis == 2 else plane.T


def _outline(axes: Axes, mask: Array, colour: str) -> None:
    if mask.any() and not mask.all():
        axes.contour(mask, [0.5], colors=colour, linewidths=0.7)


def _mark_sides(axes: Axes, letters: str) -> None:
    for x, letter in zip((0.05, 0.95), letters, strict=True):
        axes.text(x, 0.04, letter, color="white", fontsize=7, ha="center", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
