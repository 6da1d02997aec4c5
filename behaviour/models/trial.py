"""What a rule sees of a trial, and which columns of a trials table that comes from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEFT, RIGHT = 0, 1  # a task's first and second choice, whatever it calls them
SIDES = ("left", "right")
UNKNOWN = -1

TRIAL = np.dtype(
    [
        ("reward", "f8"),  # 1 or 0; NaN if it was not recorded
        # +1 for LEFT and −1 for RIGHT. 0 for a trial that is learned from but adds nothing to the
        # likelihood: one that was watched, or that is held out. Rules should not read it.
        ("sign", "f8"),
        ("previous", "f8"),  # the sign of the last choice made in the session, or 0
        ("response_time", "f8"),  # seconds, or NaN
        ("x", "f8"),  # two numbers for any purpose, or NaN
        ("y", "f8"),
        ("stimulus", "i4"),  # a code from 0, or UNKNOWN. Of two stimuli, the one on the left
        ("other_stimulus", "i4"),
        ("choice", "i2"),
        ("instructed", "i2"),  # the correct choice, or UNKNOWN
        ("watched", "i1"),  # 1 if the animal had no say in the trial, as in a forced one
        ("starts_animal", "i1"),  # 1 where another animal's trials begin: nothing carries over
        ("starts_session", "i2"),
    ]
)
STIMULUS_FIELDS = ("stimulus", "other_stimulus")
CODE_FIELDS = (*STIMULUS_FIELDS, "instructed")
NUMBER_FIELDS = ("response_time", "x", "y")

_BLANK = np.zeros(1, TRIAL)
for _field in (*CODE_FIELDS, *NUMBER_FIELDS):
    _BLANK[_field] = UNKNOWN if _field in CODE_FIELDS else np.nan


def blank_trials(count: int) -> NDArray[np.void]:
    """TRIAL records of which nothing is known yet."""
    return np.repeat(_BLANK, count)


@dataclass(frozen=True)
class Layout:
    """How a trials table becomes TRIAL records. The models of one task share one.

    `stimulus` to `y` name the column of each field. A column may be absent, which is an error only
    for a rule that `needs` the field. `instructed` holds labels of `choices`.

    `stimuli` fixes the stimuli's codes. Without it they may have any names, and those of one fit
    are numbered from 0. `watched(trials)` marks the rows that are learned from but are not the
    animal's choices; they need no `choice`. Rows in which `forced` is 1 always count as watched.
    Without `feedback`, a choice needs no reward.
    """

    choices: tuple[str, str] = SIDES
    stimulus: str | None = "left_stimulus"
    other_stimulus: str | None = "right_stimulus"
    instructed: str | None = "correct_side"
    response_time: str | None = "response_time"
    x: str | None = None
    y: str | None = None
    stimuli: tuple[str, ...] = ()
    watched: Callable[[Any], Any] | None = None
    feedback: bool = True


TWO_SIDES = Layout()
