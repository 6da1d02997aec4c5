"""What every section of the settings has in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of study.toml. Every field has a description, which users read in the file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
