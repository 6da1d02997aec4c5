"""Sessions of the value tasks that deserve a look. A flag excludes nothing by itself."""

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from behaviour.definitions import Definition
from behaviour.tasks import common
from behaviour.tasks.common import (
    Checks,
    count_outcomes,
    effort_checks,
    raised_flags,
    recording_checks,
)
from behaviour.tasks.value.measures import choice_value_sessions, chose_rich, pavlovian_sessions
from behaviour.tasks.value.psychometric import is_watched

LOW_ACCURACY = Definition("low_accuracy", "Low accuracy", "The better option was seldom chosen.")
ONE_CHOICE = Definition("one_choice", "One choice", "Nearly all choices went one way.")
UNSEEN_STIMULI = Definition(
    "unseen_stimuli", "Unseen stimuli", "A decision was about a stimulus not yet watched."
)
DECISIONS_REWARDED = Definition(
    "decisions_rewarded", "Decisions rewarded", "A decision paid, which the models ignore."
)
_COMMON_FLAGS = (*common.EFFORT_FLAGS, *common.RECORDING_FLAGS)
PAVLOVIAN_FLAGS = (*_COMMON_FLAGS, LOW_ACCURACY, ONE_CHOICE, UNSEEN_STIMULI, DECISIONS_REWARDED)
CHOICE_VALUE_FLAGS = (*_COMMON_FLAGS, common.REWARDS_INVERTED)

# One-sided, by Fisher's exact test. A study has many sessions, so it is strict.
_INVERTED_P = 1e-3


class ValueSettings(BaseModel):
    """When a session is flagged."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min_choices: int = Field(20, ge=0, description="Flag a session with fewer free choices.")
    max_omitted: float = Field(
        0.32,
        ge=0,
        le=1,
        description="Flag a session in which a larger share of the trials that ask for a response "
        "is omitted. Rupprechter (2020) allowed 21 of 66.",
    )
    max_response_time_s: float = Field(
        60, gt=0, description="Flag a longer median response time, which suggests a wrong unit."
    )


class PavlovianSettings(ValueSettings):
    """When a session is flagged."""

    min_accuracy: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Flag a session in which the better option was chosen less often, ties aside.",
    )
    max_choice_share: float = Field(
        0.95,
        ge=0.5,
        le=1,
        description="Flag a session in which a larger share of choices goes to the stimulus, or "
        "to the offer.",
    )


def pavlovian_flags(
    trials: pd.DataFrame, settings: PavlovianSettings | None = None
) -> pd.DataFrame:
    """A row per session and flag, with the reason in words."""
    settings = settings or PavlovianSettings()
    paid = ~is_watched(trials) & (trials["reward"].astype(float) == 1)
    table = pavlovian_sessions(trials).assign(paid=paid.groupby(trials["session_id"]).sum())
    table = table.join(count_outcomes(trials, is_watched(trials)))
    share, most = table["proportion_stimulus"], settings.max_choice_share
    checks = {
        LOW_ACCURACY: (
            table["proportion_correct"] < settings.min_accuracy,
            "the better option was chosen in {proportion_correct:.0%} of decisions that had one",
        ),
        ONE_CHOICE: (
            (share > most) | (1 - share > most),
            "the stimulus was chosen in {proportion_stimulus:.0%} of decisions",
        ),
        UNSEEN_STIMULI: (
            table["unseen_stimuli"] > 0,
            "{unseen_stimuli:.0f} decisions were about a stimulus not yet watched: check the "
            "stimuli's names and the order of the trials",
        ),
        DECISIONS_REWARDED: (
            table["paid"] > 0,
            "{paid:.0f} decisions were rewarded, and the models learn from watched trials alone",
        ),
    }
    return raised_flags(table, _common_checks(table, settings) | checks)


def choice_value_flags(trials: pd.DataFrame, settings: ValueSettings | None = None) -> pd.DataFrame:
    """A row per session and flag, with the reason in words."""
    from scipy.stats import hypergeom

    rich, reward = chose_rich(trials), trials["reward"].astype(float)
    pay = pd.DataFrame({"rich": reward.where(rich == 1), "lean": reward.where(rich == 0)})
    by_session = pay.groupby(trials["session_id"], sort=False)
    paid, tried = by_session.sum(), by_session.count()
    chance = hypergeom.cdf(paid["rich"], tried.sum(axis=1), paid.sum(axis=1), tried["rich"])
    table = choice_value_sessions(trials).join(by_session.mean().assign(chance=chance))
    table = table.join(count_outcomes(trials, rich.notna()))
    inverted = (
        table["chance"] < _INVERTED_P,
        "the rich option paid on {rich:.0%} of its trials and the lean one on {lean:.0%}: check "
        "which is which",
    )
    checks = _common_checks(table, settings or ValueSettings())
    return raised_flags(table, checks | {common.REWARDS_INVERTED: inverted})


def _common_checks(table: pd.DataFrame, settings: ValueSettings) -> Checks:
    effort = effort_checks(table, settings.min_choices, settings.max_omitted)
    return effort | recording_checks(table, settings.min_choices, settings.max_response_time_s)
