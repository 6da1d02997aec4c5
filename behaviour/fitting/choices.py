"""The choices that one fit explains: those of a session, or of several in order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from behaviour.errors import InputError
from behaviour.models.model import LEFT, SIDES, TRIAL, Model

Choices = NDArray[np.void]  # TRIAL records, with no omissions


def from_arrays(choice: ArrayLike, reward: ArrayLike, session: ArrayLike | None = None) -> Choices:
    """`choice` is 0 for left and 1 for right. A new session starts wherever `session` changes."""
    choice, reward = np.asarray(choice), np.asarray(reward, dtype=float)
    for name, values in (("choice", choice), ("reward", reward)):
        if (wrong := values[(values != 0) & (values != 1)]).size:
            raise InputError(f"Every {name} must be 0 or 1, but one is {wrong[0]}.")
    choices = np.zeros(len(choice), TRIAL)
    choices["choice"], choices["reward"] = choice, reward
    choices["sign"] = np.where(choice == LEFT, 1.0, -1.0)
    choices["starts_session"][:1] = True
    if session is not None:
        session = np.asarray(session)
        choices["starts_session"][1:] = session[1:] != session[:-1]
    choices["previous"][1:] = np.where(choices["starts_session"][1:], 0, choices["sign"][:-1])
    return choices


def from_trials(trials: pd.DataFrame, labels: Sequence[str] = SIDES) -> Choices:
    """The choices in a trials table, whose sessions are told apart by `session_id` or `session`.

    An omitted trial teaches nothing and leaves the previous choice as it was, so it is left out.
    """
    made = trials["choice"].notna().to_numpy()
    choice = pd.Index(labels).get_indexer(trials["choice"])[made]
    if (choice < 0).any():
        found = trials["choice"][made].iloc[choice.argmin()]
        raise InputError(f"A choice must be {' or '.join(labels)}, but one is {found!r}.")
    reward = trials["reward"].to_numpy(dtype=float, na_value=np.nan)[made]
    if np.isnan(reward).any():
        raise InputError("A learning model needs the reward of every choice, and some are missing.")
    column = next((name for name in ("session_id", "session") if name in trials), None)
    return from_arrays(choice, reward, pd.factorize(trials[column])[0][made] if column else None)


def by_session(trials: pd.DataFrame, labels: Sequence[str] = SIDES) -> dict[str, Choices]:
    """The choices of each `session_id` that has any. `np.concatenate` pools sessions."""
    choices = from_trials(trials, labels)
    starts = np.flatnonzero(choices["starts_session"])
    names = trials["session_id"][trials["choice"].notna()].iloc[starts]
    if names.duplicated().any():
        raise InputError(f"The trials of {names[names.duplicated()].iloc[0]} are not together.")
    return dict(zip(names, np.split(choices, starts[1:]), strict=False))


def count_sessions(choices: Choices) -> int:
    return int(np.count_nonzero(choices["starts_session"]))


def model_for(model: Model, choices: Choices) -> Model:
    """The model as it is fitted to these choices: one session has no carry-over."""
    if not len(choices):
        raise InputError("There are no choices to fit: every trial is an omission.")
    if model.within_session is model or count_sessions(choices) > 1:
        return model
    return model.within_session
