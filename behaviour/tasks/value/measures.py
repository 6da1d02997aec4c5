"""The conventional measures of the two tasks. docs/value-learning.md defines each one."""

import pandas as pd

from behaviour.definitions import Definition
from behaviour.fitting.choices import watched_rows
from behaviour.models import choice_value
from behaviour.tasks import common
from behaviour.tasks.value.psychometric import (
    advantage,
    chose_stimulus,
    fit_sigmoids,
    is_watched,
    psychometric_curve,
)

PAVLOVIAN_MEASURES = (
    *common.COUNTS,
    common.REWARDS,
    common.RESPONSE_TIME,
    Definition("watched_trials", "Sightings", "Trials on which a stimulus was only watched."),
    Definition("unseen_stimuli", "Unseen stimuli", "Decisions about a stimulus not yet watched."),
    Definition(
        "proportion_correct",
        "Proportion correct",
        "Choices of the better option / decisions that had one.",
    ),
    Definition(
        "proportion_correct_stimulus",
        "Correct, stimulus better",
        "Accuracy where the stimulus was the better option.",
    ),
    Definition(
        "proportion_correct_offer",
        "Correct, offer better",
        "Accuracy where the offer was the better option.",
    ),
    Definition("proportion_stimulus", "Stimulus chosen", "Choices of the stimulus / choices."),
    Definition(
        "proportion_stimulus_tied",
        "Stimulus chosen, tied",
        "The same, where the stimulus had paid as often as the offer promised.",
    ),
    Definition("psychometric_offset", "Psychometric offset", "The height of the fitted sigmoid."),
    Definition("psychometric_slope", "Psychometric slope", "The steepness of the fitted sigmoid."),
)
CHOICE_VALUE_MEASURES = (
    *common.COUNTS,
    common.REWARDS,
    common.FORCED_TRIALS,
    common.RESPONSE_TIME,
    Definition(
        "response_time_forced",
        "Response time, forced",
        "Median time to answer a forced trial.",
        "s",
    ),
    Definition(
        "proportion_correct", "Proportion correct", "Free choices of the rich option / choices."
    ),
    Definition(
        "proportion_correct_late",
        "Proportion correct, late",
        "The same, in the later half of the free choices.",
    ),
    *(
        Definition(f"{name}_{kind}", f"{label}, after a {kind} choice", meaning.format(kind))
        for kind in ("free", "forced")
        for name, label, meaning in (
            ("win_stay", "Win-stay", "Share of rewarded {} choices that a free choice repeats."),
            ("lose_shift", "Lose-shift", "Share of unrewarded {} choices that a free one leaves."),
        )
    ),
)


def pavlovian_sessions(trials: pd.DataFrame) -> pd.DataFrame:
    """A column per measure, indexed by `session_id`."""
    watched, chose, better = is_watched(trials), chose_stimulus(trials), advantage(trials)
    correct = chose.where(better > 0, (1 - chose).where(better < 0))
    omitted = trials["choice"].isna()
    table = _summarise(
        trials,
        counts={
            "watched_trials": watched,
            "choices": chose.notna(),
            "omissions": ~watched & omitted,
            "unseen_stimuli": ~watched & better.isna(),
            "rewards": watched & (trials["reward"] == 1),
        },
        means={
            "proportion_omitted": omitted.astype(float).where(~watched),
            "proportion_correct": correct,
            "proportion_correct_stimulus": correct.where(better > 0),
            "proportion_correct_offer": correct.where(better < 0),
            "proportion_stimulus": chose,
            "proportion_stimulus_tied": chose.where(better == 0),
        },
        timed={"response_time": chose.notna()},
    )
    return table.join(fit_sigmoids(psychometric_curve(trials)).add_prefix("psychometric_"))


def chose_rich(trials: pd.DataFrame) -> pd.Series:
    """1 or 0 for each answered trial, free or forced, and missing for an omission."""
    rich = trials["choice"] == choice_value.LAYOUT.choices[choice_value.RICH]
    return rich.astype(float).where(trials["choice"].notna())


def choice_value_sessions(trials: pd.DataFrame) -> pd.DataFrame:
    """A column per measure, indexed by `session_id`."""
    rich, session = chose_rich(trials), trials["session_id"]
    forced = pd.Series(watched_rows(trials, choice_value.LAYOUT), trials.index)
    free = rich.notna() & ~forced
    place = free.groupby(session, sort=False)
    late = free & (place.cumsum() > place.transform("sum") / 2)
    # An omission does not part a trial from the next one.
    known = pd.DataFrame({"rich": rich, "reward": trials["reward"], "forced": forced}, dtype=float)
    last = known[rich.notna()].groupby(session, sort=False).shift().reindex(trials.index)
    stayed = (rich == last["rich"]).astype(float).where(free)
    means = {
        "proportion_omitted": rich.isna(),
        "proportion_correct": rich.where(free),
        "proportion_correct_late": rich.where(late),
    }
    for code, kind in enumerate(("free", "forced")):
        after = stayed.where(last["forced"] == code)
        means[f"win_stay_{kind}"] = after.where(last["reward"] == 1)
        means[f"lose_shift_{kind}"] = 1 - after.where(last["reward"] == 0)
    counts = {
        "choices": free,
        "forced_trials": forced,
        "omissions": rich.isna(),
        "rewards": rich.notna() & (known["reward"] == 1),
    }
    timed = {"response_time": free, "response_time_forced": forced}
    return _summarise(trials, counts=counts, means=means, timed=timed)


def pavlovian_measures(trials: pd.DataFrame, settings: object = None) -> pd.DataFrame:
    """A row per session and measure. One that is undefined has no row."""
    return _long(pavlovian_sessions(trials))


def choice_value_measures(trials: pd.DataFrame, settings: object = None) -> pd.DataFrame:
    """A row per session and measure. One that is undefined has no row."""
    return _long(choice_value_sessions(trials))


def _summarise(
    trials: pd.DataFrame,
    *,
    counts: dict[str, pd.Series],
    means: dict[str, pd.Series],
    timed: dict[str, pd.Series],
) -> pd.DataFrame:
    """Per session: sums, means, and the median response time of the rows marked in `timed`."""
    time = trials.reindex(columns=["response_time"])["response_time"].astype(float)
    parts = {
        "sum": {"trials": pd.Series(1, trials.index), **counts},
        "mean": means,
        "median": {name: time.where(rows) for name, rows in timed.items()},
    }
    session = trials["session_id"]
    return pd.concat(
        [
            pd.DataFrame(c).astype(float).groupby(session, sort=False).agg(f)
            for f, c in parts.items()
        ],
        axis="columns",
    )


def _long(table: pd.DataFrame) -> pd.DataFrame:
    long = table.rename_axis(columns="measure").stack().dropna().reset_index(name="value")
    long.insert(1, "block", pd.Series(index=long.index, dtype="Int16"))
    return long
