"""The [service] and [cluster] sections of study.toml."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator

from flows.study.settings.section import Section


class ServiceSettings(Section):
    """What `rodent-pheno serve` does for this study."""

    schedule: str = Field(
        "0 2 * * *",
        description='When the whole study runs, as a cron line. "" is never.',
    )
    timezone: str | None = Field(
        None,
        description="The schedule's time zone. Unset, it is the computer's.",
        examples=["Europe/London"],
    )
    inbox_wait_seconds: float = Field(
        30, ge=0, description="A file in inbox/ is taken once it has not changed for this long."
    )
    max_upload_mb: float = Field(200, gt=0, description="The most that one upload may hold.")
    max_unpacked_mb: float = Field(
        1000, gt=0, description="The most that the zip files of one upload may unpack to."
    )

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, line: str) -> str:
        # Programs disagree on whether a sixth field, the seconds, comes first or last.
        if line and len(line.split()) != 5:
            raise ValueError(
                "it needs five fields: minute, hour, day, month and weekday. "
                '"0 2 * * *" is every night at 02:00'
            )
        try:
            if line:
                CronSim(line, datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(f'{error}. "0 2 * * *" is every night at 02:00') from None
        return line

    @field_validator("timezone")
    @classmethod
    def _is_timezone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError('it is not a time zone such as "Europe/London"') from None


class ClusterSettings(Section):
    """Other machines to do the work. They must see the study's folder at the same path."""

    dask: str | None = Field(
        None,
        pattern=r"^(slurm|\w+://.+)$",
        description='A Dask scheduler\'s address, or "slurm" to start workers as SLURM jobs. '
        "Unset, all work is done on this machine.",
        examples=["tcp://head-node:8786"],
    )
    slurm: dict[str, str | int | bool | tuple[str, ...]] = Field(
        default_factory=dict,
        description="Options of dask-jobqueue's SLURMCluster. A job has 4 cores, 16GB and "
        "4 hours unless you say otherwise.",
        examples=[{"queue": "short", "account": "my-lab", "cores": 8, "memory": "32GB"}],
    )
    slurm_jobs: int = Field(4, ge=1, le=1000, description="The most SLURM jobs at one time.")
