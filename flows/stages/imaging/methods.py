"""The paragraphs that say how the scans were processed."""

from collections.abc import Collection
from importlib.metadata import version

from atlases.atlas import Atlas
from flows.stages.imaging.morphometry import morphometry_methods
from flows.stages.imaging.scans import StudyScan
from flows.stages.imaging.templates import by_template, template_members
from flows.study.folder import Study
from rodent_mri.anatomy.template import MAP_VOXEL_MM
from rodent_mri.functional.motion import RAT_RADIUS_MM
from rodent_mri.options import FunctionalOptions
from rodent_mri.registration.target import WORKING_VOXEL_MM

CONFOUNDS = {
    "motion": "six motion parameters",
    "white_matter": "the mean of the eroded corpus callosum",
    "csf": "the mean of the eroded ventricles",
    "global_signal": "the global signal",
}


def methods(
    study: Study, atlas: Atlas, analysed: list[StudyScan], with_networks: Collection[str]
) -> list[str]:
    """`with_networks` holds the labels of the templates in which group networks were found."""
    settings, runs = study.settings.imaging, [each for each in analysed if each.scan.is_functional]
    paragraphs = []
    if len(runs) < len(analysed):
        paragraphs.append(_anatomy(study, atlas, analysed))
    if measured := [each for each in analysed if "morphometry_warp" in each.files]:
        paragraphs.append(morphometry_methods(settings.morphometry, measured))
    if runs:
        options, size = settings.functional, atlas.size
        paragraphs.append(f"{_preparation(options, runs, size)} {_cleaning(options, size)}")
    if tasks := sorted({str(each.scan.task) for each in runs if each.is_task_run}):
        paragraphs.append(f"Runs of a task ({', '.join(tasks)}) were left out of connectivity.")
    for label in with_networks:
        count = sum(each.quality["space"] == label and not each.is_task_run for each in runs)
        paragraphs.append(
            f"{settings.networks} networks were found by spatial ICA (FastICA) of {count} variance-"
            "normalised runs, concatenated in time, and fitted to each run by dual regression."
        )
    return paragraphs


def _anatomy(study: Study, atlas: Atlas, analysed: list[StudyScan]) -> str:
    settings, options = study.settings.imaging, study.settings.imaging.registration
    labels = [template.label for template, _ in by_template(analysed)]
    built = [len(members) for label in labels if (members := template_members(study, label))]
    target = f"the template of the atlas {atlas.name}"
    if built:
        each = " for each time point" if settings.template == "timepoint" else ""
        counts = " and ".join(map(str, built))
        target = (
            f"a study template{each}, built from {counts} of them, to which the atlas "
            f"{atlas.name} was registered once"
        )
    refined = ""
    if options.warp == "refined" and options.warp_iterations[1]:
        refined = ", refined by a cosine-basis warp with a bending penalty"
    return (
        "Anatomical scans were corrected for coil bias (N4, then a quadratic field matched to the "
        f"template) and registered to {target}. Registration was affine and then SyN with local "
        f"cross-correlation (ANTsPy {version('antspyx')}){refined}, at "
        f"{options.voxel_mm or WORKING_VOXEL_MM * atlas.size:g} mm, with voxels scaled by "
        f"{options.upscale:g}; all lengths are given at true size."
    )


def _preparation(options: FunctionalOptions, runs: list[StudyScan], size: float) -> str:
    dropped = (
        f"the first {options.drop_frames} frames and any later " if options.drop_frames else ""
    )
    sentences = [
        f"In functional runs, {dropped}frames before steady state were left out, and rigid head "
        "motion was estimated."
    ]
    if any(each.quality["echoes"] > 1 for each in runs):
        how = "averaged" if options.echoes == "mean" else "combined with T2* weights"
        sentences.append(f"Echoes shared the first echo's motion, and were {how}.")
    if options.slice_timing and (timed := sum(e.quality["has_slice_times"] for e in runs)):
        sentences.append(f"Slice timing was corrected in {timed} of {len(runs)} runs.")
    denoised = sum("ica_rejected" in each.quality for each in runs)
    if options.despike and denoised < len(runs):
        sentences.append("Spikes beyond 2.5 robust SDs were squashed to at most 4.")
    if denoised:
        sentences.append(
            f"In {denoised} of {len(runs)} runs, the components that multi-echo ICA rejected "
            f"(tedana {version('tedana')}, minimal decision tree) were removed non-aggressively, "
            "in place of despiking."
        )
    direct = sum(not each.quality.get("anatomical") for each in runs)
    if direct < len(runs):
        warped = ""
        if options.distortion_correction:
            warped = ", then warped along the phase-encoding axis"
        sentences.append(f"Runs were aligned rigidly to the animal's anatomical{warped}.")
    if direct:
        sentences.append(
            f"Runs with no anatomical that fitted ({direct}) were warped straight to the template."
        )
    sentences.append(
        f"Motion and warps were applied in one cubic interpolation, onto "
        f"{options.voxel_mm or MAP_VOXEL_MM * size:g} mm voxels."
    )
    return " ".join(sentences)


def _cleaning(options: FunctionalOptions, size: float) -> str:
    rules = {
        f"DVARS was over {options.censor_dvars_iqr:g} interquartile ranges above its third "
        "quartile": options.censor_dvars_iqr,
        f"framewise displacement (radius {RAT_RADIUS_MM * size:g} mm) was over "
        f"{options.censor_displacement_mm:g} mm": options.censor_displacement_mm,
    }
    limits = {"below": options.high_pass_hz, "above": options.low_pass_hz}
    sentences = []
    if censoring := " or ".join(rule for rule, is_on in rules.items() if is_on):
        sentences.append(
            f"Frames were censored if {censoring}, and interpolated only for filtering."
        )
    if band := " and ".join(f"{side} {hz:g} Hz" for side, hz in limits.items() if hz):
        sentences.append(f"A cosine filter removed frequencies {band} from data and confounds.")
    names = dict(CONFOUNDS)
    if floor_um := 1000 * options.motion_floor_mm:
        names["motion"] = (
            f"the principal components of motion with an SD of {floor_um:g} µm or more"
        )
    regressed = ", ".join(["a linear trend", *(names[name] for name in options.confounds)])
    smoothing = options.smoothing_fwhm_mm
    sentences += [
        f"Regressed out were: {regressed}.",
        "Correlations and unshrunk partial correlations between unsmoothed region means were "
        "converted to Fisher's z.",
        f"Seed maps used data smoothed to {smoothing:g} mm FWHM." if smoothing else "",
    ]
    return " ".join(sentences).strip()
