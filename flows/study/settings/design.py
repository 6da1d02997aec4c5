"""The [design] and [[timepoints]] sections of study.toml."""

from datetime import date
from typing import Self

from pydantic import Field, model_validator

from flows.study.settings.section import Section

# The time point of everything in a study that has none.
ONLY_TIMEPOINT = "all"


class DesignSettings(Section):
    """The factors of the experiment."""

    factors: tuple[str, ...] = Field(
        (),
        description="What to test. A factor is a column of animals.csv, `timepoint`, a factor of "
        "the time points, or a factor of the sessions.",
        examples=[["sex", "maternal_separation", "stress"]],
    )
    levels: dict[str, tuple[str, ...]] = Field(
        {},
        description="The labels that a column of animals.csv or of the factor table may hold, in "
        "the order to show them.",
        examples=[{"maternal_separation": ["control", "separated"]}],
    )
    clusters: tuple[str, ...] = Field(
        (),
        description="Columns of animals.csv that group animals as litters do, so that tests allow "
        "for their likeness. Those headed like `litter_id`, `dam` or `cage` count anyway.",
        examples=[["tank"]],
    )


class Timepoint(Section):
    """A stage of the study that joins session files to scans. Repeat it for each, in order."""

    name: str = Field(
        pattern=r"^[A-Za-z0-9+]+$",
        description="Letters and digits: the `ses-` label of its scans.",
        examples=["pre"],
    )
    first_day: date | None = Field(
        None, description="Sessions from this date belong to it.", examples=[date(2026, 3, 2)]
    )
    last_day: date | None = Field(
        None, description="Sessions up to this date belong to it.", examples=[date(2026, 3, 6)]
    )
    min_age_days: int | None = Field(
        None,
        ge=0,
        description="Sessions from this age belong to it. Needs `birth_date` in animals.csv.",
        examples=[230],
    )
    max_age_days: int | None = Field(
        None, ge=0, description="Sessions up to this age belong to it.", examples=[259]
    )
    factors: dict[str, str] = Field(
        {},
        description="What is true of every animal at this time point.",
        examples=[{"stress": "before"}],
    )

    @model_validator(mode="after")
    def _ranges_run_forwards(self) -> Self:
        if (self.first_day or date.min) > (self.last_day or date.max):
            raise ValueError("`first_day` is after `last_day`")
        if self.max_age_days is not None and (self.min_age_days or 0) > self.max_age_days:
            raise ValueError("`min_age_days` is above `max_age_days`")
        return self

    @model_validator(mode="after")
    def _factors_replace_no_key(self) -> Self:
        if taken := sorted(self.factors.keys() & {"timepoint", "animal"}):
            raise ValueError(f"a factor cannot be named `{taken[0]}`. Give it another name")
        return self
