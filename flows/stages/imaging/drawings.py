"""The report's figures that are drawn from files. They run as steps."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from atlases.labels import RESERVED_NAMES, WHOLE_ATLAS_PREFIX
from atlases.nifti import read_array, read_header, read_mask, read_volume
from atlases.volume import Array, Volume, bounding_box, grid_around, mask_on
from rodent_mri.anatomy.regions import filled_mm3
from rodent_mri.anatomy.template import Template
from rodent_mri.derivatives import read_tsv
from rodent_mri.plots.overlays import plot_alignment, plot_seed_maps
from rodent_mri.plots.summaries import plot_motion, plot_run_quality

PIXEL_MM = 0.2


def overlay(images: dict[str, Path], template: Template) -> Figure:
    """The template and the titled images in its space, under the atlas's outlines."""
    brain = _canvas(template)
    labels = np.zeros(brain.shape, int)
    for number, region in enumerate(template.regions, start=1):
        is_named = region.name not in RESERVED_NAMES and not region.name.startswith(
            WHOLE_ATLAS_PREFIX
        )
        if region.side == "both" and is_named:
            filled = brain.with_data(filled_mm3(region, brain))
            box = bounding_box(filled, 2 * brain.voxel_mm[0])
            smooth = filled.cropped(box).smoothed(1.5 * brain.voxel_mm).data
            labels[box][smooth > brain.voxel_mm3 / 2] = number
    paths = {f"template {template.label}": template.image, **images}
    return plot_alignment(
        {k: read_volume(p).on(brain).data for k, p in paths.items()}, brain, labels
    )


def mean_seed_maps(maps: dict[str, list[Path]], template: Template) -> Figure:
    brain = _canvas(template)
    means = {seed: _mean(paths).on(brain).data for seed, paths in maps.items()}
    return plot_seed_maps(means, read_volume(template.image).on(brain).data, brain)


def networks(image: Path, template: Template) -> Figure:
    maps = Volume(read_array(image), read_header(image).affine)
    brain = maps.with_data(np.asarray(maps.data.any(axis=-1)))
    rows = {str(n + 1): maps.data[..., n] for n in range(maps.data.shape[-1])}
    background = read_volume(template.image).on(brain).data
    return plot_seed_maps(rows, background, brain, limit=8.0, label="Weight (SDs)")


def motion(confounds: Path, tr_seconds: float) -> Figure:
    return plot_motion(read_tsv(confounds), tr_seconds)


def run_quality(
    confounds: Path,
    carpets: Path,
    maps: dict[str, tuple[Path, float]],
    mask: Path,
    tr_seconds: float,
) -> Figure:
    """`maps` holds each map's label, its file and a factor to the label's unit."""
    brain = read_volume(mask)
    images = {label: read_volume(path).data * factor for label, (path, factor) in maps.items()}
    with np.load(carpets) as arrays:
        return plot_run_quality(read_tsv(confounds), dict(arrays), images, brain, tr_seconds)


def _canvas(template: Template) -> Volume:
    mask = read_mask(template.mask)
    return mask_on(mask, grid_around(mask.points_inside(), PIXEL_MM * template.size, template.size))


def _mean(paths: list[Path]) -> Volume:
    """Over the maps that have signal in each voxel."""
    total: Array = np.zeros(())
    count: Array = np.zeros(())
    for path in paths:
        image = read_volume(path)
        total, count = total + image.data, count + (image.data != 0)
    return image.with_data(total / np.maximum(count, 1))
