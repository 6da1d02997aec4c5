"""What a study can set for the reward task."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

RICH_PAYS, LEAN_PAYS = 0.6, 0.2

# People answer a flashed face at once, and are paid from a list that holds the ratio near 3.
# Rodents walk to a screen, and each reward is drawn afresh, so their ratio wanders by chance.
_SLOWEST_S = {"rodents": 60.0, "people": 2.5}
_LOWEST_RATIO = {"rodents": 1.5, "people": 2.0}


class RewardSettings(BaseModel):
    """The task as it was run, and when a session is flagged."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    subjects: Literal["rodents", "people"] = Field(
        "rodents", description="Sets the defaults of `max_response_time_s` and `min_reward_ratio`."
    )
    rich_probability: float = Field(
        RICH_PAYS, gt=0, le=1, description="How often a correct rich response is rewarded."
    )
    lean_probability: float = Field(
        LEAN_PAYS, gt=0, le=1, description="How often a correct lean response is rewarded."
    )
    block_trials: int = Field(
        100, ge=10, description="The length of a block, where the file does not mark blocks."
    )
    surrogates: int = Field(
        500, ge=40, le=10_000, description="Data sets simulated from each animal's fit."
    )
    min_responses: int = Field(
        50, ge=0, description="Flag a session with fewer responses than this."
    )
    max_omitted: float = Field(
        0.2, ge=0, le=1, description="Flag a session in which a larger share of trials is omitted."
    )
    min_accuracy: float = Field(
        0.55,
        ge=0,
        le=1,
        description="Flag a lower accuracy. One that guessing could give is always flagged.",
    )
    min_response_time_s: float = Field(0.15, ge=0, description="A faster response is an outlier.")
    max_response_time_s: float | None = Field(
        None,
        gt=0,
        description="A slower response is an outlier. By default 60 for rodents, 2.5 for people.",
        examples=[10],
    )
    max_outliers: float = Field(
        0.2, ge=0, le=1, description="Flag a session with a larger share of such outliers."
    )
    drop_outliers: bool = Field(
        False, description="Leave the outliers out of the measures and the fits."
    )
    min_reward_ratio: float | None = Field(
        None,
        ge=0,
        description="Flag a session with fewer rich rewards for each lean one. By default 1.5 for "
        "rodents and 2 for people at 3:1, and in proportion at other probabilities.",
        examples=[2.5],
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.lean_probability > self.rich_probability:
            raise ValueError("lean_probability cannot be above rich_probability")
        if self.min_response_time_s >= self.slowest_s:
            raise ValueError("min_response_time_s must be below max_response_time_s")
        return self

    @property
    def pays(self) -> tuple[float, float]:
        return self.rich_probability, self.lean_probability

    @property
    def slowest_s(self) -> float:
        return self.max_response_time_s or _SLOWEST_S[self.subjects]

    @property
    def lowest_ratio(self) -> float:
        if self.min_reward_ratio is not None:
            return self.min_reward_ratio
        return _LOWEST_RATIO[self.subjects] * self.rich_probability / self.lean_probability / 3
