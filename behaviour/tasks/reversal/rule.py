"""When the better side changes: the rule, and how to find it where no protocol states one."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import free_rows
from behaviour.tasks.reversal.options import option_at, with_better_side


@dataclass(frozen=True)
class ReversalRule:
    """The sides swap after `correct` correct choices among the last `window`.

    The window must be full, so 7 of the last 8 takes at least eight choices, as in ABET II. It
    empties at each reversal, and omitted and forced trials do not enter it.
    The default is eight correct choices in a row.
    """

    correct: int = 8
    window: int = 8

    def __post_init__(self) -> None:
        if not 1 <= self.correct <= self.window:
            raise InputError(
                f"A reversal rule cannot ask for {self.correct} correct choices among the last "
                f"{self.window}: `correct` must be between 1 and `window`."
            )

    def reached(self, hits: Iterable[bool], *, swap: bool = False) -> list[int]:
        """The places, from 0, of the choices of one session that meet the rule.

        `hits` says whether each choice was correct. With `swap`, it says whether each went to
        the side that was better at first, which is the wrong one after every other reversal.
        """
        places: list[int] = []
        recent, keep = 0, (1 << self.window) - 1  # the window, one bit a choice
        full_at = self.window - 1
        for place, hit in enumerate(hits):
            recent = (recent << 1 | (hit != (swap and len(places) % 2 == 1))) & keep
            if place >= full_at and recent.bit_count() >= self.correct:
                places.append(place)
                full_at = place + self.window
        return places


# Fewer could fit a rule by chance.
_MIN_REVERSALS = 3
# Runs in a row come first, as they are the simplest explanation.
_CANDIDATES = tuple(
    ReversalRule(window - errors, window)
    for errors in range(4)
    for window in range(3 + 2 * errors, 21)
)


def find_rule(trials: pd.DataFrame) -> ReversalRule | None:
    """A rule that places every reversal within these sessions exactly, and no others."""
    made = with_better_side(trials[free_rows(trials)])
    if made is None or ("block" in made and made["block"].isna().all()):
        return None
    better = option_at(made, "correct_side")
    hits = (made["choice"] == made["correct_side"]).to_numpy(dtype=bool)
    # A reversal earned on a session's last choice cannot be seen, so that choice is left out.
    sessions = [
        (hits[rows[:-1]].tolist(), np.flatnonzero(np.diff(better[rows])).tolist())
        for rows in made.groupby("session_id", sort=False).indices.values()
    ]
    if sum(len(places) for _, places in sessions) < _MIN_REVERSALS:
        return None
    fitting = (
        rule
        for rule in _CANDIDATES
        if all(rule.reached(hits) == places for hits, places in sessions)
    )
    return next(fitting, None)
