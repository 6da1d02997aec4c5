"""The sessions as they stand for someone who must not learn any animal's group or dose.

Hiding a reason's words is not enough. If a mistyped session were held back only when its file's
group differs from the rat's, the status itself would say whether two rats share a group. So the
rules are applied here without the factors, and with only the counts that a label holds. What needs
more than that is left to the run and its report.
"""

import pandas as pd

from behaviour.sessions.attendance import NO_DAY, counts_in
from behaviour.sessions.copies import is_counted
from behaviour.sessions.factors import FACTOR
from flows.engine.stage import Run
from flows.stages.sessions import stage
from flows.stages.sessions.reading import RawSessions


def settle_blind(run: Run, raw: RawSessions) -> pd.DataFrame:
    """Each session once, with its status, `day` and `accuracy`, in no telling order."""
    sessions = raw.sessions[is_counted(raw.sessions)]
    sessions = sessions.drop(columns=[name for name in sessions if name.startswith(FACTOR)])
    true = stage.with_occasions(run, stage.with_animals(run, sessions))
    blind = true.assign(label=true["label"].map(counts_in), content_digest=true["outcomes_digest"])
    blind = _with_blind_occasions(blind, run.study.settings.sessions.per_day)
    sessions = stage.with_conflicts(run, blind, raw.trials)
    # `first_sessions` is to leave nothing out, since the order of undated files could tell a dose.
    sessions = sessions.assign(session=1, order_known=True)
    rules = stage.rules_by_task(run.study, sessions)
    sessions, _ = stage.with_rules(run, sessions, raw.trials, rules)
    correct = raw.trials["correct"].astype(float)
    if "included" in raw.trials:
        correct = correct.where(raw.trials["included"].astype(float) != 0)
    return sessions.assign(
        accuracy=sessions["record"].map(correct.groupby(raw.trials["record"]).mean()),
        blind_occasion=sessions["occasion"],
        occasion=true["occasion"],
        timepoint=true["timepoint"],
    )


def _with_blind_occasions(sessions: pd.DataFrame, per_day: int) -> pd.DataFrame:
    """Sessions are rivals by their day and counts alone.

    Where hidden labels or files' names tell a day's sessions apart, each animal may be due several.
    They are then rivals only if they began together, or if one animal alone has two while another
    has none.
    """
    occasion, started = sessions["day"] + " " + sessions["label"], sessions["started"]
    keys = [sessions["task"].fillna(""), occasion]
    hidden = sessions["occasion"] + " " + sessions["timepoint"].fillna("")
    animal = sessions["animal"]
    has_several = animal.where(animal.groupby([*keys, animal]).transform("size") > 1)
    is_a_slip = (has_several.groupby(keys).transform("nunique") == 1) & (
        animal.groupby(keys).transform("nunique") < animal.groupby(keys[0]).transform("nunique")
    )
    is_a_slip &= ~sessions["day"].str.endswith(NO_DAY)
    is_plain = (hidden.groupby(keys).transform("nunique") == 1) | is_a_slip
    start = started.dt.strftime("%H:%M").where(started > started.dt.normalize())
    apart = occasion + " " + start.fillna(sessions["session_id"])
    return sessions.assign(
        occasion=occasion.where(is_plain, apart),
        timepoint="",
        allowed=sessions["allowed"].where(is_plain, per_day),
    )
