"""What a study could detect: changes planted in its own template, and how much of each comes back.

A border with no contrast shows no warp where it is, so part of a change in such a region is shared
out among its neighbours. No method avoids that, but it can be measured.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import fft, stats

from atlases.labels import BRAIN, TISSUES
from atlases.nifti import read_volume
from atlases.volume import Array, Volume, bounding_box, grid_around, mask_on
from rodent_mri.anatomy.regions import PlacedRegion, filled_mm3
from rodent_mri.anatomy.register import RegisteredAnatomical
from rodent_mri.anatomy.template import Template
from rodent_mri.errors import ScanError
from rodent_mri.measures.volumes import MIN_COVERAGE
from rodent_mri.morphometry.elastic import fit_elastic
from rodent_mri.morphometry.syn import fit_syn
from rodent_mri.morphometry.views import Domain, View, components, cubic_at
from rodent_mri.morphometry.warps import template_view
from rodent_mri.options import MorphometryOptions
from rodent_mri.registration.transform import Transform

PLANTED = 0.1
RESCANS = 12
SCANNER_FWHM_VOXELS = 1.2  # of the point spread that an unfiltered k-space gives
NEIGHBOURHOOD_MM = 2.5  # in a rat: the tissue around a region that is warped with it
# The difference that a two-sided test at 5% finds four times in five, in standard errors.
DETECTABLE_ERRORS = float(stats.norm.ppf(0.975) + stats.norm.ppf(0.8))
DESIGNS = ("within", "between")
COLUMNS = (
    *("region", "side", "design", "recovered_share"),
    *("rescan_error_percent", "smallest_change_percent"),
)


@dataclass(frozen=True)
class ScanQuality:
    """What a simulated rescan takes from a real scan."""

    voxel_mm: tuple[float, ...]  # along the template's axes
    noise: float  # its SD over the brain's median brightness

    def rounded(self) -> "ScanQuality":
        """With the nearest of 1.5%, 3%, 6% and so on, so that a new scan rarely changes it."""
        doublings = np.round(np.log2(max(self.noise, 0.005) / 0.03))
        return replace(self, noise=float(0.03 * 2**doublings))


def scan_quality(anatomical: RegisteredAnatomical) -> ScanQuality:
    """Noise is judged from second differences in the plane of the finest voxels (Immerkær, 1996).

    Those cancel smooth anatomy, and their median passes over its edges. Noise that the scanner has
    smoothed, as by zero filling, is underestimated.
    """
    image = read_volume(anatomical.image)
    inside, rough = anatomical.brain.data, image.data.astype(np.float32)
    level = np.median(rough[inside])
    for axis in np.argsort(image.voxel_mm, kind="stable")[:2]:
        rough = np.diff(rough, 2, axis)
        inside = inside.take(range(1, inside.shape[axis] - 1), axis)
    noise = np.median(np.abs(rough[inside])) / stats.norm.ppf(0.75) / 6 / level
    placed = np.linalg.inv(anatomical.from_template.matrix)[:3, :3] @ image.affine[:3, :3]
    return ScanQuality(tuple(image.voxel_mm[np.abs(placed / image.voxel_mm).argmax(1)]), noise)


def typical_quality(qualities: Sequence[ScanQuality]) -> ScanQuality:
    """The commonest voxel size, and the median noise of the scans that have it."""
    sizes = [tuple(float(f"{side:.2g}") for side in each.voxel_mm) for each in qualities]
    usual = max(sorted(set(sizes)), key=sizes.count)
    noise = np.median([q.noise for q, size in zip(qualities, sizes, strict=True) if size == usual])
    return ScanQuality(usual, float(noise))


def volume_sensitivity(
    template: Template,
    scans: ScanQuality | Sequence[RegisteredAnatomical],
    options: MorphometryOptions | None = None,
    *,
    regions: Sequence[str] | None = None,
    designs: Sequence[str] = DESIGNS,
) -> pd.DataFrame:
    """Plant a growth of 10% in each region of a template, and measure it as a study would.

    The region alone grows, and pushes its surroundings aside as in an elastic body. The error is
    that which the scans' noise alone causes, so real rescans will differ by more.

    Parameters
    ----------
    template
        The one that the study's scans are registered to.
    scans
        Some of its anatomicals, whose voxel size and noise are imitated.
    options
        The choices of [imaging.morphometry].
    regions
        Names of the template's regions. By default, all but the whole brain.
    designs
        Which of `within` and `between` to measure.

    Returns
    -------
    pandas.DataFrame
        A row for each `region`, `side` and `design`: `within` an animal or `between` two.
        `recovered_share` is the change found over that planted, `rescan_error_percent` the SD of
        the difference between two scans of the same brain, and `smallest_change_percent` the true
        change that one such pair would show four times in five, at p < 0.05.

    Examples
    --------
    >>> volume_sensitivity(template, anatomicals).query("design == 'within'")  # doctest: +SKIP
    """
    if not isinstance(scans, ScanQuality):
        scans = typical_quality([scan_quality(each) for each in scans])
    options, (reference, domain) = options or MorphometryOptions(), template_view(template)
    names = {region.name for region in template.regions}
    if unknown := set(regions or ()) - names:
        raise ScanError(f"The template has no region {min(unknown)!r}.")
    if unknown := set(designs) - set(DESIGNS):
        raise ScanError(f"A design is `within` or `between`, not {min(unknown)!r}.")
    wanted = set(names if regions is None else regions) - {*TISSUES, BRAIN}
    chosen = [r for r in template.regions if r.name in wanted and len(r.points)]
    chosen = [r for r in chosen if reference.covers(r.points).mean() >= MIN_COVERAGE]
    if not chosen:
        return pd.DataFrame(columns=list(COLUMNS))
    references = {design: reference if design == "between" else None for design in designs}
    experiment = _Experiment(reference, references, domain, scans.rounded(), options)
    errors, rows = experiment.rescan_errors(chosen), []
    for number, region in enumerate(chosen):
        for design, share in experiment.recovered_shares(region).items():
            error = 100 * errors[design][number]
            smallest = DETECTABLE_ERRORS * error / share if share > 0 else np.nan
            rows.append((region.name, region.side, design, share, error, smallest))
    return at_noise(pd.DataFrame(rows, columns=list(COLUMNS)), scans)


def at_noise(table: pd.DataFrame, quality: ScanQuality) -> pd.DataFrame:
    """The errors that were found for `quality.rounded()`, scaled to the noise itself."""
    errors = ["rescan_error_percent", "smallest_change_percent"]
    return table.assign(**(table[errors] * (quality.noise / quality.rounded().noise)))


def elastic_growth(region: PlacedRegion, grid: Volume, growth: float) -> Transform:
    """The displacement whose divergence is `growth` in the region and 0 around it, with no curl."""
    shape = [fft.next_fast_len(count + count // 2, real=True) for count in grid.shape]
    source = fft.rfftn(growth * filled_mm3(region, grid) / grid.voxel_mm3, shape)
    numbers = [2 * np.pi * fft.fftfreq(n, mm) for n, mm in zip(shape, grid.voxel_mm, strict=True)]
    waves = np.meshgrid(*numbers[:2], np.abs(numbers[2][: source.shape[2]]), indexing="ij")
    potential = source / np.maximum(sum(wave**2 for wave in waves), 1e-9)
    box = tuple(slice(count) for count in grid.shape)
    parts = [fft.irfftn(-1j * wave * potential, shape)[box] for wave in waves]
    return Transform(np.eye(4), grid.with_data(np.stack(parts, axis=-1).astype(np.float32)))


@dataclass(frozen=True, eq=False)
class _Experiment:
    template: View
    references: dict[str, View | None]  # what the scans are warped to, in each design
    domain: Domain
    quality: ScanQuality
    options: MorphometryOptions

    def rescan_errors(self, regions: Sequence[PlacedRegion]) -> dict[str, Array]:
        """For each design and region, the SD of the log ratio of volumes in two noisy scans."""
        clean, random = self._scanned(self.domain), np.random.default_rng(0)
        level = np.median(clean.data[mask_on(self.domain.mask, clean).data])
        noise = random.normal(0, self.quality.noise * level, (RESCANS, *clean.shape))
        views = [View(clean.with_data((clean.data + n).astype(np.float32))) for n in noise]
        errors = {}
        for design, reference in self.references.items():
            fields = self._fit(views, reference, self.domain, is_close=True)
            sizes = np.array([_log_growth(field, regions) for field in fields])
            variances = 2 * sizes.var(axis=0, ddof=1)
            # A dozen scans give an SD only to a fifth of itself, so the two sides share theirs.
            kinds = [(region.name, region.side == "both") for region in regions]
            errors[design] = np.sqrt([variances[[k == own for k in kinds]].mean() for own in kinds])
        return errors

    def recovered_shares(self, region: PlacedRegion) -> dict[str, float]:
        """Without noise, which would only blur the answer, and in the region's neighbourhood."""
        mask, reach_mm = self.domain.mask, NEIGHBOURHOOD_MM * self.domain.size
        box = bounding_box(mask.with_data(filled_mm3(region, mask) > 0), reach_mm)
        near = replace(self.domain, mask=mask.cropped(box))
        grid = grid_around(near.field_grid.corners(), 0.2 * near.size)
        # Shrinking the points at which the template is read enlarges what the scan shows.
        to_plain = elastic_growth(region, grid, -PLANTED)
        assert to_plain.displacement is not None
        planted = -_log_growth(to_plain.displacement, [region])[0]
        views = [View(self._scanned(near, shift)) for shift in (None, to_plain.displacement)]
        shares = {}
        for design, reference in self.references.items():
            plain, grown = (_log_growth(f, [region])[0] for f in self._fit(views, reference, near))
            shares[design] = float((grown - plain) / planted)
        return shares

    def _scanned(self, domain: Domain, shift: Volume | None = None) -> Volume:
        """The template, read at shifted points, in the scans' voxels."""
        low, high = domain.field_grid.corners()[[0, -1]]
        voxel_mm = np.array(self.quality.voxel_mm)
        affine = np.diag([*voxel_mm, 1])
        affine[:3, 3] = low
        grid = Volume(np.zeros(np.ceil((high - low) / voxel_mm).astype(int) + 1, bool), affine)
        points = grid.points()
        if shift is not None:
            points += np.stack([part.on(grid, extend=True).data for part in components(shift)], -1)
        # With less blur than a scanner's, sharp edges alias, and their shifts are misread.
        lacking = np.maximum(voxel_mm**2 - self.template.resolution_mm**2, 0)
        image = self.template.smoothed(SCANNER_FWHM_VOXELS * np.sqrt(lacking))
        return grid.with_data(cubic_at(image, points.reshape(-1, 3)).reshape(grid.shape))

    def _fit(
        self,
        views: Sequence[View],
        reference: View | None,
        domain: Domain,
        *,
        is_close: bool = False,
    ) -> list[Volume]:
        if self.options.method == "syn":
            return fit_syn(views, reference, domain)
        return fit_elastic(views, reference, domain, self.options.stiffness, is_close=is_close)


def _log_growth(field: Volume, regions: Sequence[PlacedRegion]) -> Array:
    growth = Transform(np.eye(4), field).jacobian()
    return np.log([np.average(growth(region.points), weights=region.mm3) for region in regions])
