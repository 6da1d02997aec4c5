"""The choices that shape the processing. Every length is in true mm."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from atlases.orientation import ORIENTATIONS

Confound = Literal["motion", "white_matter", "csf", "global_signal"]
Iterations = Annotated[int, Field(ge=0, le=500)]


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RegistrationOptions(_Options):
    """How scans are brought onto the template."""

    orientation: str = Field(
        "auto",
        description='Where the x, y and z axes of the headers point in the animal: "RAS" trusts '
        'them, "RIA" is right, inferior, anterior, and "auto" searches the 24 rotations.',
    )
    upscale: float = Field(
        10.0,
        ge=1,
        le=20,
        description="ANTs sees voxels this many times their size. Results are in true mm anyway.",
    )
    voxel_mm: float = Field(
        0.0,
        ge=0,
        le=1,
        description="The voxel size at which images are registered. 0 takes it from the size of "
        "the atlas's brain: 0.45 mm for a rat.",
    )
    warp: Literal["refined", "syn"] = Field(
        "refined",
        description='An anatomical\'s warp at the full resolution: "refined" is the best local '
        'correlation under a bending penalty, and "syn" is ANTs SyN throughout.',
    )
    warp_iterations: tuple[Iterations, Iterations] = Field(
        (30, 30),
        description="Iterations of the warp: at half the resolution, then at the full one.",
    )

    @field_validator("orientation")
    @classmethod
    def _is_a_rotation(cls, value: str) -> str:
        return checked_orientation(value)

    @field_validator("voxel_mm")
    @classmethod
    def _is_workable(cls, value: float) -> float:
        return _voxel_size(value)


class MorphometryOptions(_Options):
    """How volumes and Jacobians are measured."""

    method: Literal["elastic", "syn"] = Field(
        "elastic",
        description='"elastic" is our own warp, at the scans\' resolution. "syn" is ANTs SyN, '
        "which returns less of a change.",
    )
    stiffness: float = Field(
        1.0,
        ge=0.1,
        le=100,
        description="Multiplies the elastic warp's stiffness. A lower one returns more of a small "
        "region's change, with more noise.",
    )
    sensitivity: bool = Field(
        True,
        description="Plant a change in each region of the template, to find what share comes back "
        "and the smallest that could be seen.",
    )


class FunctionalOptions(_Options):
    """How a functional run is cleaned."""

    drop_frames: int = Field(
        0,
        ge=0,
        description="Frames to drop from the start. Any more that are not yet at steady state "
        "are found and censored.",
    )
    echoes: Literal["t2star", "mean"] = Field(
        "t2star", description="Combine echoes with weights from each voxel's T2*, or as their mean."
    )
    ica_denoising: bool = Field(
        False,
        description="Remove what tedana's ICA finds not to be BOLD, in place of despiking. It "
        "needs three echoes, and the package's tedana extra.",
    )
    slice_timing: bool = Field(
        True, description="Correct slice timing when the sidecar has a plausible SliceTiming."
    )
    despike: bool = Field(True, description="Squash spikes in each voxel's time series.")
    distortion_correction: bool = Field(
        False,
        description="Warp the EPI to the anatomical along the sidecar's PhaseEncodingDirection.",
    )
    voxel_mm: float = Field(
        0.0,
        ge=0,
        le=1,
        description="The voxel size in template space. 0 takes it from the size of the atlas's "
        "brain: 0.3 mm for a rat.",
    )
    censor_dvars_iqr: float = Field(
        1.5,
        ge=0,
        description="Censor frames whose DVARS is this many interquartile ranges above the third "
        "quartile. 0 turns it off.",
    )
    censor_displacement_mm: float = Field(
        0.1, ge=0, description="Censor frames with more framewise displacement. 0 turns it off."
    )
    min_kept_fraction: float = Field(
        0.5, ge=0, le=1, description="Exclude a run when censoring leaves less of it than this."
    )
    confounds: tuple[Confound, ...] = Field(
        ("motion", "white_matter", "csf"),
        description="Signals to regress out: motion, white_matter, csf, global_signal.",
    )
    motion_floor_mm: float = Field(
        0.002,
        ge=0,
        description="Regress only the directions of motion with at least this SD after filtering. "
        "Smaller ones are largely BOLD that was taken for motion. 0 regresses all six terms.",
    )
    high_pass_hz: float = Field(0.01, ge=0, description="Remove slower changes. 0 turns it off.")
    low_pass_hz: float = Field(0.1, ge=0, description="Remove faster changes. 0 turns it off.")
    smoothing_fwhm_mm: float = Field(
        0.5,
        ge=0,
        le=3,
        description="Smoothing of the cleaned series and seed maps, in true mm. Region means come "
        "from unsmoothed data.",
    )

    @field_validator("voxel_mm")
    @classmethod
    def _is_workable(cls, value: float) -> float:
        return _voxel_size(value)

    @model_validator(mode="after")
    def _band_is_open(self) -> "FunctionalOptions":
        if 0 < self.low_pass_hz <= self.high_pass_hz:
            raise ValueError("low_pass_hz must be above high_pass_hz, or nothing is left")
        return self


# What each preset changes in `FunctionalOptions`: Zühlsdorff (2022), and the consensus of
# Grandjean et al. (2023).
FUNCTIONAL_PRESETS: dict[str, dict[str, object]] = {
    "thesis": {
        "drop_frames": 5,
        "echoes": "mean",
        "censor_displacement_mm": 0.0,
        "confounds": (),
        "low_pass_hz": 0.0,
        "smoothing_fwhm_mm": 1.7,
    },
    "standardrat": {
        "slice_timing": False,
        "despike": False,
        "censor_dvars_iqr": 0.0,
        "censor_displacement_mm": 0.0,
        "confounds": ("motion", "global_signal"),
        "motion_floor_mm": 0.0,
    },
}


def checked_orientation(value: str) -> str:
    if value != "auto" and value not in ORIENTATIONS:
        raise ValueError(
            f"{value!r} is not a rotation, and a mirror image would swap left and right. "
            f'Use "auto" or one of {", ".join(ORIENTATIONS)}'
        )
    return value


def _voxel_size(value: float) -> float:
    if 0 < value < 0.1:
        raise ValueError("the finest voxel size is 0.1 mm")
    return value
