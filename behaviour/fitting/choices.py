"""The choices that one fit explains: those of a session, or of several in order."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from behaviour.errors import InputError
from behaviour.models.diffusion import FASTEST_S
from behaviour.models.model import Model
from behaviour.models.trial import (
    LEFT,
    NUMBER_FIELDS,
    STIMULUS_FIELDS,
    TWO_SIDES,
    UNKNOWN,
    Layout,
    blank_trials,
)

LONGEST_MEDIAN_S = 100.0  # beyond it, the times are surely milliseconds

Choices = NDArray[np.void]  # TRIAL records, with no omissions


def from_arrays(
    choice: ArrayLike, reward: ArrayLike, session: ArrayLike | None = None, **fields: ArrayLike
) -> Choices:
    """`choice` is 0 for left and 1 for right. A new session starts wherever `session` changes.

    A `reward` of NaN was not recorded: that choice is scored, and nothing is learned from it.
    `fields` are others of TRIAL, such as `stimulus`, `response_time` or `watched`.
    """
    choice, reward = np.asarray(choice), np.asarray(reward, dtype=float)
    for name, values in (("choice", choice), ("reward", reward[~np.isnan(reward)])):
        if (wrong := values[(values != 0) & (values != 1)]).size:
            raise InputError(f"Every {name} must be 0 or 1, but one is {wrong[0]}.")
    choices = blank_trials(len(choice))
    for name, column in {"choice": choice, "reward": reward, **fields}.items():
        choices[name] = column
    sign = choices["sign"] = np.where(choice == LEFT, 1.0, -1.0) * (choices["watched"] == 0)
    starts = choices["starts_session"]
    starts[:1] = True
    if session is not None:
        session = np.asarray(session)
        starts[1:] = session[1:] != session[:-1]
    last = np.maximum.accumulate(np.arange(len(sign)) * ((sign != 0) | (starts != 0)))
    choices["previous"][1:] = np.where(starts[1:], 0, sign[last[:-1]])
    return choices


def forced_rows(trials: pd.DataFrame) -> NDArray[np.bool_]:
    """The forced trials that were answered. One that was not is an omission."""
    if "forced" not in trials:
        return np.zeros(len(trials), dtype=bool)
    return (as_floats(trials["forced"]) == 1) & trials["choice"].notna().to_numpy()


def free_rows(trials: pd.DataFrame) -> NDArray[np.bool_]:
    """The trials on which the animal chose."""
    return trials["choice"].notna().to_numpy() & ~forced_rows(trials)


def watched_rows(trials: pd.DataFrame, layout: Layout) -> NDArray[np.bool_]:
    """The trials that teach a learner but are not its choices."""
    # Where a choice has no outcome, a forced one teaches nothing either.
    forced = forced_rows(trials) if layout.feedback else np.zeros(len(trials), dtype=bool)
    if layout.watched is None:
        return forced
    try:
        return forced | pd.Series(layout.watched(trials)).to_numpy(dtype=bool, na_value=False)
    except KeyError as error:
        raise InputError(
            f"This task's measures and models need the column {error.args[0]}."
        ) from None


def used_rows(trials: pd.DataFrame, layout: Layout = TWO_SIDES) -> NDArray[np.bool_]:
    """The rows that become records: all but omissions, which change nothing in a learner."""
    return free_rows(trials) | watched_rows(trials, layout)


def teaching_rows(trials: pd.DataFrame, layout: Layout = TWO_SIDES) -> NDArray[np.bool_]:
    """The rows whose outcome a learner learns from, if it was recorded."""
    return used_rows(trials, layout) if layout.feedback else watched_rows(trials, layout)


def session_numbers(trials: pd.DataFrame) -> NDArray[np.int64]:
    """Each row's session, counted from 0 in order of appearance.

    Sessions are told apart by `animal` and `session_id`, or else by `animal`, `task`, `timepoint`
    and `session`, as far as the table has those columns.
    """
    keys = ["session_id"] if "session_id" in trials else ["task", "timepoint", "session"]
    number = np.zeros(len(trials), dtype=np.int64)
    for name in trials.columns.intersection(["animal", *keys]):
        codes, found = pd.factorize(trials[name], use_na_sentinel=False)
        number = pd.factorize(number * len(found) + codes)[0]
    return number


def lacks_rewards(trials: pd.DataFrame, layout: Layout = TWO_SIDES) -> NDArray[np.bool_]:
    """The rows of the sessions in which most outcomes are missing, so that little is learned."""
    teaches = teaching_rows(trials, layout)
    blank = teaches & trials["reward"].isna().to_numpy()
    if not blank.any():
        return blank
    session = session_numbers(trials)
    return (2 * np.bincount(session, blank) > np.bincount(session, teaches))[session]


def from_trials(trials: pd.DataFrame, layout: Layout = TWO_SIDES) -> Choices:
    """The choices in a table of trials, as the records that `fit_map` and its like take.

    Parameters
    ----------
    trials
        A row per trial, with `choice` and `reward`. Each session's rows are together and in order,
        and `session_id` or `session` tells sessions apart. A forced trial is learned from and not
        scored; a choice with a missing reward is scored and not learned from.
    layout
        The `layout` of the model, if it is not one of reversal learning.

    Returns
    -------
    A record for each trial that was not omitted. If the table holds several animals, one fit to
    these records gives them all the same parameters; `behaviour.fit` fits each on its own.

    Examples
    --------
    >>> from_trials(pd.DataFrame({"choice": ["left", "right"], "reward": [1, 0]}))["choice"]
    array([0, 1], dtype=int16)
    """
    if missing := [name for name in ("choice", "reward") if name not in trials]:
        raise InputError(f"A learning model needs the column {missing[0]}.")
    used, session = used_rows(trials, layout), session_numbers(trials)
    if (returns := np.flatnonzero(np.diff(session) < 0)).size:
        row = trials.iloc[returns[0] + 1].filter(["animal", "session_id", "session"])
        raise InputError(
            f"The trials of {' '.join(map(str, row))} are not together. Sort them by session."
        )
    choice = np.maximum(_codes(trials["choice"], layout.choices)[used], LEFT)
    if lacks_rewards(trials, layout).any():
        raise InputError("A learning model needs the choices' rewards, and most are missing.")
    reward = as_floats(trials["reward"])
    reward = np.where(np.isnan(reward) & ~teaching_rows(trials, layout), 0, reward)[used]
    fields = {name: values[used] for name, values in _other_fields(trials, layout).items()}
    choices = from_arrays(choice, reward, session[used], **fields)
    if "animal" in trials:
        choices["starts_animal"][1:] = np.diff(pd.factorize(trials["animal"])[0][used]) != 0
    return choices


def _other_fields(trials: pd.DataFrame, layout: Layout) -> dict[str, NDArray]:
    fields: dict[str, NDArray] = {"watched": watched_rows(trials, layout)}
    for name in (*STIMULUS_FIELDS, "instructed", *NUMBER_FIELDS):
        if (column := trials.get(getattr(layout, name))) is None:
            continue
        if name in NUMBER_FIELDS:
            fields[name] = as_floats(column)
        elif labels := layout.choices if name == "instructed" else layout.stimuli:
            fields[name] = _codes(column, labels)
        else:
            fields[name] = _name_codes(column)
    return fields


def as_floats(column: pd.Series) -> NDArray[np.float64]:
    """A column of the trials as numbers, with NaN where it is missing."""
    try:
        return column.to_numpy(dtype=float, na_value=np.nan)
    except ValueError as error:
        raise InputError(f"The column {column.name} must hold numbers: {error}.") from None


def _codes(column: pd.Series, labels: Sequence[str]) -> NDArray[np.intp]:
    """Each value's place among the labels, or UNKNOWN where it is missing."""
    codes, found = pd.factorize(column)
    if unknown := [each for each in found if each not in labels]:
        raise InputError(
            f"A {column.name} must be {' or '.join(labels)}, but one is {unknown[0]!r}."
        )
    return np.array([*map(labels.index, found), UNKNOWN])[codes]


def _name_codes(column: pd.Series) -> NDArray[np.intp]:
    """Codes that depend on the names alone, so that sessions read apart can be pooled."""
    codes, found = pd.factorize(column)
    return np.array([*(zlib.crc32(str(each).encode()) >> 1 for each in found), UNKNOWN])[codes]


def by_session(trials: pd.DataFrame, layout: Layout = TWO_SIDES) -> dict[str, Choices]:
    """The choices of each `session_id` that has any. `np.concatenate` pools sessions."""
    choices = from_trials(trials.drop(columns="animal", errors="ignore"), layout)
    starts = np.flatnonzero(choices["starts_session"])
    names = trials["session_id"][used_rows(trials, layout)].iloc[starts]
    sessions = zip(names, np.split(choices, starts[1:]), strict=False)
    return {name: each for name, each in sessions if count_choices(each)}


def count_sessions(choices: Choices) -> int:
    return int(np.count_nonzero(choices["starts_session"]))


def count_choices(choices: Choices) -> int:
    """The trials that add to the likelihood."""
    return int(np.count_nonzero(choices["sign"]))


def model_for(model: Model, choices: Choices) -> Model:
    """The model as it is fitted to these choices: one session has no carry-over."""
    if not count_choices(choices):
        raise InputError("There are no choices to fit: every trial is an omission.")
    if model.response:
        _check_times(model, choices["response_time"])
    if model.within_session is model or count_sessions(choices) > 1:
        return model
    return model.within_session


def refusal(model: Model, choices: Choices) -> str | None:
    """Why the model cannot be fitted to these choices, if so: a joint fit can leave them out."""
    from behaviour.fitting.kernels.learner import bind

    try:
        bind(model_for(model, choices), choices)
    except InputError as error:
        return str(error)
    return None


def _check_times(model: Model, times: NDArray[np.float64]) -> None:
    needs = f"{model.name} needs the column {model.layout.response_time}, in seconds"
    recorded = times[times > 0]
    if not len(recorded):
        raise InputError(f"{needs}, and no choice has a time above 0.")
    median = np.sort(recorded)[len(recorded) // 2]
    if not FASTEST_S <= median <= LONGEST_MEDIAN_S:
        raise InputError(f"{needs}, but its median is {median:g}. Check the protocol's unit.")
