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

    `fields` are others of TRIAL, such as `stimulus`, `response_time` or `watched`.
    """
    choice, reward = np.asarray(choice), np.asarray(reward, dtype=float)
    for name, values in (("choice", choice), ("reward", reward)):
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


def watched_rows(trials: pd.DataFrame, layout: Layout) -> NDArray[np.bool_]:
    if layout.watched is None:
        return np.zeros(len(trials), dtype=bool)
    try:
        return pd.Series(layout.watched(trials)).to_numpy(dtype=bool, na_value=False)
    except KeyError as error:
        raise InputError(
            f"This task's measures and models need the column {error.args[0]}."
        ) from None


def used_rows(trials: pd.DataFrame, layout: Layout = TWO_SIDES) -> NDArray[np.bool_]:
    """The rows that become records: all but omissions, which change nothing in a learner."""
    return trials["choice"].notna().to_numpy() | watched_rows(trials, layout)


def lacks_reward(trials: pd.DataFrame, layout: Layout = TWO_SIDES) -> NDArray[np.bool_]:
    """The rows that a learner would learn from, but whose outcome is not recorded."""
    teaches = used_rows(trials, layout) if layout.feedback else watched_rows(trials, layout)
    return teaches & trials["reward"].isna().to_numpy()


def from_trials(trials: pd.DataFrame, layout: Layout = TWO_SIDES) -> Choices:
    """The choices in a trials table, whose sessions are told apart by `session_id` or `session`."""
    used = used_rows(trials, layout)
    choice = np.maximum(_codes(trials["choice"], layout.choices)[used], LEFT)
    if lacks_reward(trials, layout).any():
        raise InputError("A learning model needs the reward of every choice, and some are missing.")
    reward = trials["reward"].to_numpy(dtype=float, na_value=0)[used]
    column = next((name for name in ("session_id", "session") if name in trials), None)
    session = pd.factorize(trials[column])[0][used] if column else None
    fields = {name: values[used] for name, values in _other_fields(trials, layout).items()}
    return from_arrays(choice, reward, session, **fields)


def _other_fields(trials: pd.DataFrame, layout: Layout) -> dict[str, NDArray]:
    fields: dict[str, NDArray] = {"watched": watched_rows(trials, layout)}
    for name in (*STIMULUS_FIELDS, "instructed", *NUMBER_FIELDS):
        if (column := trials.get(getattr(layout, name))) is None:
            continue
        if name in NUMBER_FIELDS:
            fields[name] = _numbers(column)
        elif labels := layout.choices if name == "instructed" else layout.stimuli:
            fields[name] = _codes(column, labels)
        else:
            fields[name] = _name_codes(column)
    return fields


def _numbers(column: pd.Series) -> NDArray[np.float64]:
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
    choices = from_trials(trials, layout)
    starts = np.flatnonzero(choices["starts_session"])
    names = trials["session_id"][used_rows(trials, layout)].iloc[starts]
    if names.duplicated().any():
        raise InputError(f"The trials of {names[names.duplicated()].iloc[0]} are not together.")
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
