"""The conventional measures of the two tasks. docs/value-learning.md defines each one."""

import pandas as pd

from behaviour.fitting.choices import watched_rows
from behaviour.models import choice_value
from behaviour.tasks.value.psychometric import (
    advantage,
    chose_stimulus,
    fit_sigmoids,
    is_watched,
    psychometric_curve,
)


def pavlovian_sessions(trials: pd.DataFrame) -> pd.DataFrame:
    """A column per measure, indexed by `session_id`."""
    watched, chose, better = is_watched(trials), chose_stimulus(trials), advantage(trials)
    correct = chose.where(better > 0, (1 - chose).where(better < 0))
    table = _summarise(
        trials,
        counts={
            "watched_trials": watched,
            "choices": chose.notna(),
            "omissions": ~watched & chose.isna(),
            "unseen_stimuli": ~watched & better.isna(),
            "rewards": watched & (trials["reward"] == 1),
        },
        means={
            "proportion_omitted": chose.isna().astype(float).where(~watched),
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
