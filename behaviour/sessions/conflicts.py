"""Sessions that cannot all be right: false starts, versions, rivals and repeated trials.

A session's *occasion* is the day or label that it claims. An animal has `allowed` sessions of a
task on one occasion. `accepted` marks a session that a person has told us to keep, and
`confirmed` one that a person has told us is this animal's.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.sessions.copies import differing_columns, find_copies, trial_values
from behaviour.sessions.factors import FACTOR
from behaviour.sessions.status import is_ok, set_aside, set_reason

FALSE_START_CHOICES = 20
# With fewer changes of side, two sessions can have the same trials by chance.
TELLING_SWITCHES = 10
# Two versions of a session may differ in this many choices.
CORRECTED_CHOICES = 2


def occasions_by_day(sessions: pd.DataFrame, per_day: int = 1) -> pd.DataFrame:
    """Add a study's occasions: the day and the label, or with neither the file's name."""
    day = sessions["started"].dt.strftime("%Y-%m-%d").fillna("")
    occasion = (day + " " + sessions["label"]).str.strip()
    file_name = sessions["file"].str.rsplit("/", n=1).str[-1]
    return sessions.assign(
        occasion=occasion.mask(occasion == "", file_name),
        allowed=np.where((day != "") & (sessions["label"] == ""), per_day, 1),
    )


def occasions_by_start(sessions: pd.DataFrame) -> pd.DataFrame:
    """Add occasions where no study says how many sessions a day has: the start and the label.

    A session with neither claims nothing. Nor do those that one file lists for a day without
    their times.
    """
    started = sessions["started"]
    start = started.dt.strftime("%Y-%m-%d %H:%M").fillna("").str.removesuffix(" 00:00")
    sessions = sessions.assign(occasion=(start + " " + sessions["label"]).str.strip(), allowed=1)
    files = sessions["file_number"].groupby(occasion_numbers(sessions)).transform("nunique")
    is_claimed = (started > started.dt.normalize()) | ((sessions["occasion"] != "") & (files > 1))
    return sessions.assign(occasion=sessions["occasion"].where(is_claimed, sessions["session_id"]))


def occasion_numbers(sessions: pd.DataFrame) -> pd.Series:
    """The same number for an animal's sessions that claim the same occasion."""
    return sessions.groupby(["animal", "task", "timepoint", "occasion"], dropna=False).ngroup()


def set_aside_conflicts(
    sessions: pd.DataFrame, trials: pd.DataFrame, false_start_choices: int = FALSE_START_CHOICES
) -> pd.DataFrame:
    """Apply each rule in turn. A session with fewer than `false_start_choices` is short."""
    sessions = _set_aside_false_starts(sessions, false_start_choices)
    sessions = _set_aside_versions(sessions, trials)
    return _set_aside_rivals(_set_aside_relabelled(sessions))


def set_aside_renamed_copies(sessions: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """A mistyped animal can be mended both by a decision and in a second copy of the file.

    If either copy was excluded, that is the one that stands.
    """
    ranked = pd.concat([sessions[sessions["status"] == status] for status in ("excluded", "ok")])
    first = ranked["session_id"].groupby(find_copies(ranked, trials)).transform("first")
    first = first.reindex(sessions.index)
    is_copy = first.notna() & (first != sessions["session_id"])
    return set_aside(sessions, is_copy, "renamed_copy", original=first)


def same_trials_flags(sessions: pd.DataFrame) -> pd.DataFrame:
    """Quality flags for sessions that repeat each other's trials under another date or animal."""
    telling = sessions[is_ok(sessions) & (sessions["switches"] >= TELLING_SWITCHES)]
    repeated = telling[telling["outcomes_digest"].duplicated(keep=False)]
    reason = "another session has the very same trials: exclude one if it is a copy"
    return repeated[["session_id"]].assign(flag="same_trials", reason=reason)


def _set_aside_false_starts(sessions: pd.DataFrame, fewest_choices: int) -> pd.DataFrame:
    choices = sessions["choices"].where(is_ok(sessions))
    was_rerun = choices.groupby(occasion_numbers(sessions)).transform("max") >= fewest_choices
    is_short = (choices < fewest_choices) & was_rerun & ~sessions["accepted"]
    sessions = set_aside(sessions, is_short, "false_start", count=sessions["trials"])
    # Alone, an empty session may mean a wrong protocol. Beside a decoded one, it was a restart.
    is_empty = (sessions["reason_code"] == "no_choices") & was_rerun
    return set_reason(sessions, is_empty, "empty_start")


def _set_aside_versions(sessions: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """An export and its correction. They are found by their trials, whatever their files' names."""
    live = sessions[is_ok(sessions)]
    keys = [live["animal"], live["started"].dt.floor("min"), live["label"]]
    group = live.groupby(keys, dropna=False).ngroup()
    live = live[group.duplicated(keep=False)]
    names, values = trial_values(live, trials)
    factors = [name for name in live if name.startswith(FACTOR)]
    found: dict[int, dict[str, object]] = {}
    for _, rows in live.groupby(group):
        choices = [values[record][:, names.index("choice")] for record in rows["record"]]
        for pair in version_pairs(choices, rows["shared_id"].tolist()):
            both = rows.iloc[list(pair)]
            one, other = (values[record] for record in both["record"])
            columns = differing_columns(names, one, other) if len(one) == len(other) else ["trial"]
            columns += [n.removeprefix(FACTOR) for n in factors if both[n].nunique(False) > 1]
            fields = {
                "ids": " and ".join(both["session_id"]),
                "files": " and ".join(both["file"].unique()),
                "columns": ", ".join(f"`{name}`" for name in columns or ["task"]),
                # Accepting the ID that versions share does not choose between them.
                "are_one": both["shared_id"].nunique() == 1,
            }
            found |= dict.fromkeys(both.index, fields)
    if not found:
        return sessions
    table = pd.DataFrame.from_dict(found, orient="index")
    is_chosen = live["accepted_by_id"] | (live["accepted"] & ~table.pop("are_one"))
    is_held = sessions.index.to_series().isin(table.index.difference(live.index[is_chosen]))
    return set_aside(sessions, is_held, "versions_differ", **{name: table[name] for name in table})


def version_pairs(
    choices: Sequence[NDArray[np.float64]], shared_ids: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """The sessions whose choices are the same, but for a few cells or one run of removed rows."""
    lengths = np.array([len(each) for each in choices])
    codes = np.split(pd.factorize(np.concatenate(choices))[0], np.cumsum(lengths)[:-1])
    heads, tails = np.full((2, len(choices), lengths.max()), -2, np.int8)
    for row, each in enumerate(codes):
        heads[row, : len(each)], tails[row, : len(each)] = each, each[::-1]
    for one in range(len(choices) - 1):
        others = slice(one + 1, None)
        shorter = np.minimum(lengths[one], lengths[others])
        same_head, same_tail = heads[others] == heads[one], tails[others] == tails[one]
        changed = (~same_head & (np.arange(heads.shape[1]) < shorter[:, None])).sum(axis=1)
        at_the_ends = sum(
            np.minimum.accumulate(s, axis=1).sum(axis=1) for s in (same_head, same_tail)
        )
        is_near = (changed <= CORRECTED_CHOICES) | (at_the_ends >= shorter)
        for other in (one + 1 + np.flatnonzero(is_near)).tolist():
            short = min(one, other, key=lambda row: lengths[row])
            if shared_ids[one] == shared_ids[other] or _is_irregular(codes[short]):
                yield one, other


def _is_irregular(choices: NDArray[np.intp]) -> bool:
    """An animal that alternates, or keeps to a side, makes the same choices day after day."""
    runs = np.diff(np.flatnonzero(np.diff(choices)))
    return len(runs) >= TELLING_SWITCHES and len(set(runs)) > 2


def _set_aside_relabelled(sessions: pd.DataFrame) -> pd.DataFrame:
    """One day's trials, once with a column such as `session` and once without, are one session."""
    is_telling = is_ok(sessions) & (sessions["switches"] >= TELLING_SWITCHES)
    keys = [sessions["animal"], sessions["started"].dt.normalize(), sessions["outcomes_digest"]]
    is_repeated = sessions["label"].where(is_telling).groupby(keys).transform("nunique") > 1
    return set_aside(sessions, is_repeated & ~sessions["accepted"], "relabelled")


def _set_aside_rivals(sessions: pd.DataFrame) -> pd.DataFrame:
    """More sessions than an occasion allows, or two that began in the same minute."""
    occasions, is_live = occasion_numbers(sessions), is_ok(sessions)
    # The versions of a session may be held back, but one of them did take place.
    is_version = sessions["reason_code"] == "versions_differ"
    claims = is_live | (is_version & ~occasions.where(is_version).duplicated())
    same_start = [occasions, sessions["started"].dt.floor("min")]
    is_crowded = (claims.groupby(occasions).transform("sum") > sessions["allowed"]) | (
        is_live.groupby(same_start, dropna=False).transform("sum") > 1
    )
    rivals = sessions["session_id"][(is_live | is_version) & is_crowded]
    return set_aside(
        sessions,
        is_crowded & ~(sessions["accepted"] | sessions.get("confirmed", False)),
        "rival_sessions",
        ids=occasions.map(rivals.groupby(occasions).agg(" and ".join)),
        occasion=sessions["occasion"],
    )
