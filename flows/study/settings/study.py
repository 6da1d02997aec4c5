"""All the settings of a study."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from flows.study.settings.design import DesignSettings, Timepoint
from flows.study.settings.fitting import THESIS as THESIS_FITTING
from flows.study.settings.fitting import FittingSettings
from flows.study.settings.hierarchical import Hierarchical
from flows.study.settings.imaging import THESIS as THESIS_IMAGING
from flows.study.settings.imaging import ImagingSettings
from flows.study.settings.section import Section
from flows.study.settings.service import ClusterSettings, ServiceSettings
from flows.study.settings.sessions import THESIS as THESIS_SESSIONS
from flows.study.settings.sessions import SessionSettings
from flows.study.settings.statistics import THESIS as THESIS_STATISTICS
from flows.study.settings.statistics import StatisticsSettings
from flows.study.settings.tasks import TaskSections
from flows.study.settings.voxelwise import VoxelAnalysis

FORMAT = 1

THESIS: dict[str, Any] = {
    "sessions": THESIS_SESSIONS,
    "fitting": THESIS_FITTING,
    "imaging": THESIS_IMAGING,
    "statistics": THESIS_STATISTICS,
}


class Settings(Section):
    """The study."""

    format: Literal[1] = Field(1, description="The version of the study folder's layout.")
    name: str | None = Field(
        None,
        description="The report's title. Unset, it is the folder's name.",
        examples=["Early-life stress, cohort 2"],
    )
    preset: Literal["default", "thesis"] = Field(
        "default",
        description='"thesis" changes the defaults to the methods of Zühlsdorff (2022). '
        "What you set yourself still wins.",
    )
    workers: int = Field(0, ge=0, le=1024, description="Worker processes. 0 is one for each core.")
    bids_folder: str | None = Field(
        None,
        description="Read the scans from this BIDS folder instead of bids/. It is never written.",
        examples=["../scans"],
    )
    design: DesignSettings = Field(default_factory=DesignSettings)
    timepoints: tuple[Timepoint, ...] = ()
    sessions: SessionSettings = Field(default_factory=SessionSettings)
    fitting: FittingSettings = Field(default_factory=FittingSettings)
    tasks: TaskSections = Field(
        {},
        description="A task's own settings, as [tasks.reward]: see the page on tasks.",
        examples=[{"reward": {"main_model": "prt-action", "surrogates": 100}}],
    )
    hierarchical: tuple[Hierarchical, ...] = ()
    imaging: ImagingSettings = Field(default_factory=ImagingSettings)
    statistics: StatisticsSettings = Field(default_factory=StatisticsSettings)
    voxelwise: tuple[VoxelAnalysis, ...] = ()
    service: ServiceSettings = Field(default_factory=ServiceSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)

    def quick(self) -> Self:
        """These settings with the slow steps turned off, and with no queue to wait in."""
        fitting = self.fitting.model_copy(update={"recovery_simulations": 0})
        return self.model_copy(update={"fitting": fitting, "cluster": ClusterSettings()})

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        is_thesis = isinstance(values, dict) and values.get("preset") == "thesis"
        return _overlay(THESIS, values) if is_thesis else values

    @model_validator(mode="after")
    def _timepoints_agree(self) -> Self:
        names = [timepoint.name.casefold() for timepoint in self.timepoints]
        if len(set(names)) < len(names):
            raise ValueError("two time points have the same name")
        if len({frozenset(timepoint.factors) for timepoint in self.timepoints}) > 1:
            raise ValueError("every time point must give a label for the same `factors`")
        return self

    @model_validator(mode="after")
    def _analysis_names_differ(self) -> Self:
        for kind, analyses in (("hierarchical", self.hierarchical), ("voxelwise", self.voxelwise)):
            if len({asked.name.casefold() for asked in analyses}) < len(analyses):
                raise ValueError(f"two [[{kind}]] analyses have the same name")
        return self


def _overlay(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _overlay(below.get(key), value) for key, value in above.items()}
