"""The [sessions] section of study.toml."""

from typing import Any, Literal

from pydantic import Field

from behaviour.tasks.reversal.quality import Flag, QualityLimits
from flows.study.settings.section import Section


class SessionSettings(Section):
    """How session files are read, and which sessions and trials are analysed. From `exclude_flags`
    on, these are for reversal learning; other tasks have theirs under [tasks.NAME]."""

    date_order: Literal["day-first", "month-first"] | None = Field(
        None,
        description="How to read a date such as 01/02/2026 in session files and tables. "
        "Unset, an ambiguous date is refused.",
        examples=["day-first"],
    )
    factor_table: str | None = Field(
        None,
        description="A table in the study folder that gives sessions their factors (dose, phase): "
        "`session_id`, or `animal` and `date`, then a column for each factor.",
        examples=["doses.csv"],
    )
    per_day: int = Field(
        1,
        ge=1,
        description="Sessions that an animal does in a day. More than this are held back as a "
        "conflict, because the usual cause is a mistyped ID.",
    )
    false_start_choices: int = Field(
        20,
        ge=0,
        description="A session with fewer choices than this gives way to a longer one in its slot.",
    )
    min_choices: int = Field(
        10, ge=1, description="A session with fewer choices than this is excluded."
    )
    exclude_flags: tuple[Flag, ...] = Field(
        (),
        description="Quality flags that exclude a session. Other flags are only reported.",
        examples=[["many_omissions"]],
    )
    first_sessions: int = Field(
        0, ge=0, description="Analyse an animal's first n sessions of each time point. 0 is all."
    )
    up_to_reversal: int = Field(
        0, ge=0, description="Analyse each session up to its nth reversal. 0 is all of it."
    )
    quality: QualityLimits = Field(default_factory=QualityLimits)


THESIS: dict[str, Any] = {"first_sessions": 3, "up_to_reversal": 4}
