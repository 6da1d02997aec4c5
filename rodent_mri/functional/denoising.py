"""From a prepared run to its denoised voxels and region signals in template space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from atlases.labels import BRAIN, TISSUES
from atlases.volume import Array, Volume
from rodent_mri.anatomy.regions import PlacedRegion, region_weights
from rodent_mri.errors import ScanError
from rodent_mri.functional.cleaning import (
    Cleaner,
    frame_table,
    make_cleaner,
    regressors,
    smooth_in_mask,
)
from rodent_mri.functional.motion import MIN_VOXELS, RAT_RADIUS_MM, motion_parameters
from rodent_mri.functional.native import NativeRun
from rodent_mri.options import FunctionalOptions
from rodent_mri.quality.findings import Finding

MIN_SIGNAL = 0.1  # of the brain's median: below it a voxel has dropped out
MIN_DEGREES_OF_FREEDOM = 10
MIN_BRAIN_COVERAGE = 0.5
CARPET_VOXELS = 200


@dataclass(frozen=True, eq=False)
class DenoisedSignals:
    """Signals are in % of each voxel's mean, and in the short form of `cleaner`."""

    mask: Volume  # the brain voxels that have signal
    cleaner: Cleaner
    voxels: Array  # (components, voxels of the mask), smoothed
    regions: Array  # (components, regions), not smoothed
    region_keys: list[tuple[str, str]]
    region_coverage: Array
    frames: pd.DataFrame  # confounds and censoring, for the steady frames
    tsnr: Array  # of each voxel, before cleaning
    carpets: Array  # (2, steady frames, some voxels): before and after cleaning; NaN if censored
    coverage: float
    findings: list[Finding]


def denoise_run(
    run: NativeRun,
    brain: Volume,
    points: Array,
    regions: Sequence[PlacedRegion],
    options: FunctionalOptions,
    *,
    tr_seconds: float,
    size: float = 1.0,
    axes: Array | None = None,
) -> DenoisedSignals:
    """`points` (voxels, 3) is where each voxel of `brain` lies in the run's reference image."""
    has_signal = _has_signal(run.mean, points)
    mask = brain.with_data(brain.data.copy())
    mask.data[brain.data] = has_signal
    series = run.at(points[has_signal])
    motion = motion_parameters(run.motion, points.mean(axis=0), axes)
    frames = frame_table(series, motion, options, radius_mm=RAT_RADIUS_MM * size)
    kept = ~frames["censored"].to_numpy()
    tsnr = _to_percent_change(series, kept)
    if run.components:
        run.components.remove_from(series)
    weights = region_weights([r for r in regions if r.name != BRAIN], brain, mask.data)
    means = weights.means(series)
    is_tissue = np.array([name in TISSUES for name, _ in weights.keys])
    frames["global_signal"] = series.mean(axis=1)
    for column in np.flatnonzero(is_tissue):
        frames[weights.keys[column][0]] = means[:, column]
    band = {"high_pass_hz": options.high_pass_hz, "low_pass_hz": options.low_pass_hz}
    filtered = make_cleaner(kept, np.empty((len(kept), 0)), tr_seconds=tr_seconds, **band)
    confounds, missing = regressors(frames, options, filtered, radius_mm=RAT_RADIUS_MM * size)
    cleaner = make_cleaner(kept, confounds, tr_seconds=tr_seconds, **band)
    if cleaner.degrees_of_freedom < MIN_DEGREES_OF_FREEDOM // 2:
        raise ScanError(
            f"Filtering and regression leave {cleaner.degrees_of_freedom} degrees of freedom in "
            f"{kept.sum()} kept frames. The run is too short for this band and these confounds."
        )
    coverage = float(has_signal.mean())
    in_view = float(run.mean.covers(points).mean())
    findings = _judge(kept, cleaner, missing, coverage / in_view, options)
    if options.ica_denoising and not run.components:
        findings.append(Finding("too_few_echoes_for_ica"))
    return DenoisedSignals(
        mask,
        cleaner,
        smooth_in_mask(cleaner.components(series), mask, options.smoothing_fwhm_mm),
        cleaner.components(means[:, ~is_tissue]),
        [key for key in weights.keys if key[0] not in TISSUES],
        weights.coverage[~is_tissue],
        frames,
        tsnr,
        _carpets(series, cleaner, kept),
        coverage,
        findings,
    )


def _carpets(series: Array, cleaner: Cleaner, kept: Array) -> Array:
    before = series[:, :: max(series.shape[1] // CARPET_VOXELS, 1)]
    after = np.full_like(before, np.nan)
    after[kept] = cleaner.series(cleaner.components(before))
    return np.stack([before, after])


def _has_signal(mean: Volume, points: Array) -> Array:
    level, seen = mean.at(points), mean.covers(points)
    if seen.sum() < MIN_VOXELS or not np.median(level[seen]) > 0:
        raise ScanError(
            "The run has no signal where the brain is. Give magnitude images, as acquired."
        )
    return level > MIN_SIGNAL * np.median(level[seen])


def _to_percent_change(series: Array, kept: Array) -> Array:
    """In place; this also takes out the coil's bias. Returns each voxel's temporal SNR."""
    shares = (kept / max(kept.sum(), 1)).astype(np.float32)
    mean = shares @ series
    series -= mean
    series *= 100 / np.maximum(mean, np.float32(1e-3 * np.median(mean) + 1e-12))
    spread = np.sqrt(np.einsum("t,tv,tv->v", shares, series, series))
    if kept.sum() > 1 and not np.median(spread) > 1e-4:
        raise ScanError("The run's frames are all the same. Convert it again.")
    return 100 / np.maximum(spread, 1e-4)


def _judge(
    kept: Array, cleaner: Cleaner, missing: list[str], coverage: float, options: FunctionalOptions
) -> list[Finding]:
    findings = []
    if kept.mean() < options.min_kept_fraction:
        findings.append(Finding("too_few_frames_kept", kept=int(kept.sum()), frames=len(kept)))
    if cleaner.degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
        findings.append(Finding("too_few_degrees_of_freedom", count=cleaner.degrees_of_freedom))
    if missing:
        findings.append(Finding("confounds_missing", confounds=missing))
    if coverage < MIN_BRAIN_COVERAGE:
        findings.append(Finding("little_signal", coverage=coverage))
    return findings
