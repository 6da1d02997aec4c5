"""Which sessions there are, and whose: copies, IDs, false starts and rival claims to a slot."""

import pandas as pd

from behaviour.readers.copies import copy_numbers
from behaviour.readers.file import NO_CHOICES
from flows.stages.sessions.status import set_aside
from flows.study.animals import explain_unknown, match_animals
from flows.study.decisions import Decisions
from flows.study.settings.sessions import SessionSettings

SUFFIX_LENGTH = 6
# With fewer changes of side, two sessions can have the same trials by chance.
TELLING_SWITCHES = 10


def without_copies(sessions: pd.DataFrame) -> pd.DataFrame:
    """Each session once, with a `session_id` of its own. `written_id` is the one its file gives.

    Different sessions that their files name alike are told apart by a digest of their content.
    """
    # The fullest copy stands, and among equals the one without a "(1)" in its name.
    preference = sessions.assign(
        untimed=sessions["latency_s"].isna(), length=sessions["file"].str.len()
    ).sort_values(["untimed", "length"], kind="stable")
    sessions = sessions[~copy_numbers(preference).duplicated().sort_index()]
    written = sessions["session_id"]
    suffixed = written + "~" + sessions["content"].str[:SUFFIX_LENGTH]
    timed = suffixed + "-" + sessions["latency_s"].map("{:.4f}".format)
    suffixed = suffixed.mask(suffixed.duplicated(keep=False), timed)
    return sessions.assign(
        written_id=written, session_id=written.mask(written.duplicated(keep=False), suffixed)
    ).reset_index(drop=True)


def with_animals(
    sessions: pd.DataFrame, animals: pd.DataFrame, decisions: Decisions
) -> pd.DataFrame:
    """Corrects mistyped IDs, and sets aside sessions that are excluded or have no known animal."""
    written = sessions["session_id"].map(decisions.renamed).astype("str")
    written = written.fillna(sessions["animal"]).fillna("")
    animal = written.map(match_animals(written.unique(), animals)).astype("str")
    sessions = sessions.assign(animal=animal.fillna(written))
    exclusion = pd.Series(
        map(decisions.exclusion, sessions["session_id"], sessions["animal"]),
        index=sessions.index,
        dtype="str",
    )
    # A person's exclusion also settles a session that could not be decoded.
    sessions = sessions.assign(
        status=sessions["status"].mask(exclusion.notna(), "excluded"),
        reason=exclusion.fillna(sessions["reason"]),
        accepted=sessions["session_id"].isin(decisions.included),
    )
    sessions = _set_aside_undecided(sessions, decisions)
    advice = " Add the animal there, or correct the ID with `rodent-pheno rename`."
    unknown = {
        name: explain_unknown(name, animals) + advice for name in set(written[animal.isna()])
    }
    return set_aside(sessions, animal.isna(), "unknown_animal", written.map(unknown))


def with_slots(sessions: pd.DataFrame, settings: SessionSettings) -> pd.DataFrame:
    """Adds `slot`, the day or label that a session claims, and settles rival claims to one."""
    day = sessions["started"].dt.strftime("%Y-%m-%d").fillna("")
    slot = (day + " " + sessions["label"]).str.strip()
    file_name = sessions["file"].str.rsplit("/", n=1).str[-1]
    sessions = sessions.assign(
        slot=slot.mask(slot == "", file_name),
        room=((day != "") & (sessions["label"] == "")).map({True: settings.per_day, False: 1}),
    )
    sessions = _without_renamed_copies(sessions)
    sessions = _set_aside_false_starts(sessions, settings.false_start_choices)
    return _set_aside_conflicts(_set_aside_relabelled(sessions))


def same_trials_flags(sessions: pd.DataFrame) -> pd.DataFrame:
    """Quality flags for sessions that repeat each other's trials under another date or animal."""
    telling = sessions[(sessions["status"] == "ok") & (sessions["switches"] >= TELLING_SWITCHES)]
    twins = telling[telling["played"].duplicated(keep=False)]
    reason = "another session has the very same trials: exclude one if it is a copy"
    return twins[["session_id"]].assign(flag="same_trials", reason=reason)


def slot_numbers(sessions: pd.DataFrame) -> pd.Series:
    """The same number for sessions that claim the same slot."""
    return sessions.groupby(["animal", "task", "timepoint", "slot"], dropna=False).ngroup()


def _set_aside_undecided(sessions: pd.DataFrame, decisions: Decisions) -> pd.DataFrame:
    """A decision cannot say which session it meant once a second one has come to share its ID."""
    is_undecided = (
        sessions["written_id"].isin(decisions.targets)
        & ~sessions["session_id"].isin(decisions.targets)
        & ~sessions["accepted"]
    )
    reason = (
        "decisions.csv names " + sessions["written_id"] + ", and several sessions now have that "
        "ID. Decide on each by its full ID, with `rodent-pheno exclude`, `rename` or `include`."
    )
    return set_aside(sessions, is_undecided, "conflict", reason)


def _without_renamed_copies(sessions: pd.DataFrame) -> pd.DataFrame:
    """An ID can be mended both by `rename` and in a second copy of the file.

    If either copy was excluded, that is the one that stands.
    """
    ranked = sessions[sessions["status"].isin(("excluded", "ok"))].sort_values(
        "status", kind="stable"
    )
    first = ranked["session_id"].groupby(copy_numbers(ranked)).transform("first")
    first = first.reindex(sessions.index).astype("str")
    is_copy = first.notna() & (first != sessions["session_id"])
    return set_aside(sessions, is_copy, "excluded", "A copy of " + first + ".")


def _set_aside_relabelled(sessions: pd.DataFrame) -> pd.DataFrame:
    """One day's trials, once with a column such as `session` and once without, are one session."""
    day = sessions["started"].dt.normalize()
    is_telling = (sessions["status"] == "ok") & (sessions["switches"] >= TELLING_SWITCHES)
    keys = [sessions["animal"], day, sessions["played"]]
    is_repeated = sessions["label"].where(is_telling).groupby(keys).transform("nunique") > 1
    reason = "The animal has these very trials twice that day, under other labels. Exclude one."
    return set_aside(sessions, is_repeated & ~sessions["accepted"], "conflict", reason)


def _set_aside_false_starts(sessions: pd.DataFrame, fewest_choices: int) -> pd.DataFrame:
    choices = sessions["choices"].where(sessions["status"] == "ok")
    longest = choices.groupby(slot_numbers(sessions)).transform("max")
    is_false = (choices < fewest_choices) & (longest >= fewest_choices) & ~sessions["accepted"]
    reason = "It stopped after " + sessions["trials"].astype("str") + " trials and was run again."
    sessions = set_aside(sessions, is_false, "false_start", reason)
    # Alone, an empty session may be a wrong protocol. Beside a decoded one, it was a restart.
    is_empty = sessions["reason"].str.endswith(NO_CHOICES) & (longest >= fewest_choices)
    sessions.loc[is_empty, ["status", "reason"]] = "false_start", "It is empty, and was run again."
    return sessions


def _set_aside_conflicts(sessions: pd.DataFrame) -> pd.DataFrame:
    slots = slot_numbers(sessions)
    is_live = sessions["status"] == "ok"
    same_start = [slots, sessions["started"].dt.floor("min")]
    is_crowded = (is_live.groupby(slots).transform("sum") > sessions["room"]) | (
        is_live.groupby(same_start, dropna=False).transform("sum") > 1
    )
    rivals = sessions["session_id"][is_live & is_crowded].groupby(slots).agg(" and ".join)
    reason = (
        slots.map(rivals).astype("str") + " are different sessions of one animal for "
        + sessions["slot"] + ". Settle it with `rodent-pheno rename`, `exclude` or `include`."
    )  # fmt: skip
    return set_aside(sessions, is_crowded & ~sessions["accepted"], "conflict", reason)
