"""The rule behind a table's reversals, for sessions whose protocol does not state one."""

import numpy as np
import pandas as pd

from behaviour.tasks.reversal.options import option_at
from behaviour.tasks.reversal.rule import ReversalRule

# Fewer could fit a rule by chance.
MIN_REVERSALS = 3
# Runs in a row first, as they are the simplest account.
CANDIDATES = tuple(
    ReversalRule(window - errors, window)
    for errors in range(4)
    for window in range(3 + 2 * errors, 21)
)


def find_rule(trials: pd.DataFrame) -> ReversalRule | None:
    """A rule that places every reversal within these sessions exactly, and no others."""
    if "correct_side" not in trials:
        return None
    made = trials[trials["choice"].notna()]
    if made["correct_side"].isna().any():
        return None
    better = option_at(made, "correct_side")
    hits = (made["choice"] == made["correct_side"]).to_numpy(dtype=bool)
    # A reversal earned on a session's last choice cannot be seen, so that choice is left out.
    sessions = [
        (hits[rows[:-1]].tolist(), np.flatnonzero(np.diff(better[rows])).tolist())
        for rows in made.groupby("session_id", sort=False).indices.values()
    ]
    if sum(len(places) for _, places in sessions) < MIN_REVERSALS:
        return None
    fitting = (
        rule
        for rule in CANDIDATES
        if all(rule.reached(hits) == places for hits, places in sessions)
    )
    return next(fitting, None)
