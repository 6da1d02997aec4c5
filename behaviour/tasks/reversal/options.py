"""What the animal chooses between: the stimuli where a table names them, and otherwise sides."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.models.trial import LEFT, RIGHT, SIDES, UNKNOWN

STIMULUS_COLUMNS = ["left_stimulus", "right_stimulus"]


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
