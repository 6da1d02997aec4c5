"""Any model of a value task plays that task: new sessions, or the ones that an animal had."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from behaviour.errors import InputError
from behaviour.fitting.choices import from_trials, used_rows, watched_rows
from behaviour.models import choice_value, pavlovian
from behaviour.models.catalogue import get_model
from behaviour.models.model import Model
from behaviour.models.parameters import CARRY_OVER

Seed = int | np.random.Generator
MAX_TRIALS = 10_000_000


@dataclass(frozen=True)
class PavlovianSchedule:
    """Each stimulus is watched `sightings` times, then set against an offer once.

    The offer is the share of sightings that paid, less one of `advantages`, which are dealt out
    evenly. Up to `interleaved` stimuli are in play at once. Defaults: Rupprechter (2020).
    """

    stimuli: int = 60
    sightings: int = 4
    advantages: tuple[float, ...] = (*(-0.3, -0.2, -0.1, 0.1, 0.2, 0.3) * 2, 0.0, 0.0, 0.0)
    interleaved: int = 3

    def __post_init__(self) -> None:
        if not (
            1 <= self.stimuli <= pavlovian.MAX_STIMULI
            and min(self.sightings, self.interleaved, len(self.advantages)) >= 1
            and all(abs(each) <= 1 for each in self.advantages)
        ):
            raise InputError(
                f"A schedule needs 1 to {pavlovian.MAX_STIMULI} stimuli, sightings and interleaved "
                f"of 1 or more, and advantages between −1 and 1: {self}."
            )

    @property
    def trials(self) -> int:
        return self.stimuli * (self.sightings + 1)

    def draw(self, random: np.random.Generator) -> pd.DataFrame:
        """One session, without its choices."""
        n = self.sightings
        advantages = random.permutation(np.resize(self.advantages, self.stimuli))
        # Every count of rewards is as likely, among those that make the offer a probability.
        fewest = np.ceil(np.maximum(advantages, 0) * n - 1e-9).astype(int)
        most = np.floor(np.minimum(1 + advantages, 1) * n + 1e-9).astype(int)
        paid = random.integers(fewest, most, endpoint=True)
        reward, offered = np.full((2, self.stimuli, n + 1), np.nan)
        reward[:, :n] = random.permuted(np.arange(n) < paid[:, None], axis=1)
        offered[:, n] = (paid / n - advantages).round(9) + 0.0
        # Stimuli queue in `interleaved` lines, and the lines take turns at random.
        stimulus = np.repeat(np.arange(self.stimuli), n + 1)
        line = stimulus % self.interleaved
        order = np.empty(len(line), dtype=int)
        order[np.argsort(random.permutation(line), kind="stable")] = np.argsort(line, kind="stable")
        return pd.DataFrame(
            {
                "stimulus": [f"fractal-{each + 1:02}" for each in stimulus[order]],
                "offered": offered.ravel()[order],
                "choice": [
                    None if np.isnan(each) else "stimulus" for each in offered.ravel()[order]
                ],
                "reward": reward.ravel()[order],
            }
        )


@dataclass(frozen=True)
class ChoiceValueSchedule:
    """Free and forced trials in random order. The defaults are Rupprechter's (2020).

    `rewards` are the probabilities that the rich and the lean option pay. Each is forced as often.
    """

    free: int = 33
    forced: int = 33
    rewards: tuple[float, float] = (0.8, 0.2)

    def __post_init__(self) -> None:
        if self.free < 1 or self.forced < 0 or not 0 <= self.rewards[1] <= self.rewards[0] <= 1:
            raise InputError(
                "A schedule needs 1 free trial or more, 0 forced trials or more, and two "
                f"probabilities of reward, the higher first: {self}."
            )

    @property
    def trials(self) -> int:
        return self.free + self.forced

    def draw(self, random: np.random.Generator) -> pd.DataFrame:
        """One session, without its free choices and its rewards."""
        order = random.permutation(self.trials)
        choice = random.permutation(choice_value.LAYOUT.choices)[order % 2]
        return pd.DataFrame({"forced": (order < self.forced) * 1, "choice": choice, "reward": 0})


def simulate_sessions(
    model: str | Model,
    parameters: Mapping[str, float],
    *,
    n_sessions: int = 1,
    seed: Seed = 0,
    schedule: PavlovianSchedule | ChoiceValueSchedule | None = None,
) -> pd.DataFrame:
    """Simulate one animal on a value task. The model decides which.

    Parameters
    ----------
    model
        A model of this task, or its name.
    parameters
        A value for each of its parameters, in natural units. Unless they include
        `carry_over`, each session starts afresh.
    n_sessions
        How many consecutive sessions.
    seed
        Of the random numbers, or a generator.
    schedule
        The session's design. By default it is that of Rupprechter (2020).

    Returns
    -------
    pandas.DataFrame
        A row per trial, with `session` from 1.

    Examples
    --------
    >>> len(simulate_sessions("leaky", {"retention": 0.9, "inverse_temperature": 5}))
    300
    """
    model, random = get_model(model), np.random.default_rng(seed)
    if CARRY_OVER.name not in parameters:
        model = model.within_session
    is_pavlovian = (
        isinstance(schedule, PavlovianSchedule) if schedule else not model.layout.feedback
    )
    schedule = schedule or (PavlovianSchedule() if is_pavlovian else ChoiceValueSchedule())
    if model.layout != (pavlovian if is_pavlovian else choice_value).LAYOUT:
        raise InputError(f"{model.name} is not a model of this task.")
    if not 1 <= n_sessions <= MAX_TRIALS / schedule.trials:
        raise InputError(f"Simulate 1 session or more, and at most {MAX_TRIALS:,} trials.")
    sessions = {number: schedule.draw(random) for number in range(1, n_sessions + 1)}
    planned = pd.concat(sessions, names=["session", "trial"]).reset_index()
    pays = schedule.rewards if isinstance(schedule, ChoiceValueSchedule) else None
    return _played(model, parameters, planned.assign(trial=planned["trial"] + 1), pays, random, 1)


def simulate_like(
    model: str | Model,
    parameters: Mapping[str, float],
    trials: pd.DataFrame,
    *,
    rule: object = None,
    seed: Seed = 0,
    repeats: int = 1,
) -> pd.DataFrame:
    """The same sessions played by the model, numbered from 1, one repeat after another.

    Sightings, offers, forced choices and omissions stay as they were. An option pays as often as
    it did. These tasks have no `rule`.
    """
    model = get_model(model)
    columns = ["trial", "stimulus", "offered", "forced", "choice", "reward"]
    planned = trials.filter(columns).reset_index(drop=True)
    planned.insert(0, "session", pd.factorize(trials["session_id"])[0] + 1)
    pays = None
    if model.layout.feedback:
        outcomes = [trials["reward"][trials["choice"] == each] for each in model.layout.choices]
        pays = [(each.sum() + 0.5) / (each.count() + 1) for each in outcomes]
    return _played(model, parameters, planned, pays, np.random.default_rng(seed), repeats)


def _played(
    model: Model,
    parameters: Mapping[str, float],
    planned: pd.DataFrame,
    pays: ArrayLike | None,
    random: np.random.Generator,
    repeats: int,
) -> pd.DataFrame:
    """Without `pays`, the planned rewards stand."""
    from behaviour.fitting.simulation import play

    layout = model.layout
    records = from_trials(planned, layout)
    chances = records["reward"][:, None] if pays is None else pays
    played = play(model, parameters, records, chances, random, repeats).ravel()
    table = planned.iloc[np.tile(np.arange(len(planned)), repeats)].reset_index(drop=True)
    table["session"] += np.repeat(np.arange(repeats), len(planned)) * planned["session"].max()
    table = table.astype({"choice": "str", "reward": "Int8"})
    used = used_rows(table, layout)
    chosen = np.array(layout.choices)[played["choice"][played["watched"] == 0]]
    table.loc[used & ~watched_rows(table, layout), "choice"] = chosen
    if pays is not None:
        table.loc[used, "reward"] = played["reward"].astype(np.int8)
    return table.assign(response_time=np.nan)
