"""Sessions that deserve a look. A flag excludes nothing by itself."""

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from behaviour.definitions import Definition
from behaviour.tasks import common
from behaviour.tasks.common import count_outcomes, effort_checks, raised_flags, recording_checks
from behaviour.tasks.reversal.measures import session_measures

SIDE_BIAS = Definition("side_bias", "Side bias", "Nearly all choices went to one side.")
NO_REVERSAL = Definition("no_reversal", "No reversal", "Too few reversals were reached.")
SIDE_VARIES = Definition(
    "side_varies",
    "Correct side varies",
    "The correct side changes from trial to trial, so no reversals are counted.",
)
FLAGS = (
    *common.EFFORT_FLAGS,
    *(SIDE_BIAS, NO_REVERSAL, SIDE_VARIES),
    *common.RECORDING_FLAGS,
    common.REWARDS_INVERTED,
)
if TYPE_CHECKING:
    Flag = str
else:
    Flag = Literal[tuple(flag.name for flag in FLAGS)]

# Correct choices paying less than incorrect ones by this many standard errors is not chance.
_REWARD_Z = 3.5


class QualityLimits(BaseModel):
    """When a session is flagged."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min_choices: int = Field(20, ge=0, description="Flag a session with fewer choices than this.")
    max_omitted: float = Field(
        0.25, ge=0, le=1, description="Flag a session in which a larger share of trials is omitted."
    )
    max_side_share: float = Field(
        0.9,
        ge=0.5,
        le=1,
        description="Flag a session in which a larger share of choices goes to one side, "
        "unless that side was the better one.",
    )
    min_reversals: int = Field(
        1,
        ge=0,
        description="Flag a session with fewer reversals, unless they fall between sessions.",
    )
    max_response_time_s: float = Field(
        60, gt=0, description="Flag a longer median response time, which suggests a wrong unit."
    )


def flags(trials: pd.DataFrame, limits: QualityLimits | None = None) -> pd.DataFrame:
    """A row per session and flag, with the reason in words."""
    limits = limits or QualityLimits()
    table = session_measures(trials).join(
        [_pay(trials), count_outcomes(trials, trials["choice"].notna())]
    )
    side_varies = table["reversals"].isna() & _has_both_sides(trials).reindex(table.index)
    # Nobody is right straight after every reversal, so only a session without one can be flawless.
    flawless = (table["proportion_correct"] == 1) & ~(table["perseverative_errors"] == 0)
    table["side_share"] = np.maximum(table["proportion_left"], 1 - table["proportion_left"])
    table["side"] = np.where(table["proportion_left"] > 0.5, "left", "right")
    # An animal that stays on the side that pays is doing the task.
    earned = table["proportion_correct"] >= limits.max_side_share
    if "reversal" in trials:  # the column is empty where no reversal is due within a session
        due = trials["reversal"].notna().groupby(trials["session_id"], sort=False).any()
        table["reversals"] = table["reversals"].where(due)
    checks = {
        **effort_checks(table, limits.min_choices, limits.max_omitted),
        SIDE_BIAS: (
            (table["side_share"] > limits.max_side_share) & ~earned,
            "{side_share:.0%} of choices went to the {side}",
        ),
        NO_REVERSAL: (
            table["reversals"] < limits.min_reversals,
            f"{{reversals:.0f}} reversals reached, fewer than {limits.min_reversals}",
        ),
        SIDE_VARIES: (
            side_varies,
            "the correct side changes from trial to trial, so no reversals are counted: if the "
            "animal follows an image, name the stimuli in the protocol",
        ),
        **recording_checks(table, limits.min_choices, limits.max_response_time_s, flawless),
        common.REWARDS_INVERTED: (
            table["pay_z"] < -_REWARD_Z,
            "{paid_correct:.0%} of correct but {paid_incorrect:.0%} of incorrect choices were "
            "rewarded: check the protocol's codes",
        ),
    }
    return raised_flags(table, checks)


def _has_both_sides(trials: pd.DataFrame) -> pd.Series:
    """For each session with a `block` column, whether each side is the correct one at times."""
    sides = trials.reindex(columns=["correct_side"])["correct_side"]
    return (sides.groupby(trials["session_id"], sort=False).nunique() > 1) & ("block" in trials)


def _pay(trials: pd.DataFrame) -> pd.DataFrame:
    """How often correct and incorrect choices paid, and the z score of the difference."""
    reward, correct = trials["reward"].astype(float), trials["correct"].astype(float)
    paid = pd.DataFrame(
        {
            "paid_correct": reward.where(correct == 1),
            "paid_incorrect": reward.where(correct == 0),
            "paid": reward.where(correct.notna()),
        }
    ).groupby(trials["session_id"], sort=False)
    rate, count = paid.mean(), paid.count()
    variance = (
        rate["paid"]
        * (1 - rate["paid"])
        * (1 / count["paid_correct"] + 1 / count["paid_incorrect"])
    )
    return rate.assign(pay_z=(rate["paid_correct"] - rate["paid_incorrect"]) / variance**0.5)
