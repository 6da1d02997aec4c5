"""What the animal chooses between: the stimuli where a table names them, and otherwise sides."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.models.trial import LEFT, RIGHT, SIDES, UNKNOWN

STIMULUS_COLUMNS = ["left_stimulus", "right_stimulus"]
# With more trials than this that have no better side, a simulation would be of another task.
_MAX_TIED_SHARE = 0.1


def shown(trials: pd.DataFrame) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """The codes of the options on the left and the right, (trials, 2), and the stimuli's names.

    A trial that names no stimuli offers the two sides, which take the codes after theirs.
    """
    codes, names = np.full((len(trials), 2), UNKNOWN), pd.Index([])
    if all(column in trials for column in STIMULUS_COLUMNS):
        stacked, names = pd.factorize(pd.concat([trials[c] for c in STIMULUS_COLUMNS]), sort=True)
        codes = stacked.reshape(2, -1).T.copy()
    codes[np.minimum(*codes.T) == UNKNOWN] = len(names) + LEFT, len(names) + RIGHT
    return codes, tuple(names)


def option_at(trials: pd.DataFrame, column: str) -> NDArray[np.int64]:
    """The code of the option on the side that `column` names. Meaningless where it names none."""
    right = (trials[column] == SIDES[RIGHT]).to_numpy(dtype=bool, na_value=False)
    codes, _ = shown(trials)
    return np.where(right, codes[:, RIGHT], codes[:, LEFT])


def with_better_side(trials: pd.DataFrame) -> pd.DataFrame | None:
    """The trials with a `correct_side` on each, for a model to play; None if too few have one.

    On a trial with no better side, the option that was better before it still counts as better.
    """
    if trials.empty or "correct_side" not in trials:
        return None
    if not (tied := trials["correct_side"].isna()).any():
        return trials
    session = trials["session_id"]
    if tied.groupby(session).mean().max() > _MAX_TIED_SHARE:
        return None
    better = pd.Series(option_at(trials, "correct_side"), trials.index).mask(tied)
    better = better.groupby(session).ffill().groupby(session).bfill()
    sides = np.where(better == shown(trials)[0][:, RIGHT], SIDES[RIGHT], SIDES[LEFT])
    return trials.assign(correct_side=trials["correct_side"].where(~tied, sides))
