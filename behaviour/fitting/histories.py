"""An animal's trials in their true order, where conditions such as doses take turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.fitting.choices import Choices

# One fit's time grows with the cube of its conditions.
MAX_CONDITIONS = 12
# At a learning rate of 0.07, so many choices of an option leave 5% of its earlier value.
RUN_IN_CHOICES = 40
# Where sessions take the same order in more than this share of animals, that is pointed out.
_SAME_ORDER = 0.8
_FEWEST_ANIMALS = 3


@dataclass(frozen=True, eq=False)
class History:
    """`condition` numbers each trial's condition from 0, in the order in which they first come."""

    choices: Choices
    condition: NDArray[np.int64]
    session_ids: tuple[str, ...] = ()

    @classmethod
    def of_one_condition(cls, choices: Choices) -> "History":
        return cls(choices, np.zeros(len(choices), dtype=np.int64))

    @property
    def n_conditions(self) -> int:
        return int(self.condition.max()) + 1

    @property
    def switches_within_sessions(self) -> bool:
        return bool(np.diff(self.condition)[self.choices["starts_session"][1:] == 0].any())

    def scoring(self, condition: int) -> Choices:
        """All the trials, of which the other conditions' are learned from but not scored."""
        return scoring_only(self.choices, self.condition == condition)


def scoring_only(choices: Choices, scored: NDArray[np.bool_] | bool) -> Choices:
    """A copy in which the other trials are learned from, and add nothing to the likelihood."""
    choices = choices.copy()
    choices["sign"] = np.where(scored, choices["sign"], 0)
    return choices


def with_run_ins(sessions: Sequence[Choices], follow_gaps: Sequence[bool]) -> list[Choices]:
    """An animal's sessions in order, unscored after a gap until it has taken each option enough.

    What the animal learned in a gap is not known. A model's value of an option catches up only
    when that option is taken, so the run-in can last several sessions. A session's last choice is
    always scored, so that each condition keeps a fit.
    """
    found, taken = [], np.full(2, RUN_IN_CHOICES)
    for choices, follows_gap in zip(sessions, follow_gaps, strict=True):
        if follows_gap:
            taken = np.zeros(2, dtype=int)
        now = np.eye(2, dtype=int)[choices["choice"]]
        is_scored = (taken + now.cumsum(axis=0) - now).min(axis=1) >= RUN_IN_CHOICES
        is_scored[np.flatnonzero(choices["sign"])[-1:]] = True
        found.append(scoring_only(choices, is_scored))
        taken = taken + now.sum(axis=0)
    return found


def after_gaps(sessions: pd.DataFrame) -> set[str]:
    """The IDs of the sessions that follow an excluded or a missing one.

    An excluded session keeps its number, so the numbers skip. A day is missing if most of the
    animals that were being run then have a session on it.
    """
    found: set[str] = set()
    for _, together in sessions.groupby(["task", "timepoint"], dropna=False):
        numbers = together["session"].astype(float)
        before = numbers.groupby(together["animal"]).shift(fill_value=numbers.min() - 1)
        found.update(together["session_id"][numbers - before > 1])
        if "started" in together and together["started"].notna().any():
            found.update(_after_missing_days(together.dropna(subset="started")))
    return found


def _after_missing_days(sessions: pd.DataFrame) -> pd.Series:
    place, days = pd.factorize(sessions["started"].dt.normalize(), sort=True)
    animal, animals = pd.factorize(sessions["animal"])
    ran = np.zeros((len(animals), len(days)), dtype=bool)
    ran[animal, place] = True
    in_training = (ran.cumsum(axis=1) > 0) & (ran[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    is_due = ran.sum(axis=0) > in_training.sum(axis=0) / 2
    missed = pd.Series((in_training & is_due & ~ran).cumsum(axis=1)[animal, place], sessions.index)
    return sessions["session_id"][missed.groupby(animal).diff() > 0]


def order_notes(sessions: pd.DataFrame, factors: Sequence[str]) -> list[str]:
    """A sentence on each factor that changes from day to day in the same order in most animals."""
    notes = []
    for factor in factors:
        rows = sessions.dropna(subset=[factor, "session"])
        series = rows.groupby(["animal", "task", "timepoint"], dropna=False).ngroup()
        if found := _shared_order(series, rows[factor].astype("str"), rows["session"]):
            notes.append(
                f"{factor} is confounded with the order of days: {found}. Whatever else changes "
                f"from day to day, such as practice or a reversal, can pass for an effect of "
                f"{factor}. Only an order that differs between animals tells them apart."
            )
    return notes


def _shared_order(series: pd.Series, levels: pd.Series, days: pd.Series) -> str | None:
    places = days.astype(float).groupby([series, levels]).mean().unstack()
    for first, later in permutations(places.columns, 2):
        lag = (places[later] - places[first]).dropna()
        if len(lag) >= _FEWEST_ANIMALS and (lag > 0).mean() > _SAME_ORDER:
            who = "every animal" if (lag > 0).all() else "most animals"
            return f"in {who}, {later} comes later than {first} on average"
    takes_turns = (places.count(axis="columns") > 1).sum() >= _FEWEST_ANIMALS
    if takes_turns and (levels.groupby(days).nunique() == 1).all():
        return "every animal has the same one on each day"
    return None
