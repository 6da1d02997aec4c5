"""The paragraphs that say how the scans were processed."""

from importlib.metadata import version

from atlases.atlas import Atlas
from flows.stages.imaging.register import Entry
from flows.stages.imaging.templates import Space
from flows.study.settings.imaging import ImagingSettings
from rodent_mri.functional.cleaned import RAT_VOXEL_MM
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
    settings: ImagingSettings, atlas: Atlas, analysed: list[Entry], spaces: dict[Entry, Space]
) -> list[str]:
    runs = [entry for entry in analysed if entry.scan.is_functional]
    paragraphs = []
    if len(runs) < len(analysed):
        paragraphs.append(_anatomy(settings, atlas, [spaces[entry] for entry in analysed]))
    if runs:
        options, size = settings.functional, atlas.size
        paragraphs.append(f"{_preparation(options, runs, size)} {_cleaning(options, size)}")
    return paragraphs


def _anatomy(settings: ImagingSettings, atlas: Atlas, spaces: list[Space]) -> str:
    options = settings.registration
    built = {space.reference.label: len(space.members) for space in spaces if space.members}
    target = f"the template of the atlas {atlas.name}"
    if built:
        each = " for each time point" * (settings.template == "timepoint")
        counts = " and ".join(map(str, built.values()))
        target = (
            f"a study template{each}, built from {counts} of them, to which the atlas "
            f"{atlas.name} was registered once"
        )
    refined = ", refined by a cosine-basis warp with a bending penalty"
    refined *= bool(options.warp_iterations[1])
    return (
        "Anatomical scans were corrected for coil bias (N4, then a quadratic field matched to the "
        f"template) and registered to {target}. Registration was affine and then SyN with local "
        f"cross-correlation (ANTsPy {version('antspyx')}){refined}, at "
        f"{options.voxel_mm or WORKING_VOXEL_MM * atlas.size:g} mm, with voxels scaled by "
        f"{options.upscale:g}; all lengths are given at true size. Region volumes are integrals of "
        "the Jacobian determinant over the atlas's regions."
    )


def _preparation(options: FunctionalOptions, runs: list[Entry], size: float) -> str:
    dropped = f"the first {options.drop_frames} frames and any later " * bool(options.drop_frames)
    sentences = [
        f"In functional runs, {dropped}frames before steady state were left out, and rigid head "
        "motion was estimated."
    ]
    if any(entry.figures["echoes"] > 1 for entry in runs):
        how = "averaged" if options.echoes == "mean" else "combined with T2* weights"
        sentences.append(f"Echoes shared the first echo's motion, and were {how}.")
    if options.slice_timing and (timed := sum(e.figures["has_slice_times"] for e in runs)):
        sentences.append(f"Slice timing was corrected in {timed} of {len(runs)} runs.")
    denoised = sum("ica_rejected" in entry.figures for entry in runs)
    if options.despike and denoised < len(runs):
        sentences.append("Spikes beyond 2.5 robust SDs were squashed to at most 4.")
    if denoised:
        sentences.append(
            f"In {denoised} of {len(runs)} runs, the components that multi-echo ICA rejected "
            f"(tedana {version('tedana')}, minimal decision tree) were removed non-aggressively, "
            "in place of despiking."
        )
    direct = sum(not entry.figures.get("anatomical") for entry in runs)
    if direct < len(runs):
        warped = ", then warped along the phase-encoding axis" * options.distortion_correction
        sentences.append(f"Runs were aligned rigidly to the animal's anatomical{warped}.")
    if direct:
        sentences.append(
            f"Runs with no anatomical that fitted ({direct}) were warped straight to the template."
        )
    sentences.append(
        f"Motion and warps were applied in one cubic interpolation, onto "
        f"{options.voxel_mm or RAT_VOXEL_MM * size:g} mm voxels."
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
