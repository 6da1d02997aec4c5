"""The steps that make further maps from a scan's derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from atlases.nifti import read_array, read_header, read_volume, write_volume
from atlases.volume import Array, Volume
from flows.stages.imaging.template_steps import Reference
from rodent_mri.anatomy.volumes import PlacedRegion, load_regions
from rodent_mri.connectivity.dual_regression import dual_regression
from rodent_mri.connectivity.networks import group_networks
from rodent_mri.connectivity.signals import MIN_COVERAGE, region_weights
from rodent_mri.connectivity.specificity import specificity
from rodent_mri.derivatives import Derivatives
from rodent_mri.functional.cleaned import output_brain
from rodent_mri.inputs.bids import Scan
from rodent_mri.options import FunctionalOptions
from rodent_mri.registration.transform import read_warp

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Cleaned:
    """A run's cleaned series in template space, and the voxels of it that have signal."""

    series: Path
    mask: Path

    def read(self) -> tuple[Array, Volume]:
        """The kept frames, (frames, voxels of the mask), and the mask."""
        mask = _read_mask(self.mask)
        return np.ascontiguousarray(read_array(self.series)[mask.data].T), mask


def regression_name(space: str, seed: str) -> str:
    return f"space-{space}_label-{seed.replace('_', '+')}_stat-beta_boldmap"


def network_name(space: str, number: int) -> str:
    return f"space-{space}_label-network{number}_desc-ica_stat-beta_boldmap"


def jacobian_name(space: str) -> str:
    return f"space-{space}_stat-logjacobian_morph"


def regress_seeds(
    scan: Scan,
    run: Cleaned,
    reference: Reference,
    options: FunctionalOptions,
    regions: Path,
    seeds: Sequence[str],
    cubes: Sequence[PlacedRegion],
    out: Path,
) -> tuple[float, float] | None:
    """Writes each seed's dual regression map, and returns the specificity if there are `cubes`."""
    (series, mask), brain = run.read(), output_brain(reference.brain(), options, reference.size)
    placed = [r for r in load_regions(regions) if r.side == "both" and r.name in seeds]
    weights = region_weights(placed, brain, mask.data) if placed else None
    for row, region in enumerate(placed):
        if weights and weights.coverage[row] >= MIN_COVERAGE:
            (values,) = dual_regression(series, weights.weights[[row]].toarray())
            name = regression_name(reference.label, region.name)
            _write_map(Derivatives.of(scan, out), name, values, mask, reference)
    return specificity(series, mask, brain, cubes) if cubes else None


def find_networks(runs: Sequence[Cleaned], count: int, label: str, out: Path) -> None:
    """Over the voxels that have signal in every run."""
    common = _read_mask(runs[0].mask)
    for run in runs[1:]:
        common.data[~_read_mask(run.mask).data] = False
    series = (values[:, common.data[mask.data]] for values, mask in map(Cleaned.read, runs))
    image = np.zeros((*common.shape, count), np.float32)
    image[common.data] = group_networks(series, count).T
    path = Derivatives.of_template(label, out).new("desc-ica_boldmap.nii.gz")
    write_volume(path, common.with_data(image))


def regress_networks(
    scan: Scan, run: Cleaned, reference: Reference, networks: Path, out: Path
) -> None:
    (series, mask), maps = run.read(), read_array(networks)
    common = mask.with_data(np.asarray(maps.any(axis=-1)))
    own = dual_regression(series[:, common.data[mask.data]], maps[common.data].T)
    for number, values in enumerate(own, start=1):
        name = network_name(reference.label, number)
        _write_map(Derivatives.of(scan, out), name, values, common, reference)


def map_jacobian(
    scan: Scan, warp: Path, view: Path, reference: Reference, options: FunctionalOptions, out: Path
) -> None:
    """The log of the animal's volume over the template's, wherever the image `view` reaches."""
    brain, to_scan = output_brain(reference.brain(), options, reference.size), read_warp(warp)
    points = brain.points_inside()
    growth = to_scan.jacobian()(points)
    is_known = read_volume(view).covers(to_scan(points)) & (growth > 0)
    values = np.log(growth, out=np.zeros_like(growth), where=is_known)
    _write_map(Derivatives.of(scan, out), jacobian_name(reference.label), values, brain, reference)


def draw_networks(networks: Path, reference: Reference) -> "Figure":
    from rodent_mri.plots.overlays import plot_seed_maps

    maps = Volume(read_array(networks), read_header(networks).affine)
    brain = maps.with_data(np.asarray(maps.data.any(axis=-1)))
    rows = {str(n + 1): maps.data[..., n] for n in range(maps.data.shape[-1])}
    background = read_volume(reference.image).on(brain).data
    return plot_seed_maps(rows, background, brain, limit=8.0, label="Weight (SDs)")


def _read_mask(path: Path) -> Volume:
    mask = read_volume(path)
    return mask.with_data(mask.data > 0)


def _write_map(
    files: Derivatives, name: str, values: Array, mask: Volume, reference: Reference
) -> None:
    image = np.zeros(mask.shape, np.float32)
    image[mask.data] = values
    files.image(
        name, mask.with_data(image), SkullStripped=True, SpatialReference=reference.image.name
    )
