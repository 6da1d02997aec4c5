"""A trials table as arrays, and the counts that every measure of the task starts from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import forced_rows, session_numbers
from behaviour.models.reward import LABELS
from behaviour.tasks.common import Floats, Integers, Mask, numbers


@dataclass(frozen=True)
class Responses:
    """One entry a trial. `stimulus` and `choice` are RICH, LEAN or −1 for none."""

    session: Integers
    trial: Integers  # its number in the session, with gaps where trials were left out
    stimulus: Integers
    choice: Integers
    reward: Floats
    response_time: Floats
    # A correction trial repeats the stimulus after an error, so it tests no discrimination.
    correction: Mask
    forced: Mask

    @classmethod
    def of(cls, trials: pd.DataFrame) -> "Responses":
        session = session_numbers(trials)
        in_order = np.arange(len(trials)) - np.searchsorted(session, session) + 1
        return cls(
            session,
            trials["trial"].to_numpy(dtype=np.int64) if "trial" in trials else in_order,
            _codes(trials, "stimulus"),
            _codes(trials, "choice"),
            numbers(trials, "reward"),
            numbers(trials, "response_time"),
            numbers(trials, "correction") == 1,
            forced_rows(trials),
        )

    @property
    def chose(self) -> Mask:
        return (self.choice >= 0) & ~self.forced

    @property
    def scored(self) -> Mask:
        return (self.stimulus >= 0) & self.chose & ~self.correction

    def with_outcome(self, group: Integers, size: int) -> tuple[Floats, Floats]:
        """As `table`: the scored trials whose reward is known, and those that were rewarded."""
        known, paid = ~np.isnan(self.reward), self.reward == 1
        return self.table(group, size, known), self.table(group, size, paid)

    def table(self, group: Integers, size: int, weights: Mask | None = None) -> Floats:
        """Scored trials, or the sum of their `weights`, as (groups, stimulus, response)."""
        rows = self.scored
        index = (4 * group + 2 * self.stimulus + self.choice)[rows]
        sums = np.bincount(index, None if weights is None else weights[rows], 4 * size)
        return sums.reshape(size, 2, 2).astype(float)


def _codes(trials: pd.DataFrame, column: str) -> Integers:
    if column not in trials:
        raise InputError(f"The reward task needs the column {column}, holding rich or lean.")
    codes = pd.Index(LABELS).get_indexer(trials[column]).astype(np.int64)
    if (unknown := (codes < 0) & trials[column].notna().to_numpy()).any():
        found = trials[column].iloc[unknown.argmax()]
        raise InputError(f"In the reward task a {column} is rich or lean, but one is {found!r}.")
    return codes
