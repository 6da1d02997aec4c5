"""The step for one functional run: from its echoes to its connectivity."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from atlases.nifti import read_array, read_volume, write_series
from atlases.volume import Array, Volume
from flows.stages.imaging.template_steps import BRAIN_MASK, Reference
from rodent_mri.anatomy.volumes import load_regions
from rodent_mri.connectivity.correlations import connectivity_table, seed_maps
from rodent_mri.derivatives import Derivatives
from rodent_mri.errors import ScanError
from rodent_mri.functional.cleaned import CleanedRun, clean_run, output_brain
from rodent_mri.functional.confounds import DESCRIPTIONS, bids_confounds
from rodent_mri.functional.native import Box, FirstEcho, NativeRun, prepare_run, read_first_echo
from rodent_mri.functional.placement import Placement, place_run
from rodent_mri.inputs.acquisition import Acquisition, read_acquisition
from rodent_mri.inputs.bids import Scan
from rodent_mri.options import FunctionalOptions, RegistrationOptions
from rodent_mri.quality.verdict import EPI_LIMITS, Finding
from rodent_mri.registration.align import judge
from rodent_mri.registration.target import make_target
from rodent_mri.registration.transform import read_warp, transform_through, write_warp

CONFOUNDS = "desc-confounds_timeseries"
CARPETS = "desc-carpets_timeseries.npz"
TSNR = "stat-tsnr_boldmap"
CONNECTIVITY = "desc-regions_connectivity"
MIN_SECOND_SCORE = 0.1  # a run that has failed once must clear the limit for exclusion by more
UNLIKE_ITS_ANATOMICAL = (
    "It does not fit its anatomical (score {:.2f}), so it was registered straight to the template. "
    "Check that both are of the same animal, and look at its overlay."
)


@dataclass(frozen=True)
class Anatomy:
    """What the run needs of a registered anatomical."""

    image: Path
    mask: Path
    warp: Path


def boldref_name(space: str) -> str:
    return f"space-{space}_boldref"


def seed_map_name(space: str, seed: str) -> str:
    return f"space-{space}_label-{seed.replace('_', '+')}_stat-z_boldmap"


def process_run(
    scan: Scan,
    reference: Reference,
    regions: Path,
    anatomy: Anatomy | None,
    registration: RegistrationOptions,
    options: FunctionalOptions,
    seeds: list[str],
    out: Path,
) -> dict[str, Any]:
    acquisition = read_acquisition(scan)

    def read_echo(echo: int, box: Box) -> Array:
        return read_array(scan.files[echo], box)

    first = read_first_echo(read_echo, acquisition, options.drop_frames)
    phase, findings = _phase_direction(acquisition, options)

    def prepare(first: FirstEcho, through: Anatomy | None) -> tuple[Placement, NativeRun, float]:
        placement = _place(first.reference, reference, through, registration, phase)
        mask = placement.brain_in(first.reference)
        run = prepare_run(first, mask, read_echo, acquisition, options)
        return placement, run, placement.score(run.mean)

    placement, run, score = prepare(first, anatomy)
    figures: dict[str, Any] = {}
    if anatomy and score < EPI_LIMITS[0]:
        # No rigid fit can match a strongly distorted run, or an anatomical of another animal.
        with suppress(ScanError):
            if (direct := prepare(first, None))[2] >= MIN_SECOND_SCORE:
                findings.append(Finding("flagged", UNLIKE_ITS_ANATOMICAL.format(score)))
                (placement, run, score), anatomy, figures = direct, None, {"anatomical": None}
    del first
    brain = output_brain(reference.brain(), options, reference.size)
    positions = brain.with_data(placement(brain.points()))
    cleaned = clean_run(
        run,
        brain,
        positions.data[brain.data],
        load_regions(regions),
        options,
        tr_seconds=acquisition.tr_seconds,
        size=reference.size,
        axes=placement.axes,
    )
    files = Derivatives.of(scan, out)
    _write_maps(files, reference, run, positions)
    _write_signals(files, reference, cleaned, run.skipped, acquisition.tr_seconds, seeds)
    alignment = replace(placement.alignment, score=score)
    what = f"Aligning it to {'its anatomical' if anatomy else 'the template'}"
    findings += judge(alignment, what, epi=True, chosen=registration.orientation)
    figures |= _figures(acquisition, run, cleaned, positions.data[cleaned.mask.data])
    return figures | {
        "findings": [*findings, *cleaned.findings, *acquisition.findings],
        "orientation": alignment.orientation,
        "alignment": round(alignment.score, 4),
    }


def _phase_direction(
    acquisition: Acquisition, options: FunctionalOptions
) -> tuple[Array | None, list[Finding]]:
    if not options.distortion_correction:
        return None, []
    if acquisition.phase_axis is None:
        reason = "Distortion was not corrected: the sidecar has no PhaseEncodingDirection."
        return None, [Finding("flagged", reason)]
    return acquisition.header.affine[:3, acquisition.phase_axis], []


def _place(
    epi: Volume,
    reference: Reference,
    anatomy: Anatomy | None,
    options: RegistrationOptions,
    phase: Array | None,
) -> Placement:
    if anatomy is None:
        return place_run(epi, reference.target(options), None, options)
    image, mask = read_volume(anatomy.image), read_volume(anatomy.mask)
    target = make_target(image, mask, options, size=reference.size)
    return place_run(epi, target, read_warp(anatomy.warp), options, phase)


def _write_maps(
    files: Derivatives, reference: Reference, run: NativeRun, positions: Volume
) -> None:
    """`positions` holds, for each voxel in template space, where it lies in the run."""
    space = reference.label
    where = {"SkullStripped": False, "SpatialReference": reference.image.name}

    def in_template(data: Array, order: int = 1) -> Volume:
        return positions.with_data(run.mean.with_data(data).at(positions.data, order=order))

    files.image(boldref_name(space), in_template(run.mean.data), **where)
    warp = files.new(f"from-boldref_to-{space}_mode-image_xfm.nii.gz")
    write_warp(warp, transform_through(positions))
    if fit := run.echo_fit:
        files.image(
            f"space-{space}_T2starmap", in_template(fit.t2star_seconds, 0), Units="s", **where
        )
        files.image(f"space-{space}_desc-goodechoes_dseg", in_template(fit.good_echoes, 0), **where)


def _write_signals(
    files: Derivatives,
    reference: Reference,
    run: CleanedRun,
    skipped: int,
    tr_seconds: float,
    seeds: list[str],
) -> None:
    space = reference.label
    where = {"SkullStripped": True, "SpatialReference": reference.image.name}
    confounds = bids_confounds(run.frames, skipped)
    columns = {n: {"Description": d, "Units": u} for n, (d, u) in DESCRIPTIONS.items()}
    files.table(CONFOUNDS, confounds, {n: c for n, c in columns.items() if n in confounds})
    left_out = np.flatnonzero(confounds["censored"]).tolist()
    timing = {"RepetitionTime": tr_seconds, "Units": "%", "CensoredFrames": left_out}
    series = f"space-{space}_desc-denoised_bold"
    cleaned = run.cleaner.series(run.voxels)
    write_series(files.new(f"{series}.nii.gz"), run.mask, cleaned, frame_seconds=tr_seconds)
    files.sidecar(series, **timing, **where)
    files.image(f"space-{space}_{BRAIN_MASK}", run.mask, Type="Brain", **where)
    names = [f"{region}_{side}" for region, side in run.region_keys]
    means = pd.DataFrame(run.cleaner.series(run.regions), columns=names)
    files.table("stat-mean_timeseries", means, timing)
    files.table("stat-coverage_bold", pd.DataFrame([run.region_coverage], columns=names))
    freedom = run.cleaner.degrees_of_freedom
    files.table(
        CONNECTIVITY, connectivity_table(run.regions, run.region_keys, run.region_coverage, freedom)
    )
    signals = run.regions[:, [run.region_keys.index((seed, "both")) for seed in seeds]]
    for seed, z in zip(seeds, seed_maps(signals, run.voxels), strict=True):
        if np.isfinite(z).all():
            files.image(seed_map_name(space, seed), _unmasked(z, run.mask), Seed=seed, **where)
    files.image(f"space-{space}_{TSNR}", _unmasked(run.tsnr, run.mask), **where)
    np.savez(files.new(CARPETS), before=run.carpets[0], after=run.carpets[1])


def _unmasked(values: Array, mask: Volume) -> Volume:
    image = np.zeros(mask.shape, np.float32)
    image[mask.data] = values
    return mask.with_data(image)


def _figures(
    acquisition: Acquisition, run: NativeRun, cleaned: CleanedRun, points: Array
) -> dict[str, Any]:
    displacement = cleaned.frames["framewise_displacement"]
    figures = {
        "voxel_scale": acquisition.header.voxel_scale,
        "coverage": cleaned.coverage,
        "echoes": len(acquisition.echo_seconds),
        "tr_seconds": acquisition.tr_seconds,
        "frames": acquisition.frames,
        "skipped_frames": run.skipped,
        "censored_frames": cleaned.frames["censored"].sum(),
        "degrees_of_freedom": cleaned.cleaner.degrees_of_freedom,
        "mean_fd_mm": displacement.mean(),
        "max_fd_mm": displacement.max(),
        "tsnr": np.median(cleaned.tsnr),
        "despiked_fraction": run.despiked_fraction,
        "has_slice_times": acquisition.slice_seconds is not None,
    }
    if run.components:
        figures["ica_rejected"] = run.components.rejected.shape[1]
    if run.echo_fit:
        t2star = run.mean.with_data(run.echo_fit.t2star_seconds).at(points, order=0)
        figures["t2star_ms"] = 1000 * np.median(t2star[t2star > 0]) if t2star.any() else None
    return figures
