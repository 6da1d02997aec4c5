"""The report's figures that are drawn from files. They run as steps."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from atlases.labels import RESERVED_NAMES, WHOLE_ATLAS_PREFIX
from atlases.nifti import read_volume
from atlases.volume import Array, Volume, bounding_box, grid_around, mask_on
from flows.stages.imaging.template_steps import Reference
from rodent_mri.anatomy.volumes import load_regions
from rodent_mri.connectivity.signals import filled_mm3
from rodent_mri.derivatives import read_tsv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PIXEL_MM = 0.2


def overlay(images: dict[str, Path], reference: Reference, regions: Path) -> "Figure":
    """The template and the titled images in its space, under the atlas's outlines."""
    from rodent_mri.plots.overlays import plot_alignment

    brain = _canvas(reference)
    labels = np.zeros(brain.shape, int)
    for number, region in enumerate(load_regions(regions), start=1):
        is_named = region.name not in RESERVED_NAMES and not region.name.startswith(
            WHOLE_ATLAS_PREFIX
        )
        if region.side == "both" and is_named:
            filled = brain.with_data(filled_mm3(region, brain))
            box = bounding_box(filled, 2 * brain.voxel_mm[0])
            smooth = filled.cropped(box).smoothed(1.5 * brain.voxel_mm).data
            labels[box][smooth > brain.voxel_mm3 / 2] = number
    paths = {f"template {reference.label}": reference.image, **images}
    return plot_alignment(
        {k: read_volume(p).on(brain).data for k, p in paths.items()}, brain, labels
    )


def mean_seed_maps(maps: dict[str, list[Path]], reference: Reference) -> "Figure":
    from rodent_mri.plots.overlays import plot_seed_maps

    brain = _canvas(reference)
    means = {seed: _mean(paths).on(brain).data for seed, paths in maps.items()}
    return plot_seed_maps(means, read_volume(reference.image).on(brain).data, brain)


def motion(confounds: Path, tr_seconds: float) -> "Figure":
    from rodent_mri.plots.summaries import plot_motion

    return plot_motion(read_tsv(confounds), tr_seconds)


def run_quality(
    confounds: Path,
    carpets: Path,
    maps: dict[str, tuple[Path, float]],
    mask: Path,
    tr_seconds: float,
) -> "Figure":
    """`maps` holds each map's label, its file and a factor to the label's unit."""
    from rodent_mri.plots.run_quality import plot_run_quality

    brain = read_volume(mask)
    images = {label: read_volume(path).data * factor for label, (path, factor) in maps.items()}
    with np.load(carpets) as arrays:
        return plot_run_quality(read_tsv(confounds), dict(arrays), images, brain, tr_seconds)


def _canvas(reference: Reference) -> Volume:
    mask = reference.brain()
    return mask_on(
        mask, grid_around(mask.points_inside(), PIXEL_MM * reference.size, reference.size)
    )


def _mean(paths: list[Path]) -> Volume:
    """Over the maps that have signal in each voxel."""
    total: Array = np.zeros(())
    count: Array = np.zeros(())
    for path in paths:
        image = read_volume(path)
        total, count = total + image.data, count + (image.data != 0)
    return image.with_data(total / np.maximum(count, 1))
