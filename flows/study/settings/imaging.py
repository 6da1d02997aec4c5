"""The [imaging] section of study.toml."""

from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from atlases.labels import region_name_fault
from flows.study.settings.section import Section
from rodent_mri.options import (
    FUNCTIONAL_PRESETS,
    FunctionalOptions,
    MorphometryOptions,
    RegistrationOptions,
    checked_orientation,
)


class ImagingSettings(Section):
    """MRI scans. Every length is in true mm, whatever the headers say."""

    preset: Literal["default", "standardrat"] = Field(
        "default",
        description='"standardrat" changes the defaults of [imaging.functional] to the consensus '
        "of Grandjean et al. (2023).",
    )
    anatomical: str | None = Field(
        None,
        description="The BIDS suffix of the anatomicals to use, or one contrast of a collection, "
        "such as flip-1_mt-on_MTS. Unset, it is the one that most sessions have.",
        examples=["T2w"],
    )
    rest_tasks: tuple[str, ...] | None = Field(
        None,
        description="The BIDS task labels of the resting runs, which alone give connectivity. "
        "Unset, they are rs, rsfMRI and those that begin with rest.",
        examples=[["rest", "baseline"]],
    )
    max_visit_days: int = Field(
        14,
        ge=0,
        description="The scans of one animal at one time point may lie this many days apart. A "
        "later one is another visit, and is never pooled with them.",
    )
    template: Literal["study", "timepoint", "atlas"] = Field(
        "study",
        description="Build one template for the study or one for each time point, or register "
        "straight to the atlas. A template is rebuilt whenever its members change.",
    )
    freeze_template: bool = Field(
        False,
        description="Keep the template that is in template/, so that a new scan costs only its own "
        "steps. The results then depend on which scans were there when it was built.",
    )
    template_scans: int = Field(
        16,
        ge=2,
        description="A template is built from at most this many anatomicals, from every group.",
    )
    orientations: dict[str, str] = Field(
        {},
        description="`registration.orientation` for single scans, by their IDs.",
        examples=[{"sub-007_ses-pre_T2w": "LAI"}],
    )
    protocol_tolerance: float = Field(
        0.1,
        ge=0,
        le=1,
        description="Scans are of one protocol if their voxel sizes, times and flip angles differ "
        "by no more than this share. The statistics allow for different protocols.",
    )
    regions: dict[str, tuple[int | str, ...]] = Field(
        {},
        description="Regions of your own, beside the named ones: the ids or names of their labels.",
        examples=[{"ventral_orbitofrontal": ["Ventral orbital area", 400]}],
    )
    whole_atlas: Literal["off", "both", "sides"] = Field(
        "off",
        description='Also measure every label of the atlas, as `atlas_<name>`: "both" with its '
        'sides together, "sides" with each side as well. 200 labels make 20,000 connections.',
    )
    seeds: tuple[str, ...] | None = Field(
        None,
        description="The regions that get a seed map. Unset, the named ones and your own do.",
        examples=[["prelimbic", "amygdala"]],
    )
    networks: int = Field(
        0,
        ge=0,
        le=100,
        description="How many networks a group ICA looks for; 0 is no ICA. A new run redoes it.",
    )
    registration: RegistrationOptions = Field(default_factory=RegistrationOptions)
    morphometry: MorphometryOptions = Field(default_factory=MorphometryOptions)
    functional: FunctionalOptions = Field(default_factory=FunctionalOptions)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("preset") == "standardrat":
            own = values.get("functional", {})
            if isinstance(own, dict):
                return values | {"functional": FUNCTIONAL_PRESETS["standardrat"] | own}
        return values

    def registration_of(self, scan: str) -> RegistrationOptions:
        orientation = self.orientations.get(scan, self.registration.orientation)
        return self.registration.model_copy(update={"orientation": orientation})

    @field_validator("orientations")
    @classmethod
    def _are_rotations(cls, orientations: dict[str, str]) -> dict[str, str]:
        return {scan: checked_orientation(name) for scan, name in orientations.items()}

    @field_validator("regions")
    @classmethod
    def _regions_are_usable(cls, regions: dict[str, Any]) -> dict[str, Any]:
        for name, labels in regions.items():
            if fault := region_name_fault(name):
                raise ValueError(fault)
            if not labels:
                raise ValueError(f"the region {name} has no labels")
        return regions


THESIS: dict[str, Any] = {
    "template": "timepoint",
    "registration": {"warp": "syn"},
    "morphometry": {"method": "syn"},
    "functional": FUNCTIONAL_PRESETS["thesis"],
}
