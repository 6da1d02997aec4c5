"""A trials table as arrays, and the counts that every measure of the task starts from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.models.reward import LABELS

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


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

    @classmethod
    def of(cls, trials: pd.DataFrame) -> "Responses":
        """Sessions are told apart by `session_id`, or else by `animal` and `session`."""
        names = ["session_id"] if "session_id" in trials else ["animal", "session"]
        starts = np.arange(len(trials)) == 0
        for name in trials.columns.intersection(names):
            starts[1:] |= np.diff(pd.factorize(trials[name])[0]) != 0
        session = np.cumsum(starts) - 1
        in_order = np.arange(len(trials)) - np.searchsorted(session, session) + 1
        return cls(
            session,
            trials["trial"].to_numpy(dtype=np.int64) if "trial" in trials else in_order,
            _codes(trials, "stimulus"),
            _codes(trials, "choice"),
            numbers(trials, "reward"),
            numbers(trials, "response_time"),
            numbers(trials, "correction") == 1,
        )

    @property
    def scored(self) -> Mask:
        return (self.stimulus >= 0) & (self.choice >= 0) & ~self.correction

    def table(self, group: Integers, size: int, weights: Floats | None = None) -> Floats:
        """Scored trials, or the sum of their `weights`, as (groups, stimulus, response)."""
        rows = self.scored
        cell = (4 * group + 2 * self.stimulus + self.choice)[rows]
        sums = np.bincount(cell, None if weights is None else weights[rows], 4 * size)
        return sums.reshape(size, 2, 2).astype(float)


def numbers(trials: pd.DataFrame, column: str) -> Floats:
    if column not in trials:
        return np.full(len(trials), np.nan)
    return trials[column].to_numpy(dtype=float, na_value=np.nan)


def share(part: Floats, whole: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return part / np.where(whole > 0, whole, np.nan)


def _codes(trials: pd.DataFrame, column: str) -> Integers:
    if column not in trials:
        raise InputError(f"The reward task needs the column {column}, holding rich or lean.")
    codes = pd.Index(LABELS).get_indexer(trials[column]).astype(np.int64)
    if (unknown := (codes < 0) & trials[column].notna().to_numpy()).any():
        found = trials[column].iloc[unknown.argmax()]
        raise InputError(f"In the reward task a {column} is rich or lean, but one is {found!r}.")
    return codes
