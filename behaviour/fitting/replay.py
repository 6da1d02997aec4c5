"""An animal's fitted sessions, with all that a check needs to let a model play them again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from behaviour.fitting.histories import History
from behaviour.fitting.tables import Fitted
from behaviour.fitting.units import KEYS
from behaviour.models.model import Model

REPEATS = 20  # simulations of each session in a check


@dataclass(frozen=True)
class Replay:
    """How a task's real sessions are played by a model, and compared with what the animal did."""

    # (model, parameters, trials, *, rule, seed, repeats) -> the same sessions played by the model,
    # numbered from 1 in `session`, one repeat after another; None if they cannot be played
    simulate: Callable[..., pd.DataFrame | None]
    measures: Callable[..., pd.DataFrame]  # the task's own
    compared: tuple[str, ...]  # the measures on which real and simulated sessions are compared
    # (trials) -> the reversal rule that they followed, or None
    find_rule: Callable[[pd.DataFrame], Any] | None = None
    # The compared measures that a simulation merely copies if it has no rule to follow.
    rule_measures: tuple[str, ...] = ()
    # (trials, runs) -> `offset`, `n` and `value`: how choices change around a reversal
    choice_curve: Callable[[pd.DataFrame, Any], pd.DataFrame] | None = None


@dataclass(frozen=True)
class FittedSessions:
    """The sessions of one fit."""

    fit_id: str
    session_ids: tuple[str, ...]
    estimates: dict[str, float]
    rule: Any  # when the task's contingencies change, if its protocol says
    history: History | None = None  # as in `Unit`
    condition: int = 0


@dataclass(frozen=True)
class FittedAnimal:
    """An animal at one time point. `trials` holds its whole sessions, in order."""

    keys: dict[str, Any]  # animal, task and timepoint
    trials: pd.DataFrame
    fits: tuple[FittedSessions, ...]
    replay: Replay | None = None
    # Cuts real or simulated trials as those that were fitted were cut, such as at a reversal.
    cut: Callable[[pd.DataFrame], pd.DataFrame] | None = None

    @property
    def name(self) -> str:
        return " ".join(filter(None, self.keys.values()))

    def with_rules(self) -> "FittedAnimal":
        """Where no protocol states a rule, use the one that the trials follow, if there is one."""
        if not (self.replay and self.replay.find_rule) or all(fit.rule for fit in self.fits):
            return self
        found = self.replay.find_rule(self.trials)
        return replace(self, fits=tuple(replace(fit, rule=fit.rule or found) for fit in self.fits))

    def trials_of(self, fit: FittedSessions) -> pd.DataFrame:
        if len(self.fits) == 1:
            return self.trials
        return self.trials[self.trials["session_id"].isin(fit.session_ids)]

    @property
    def shares_sessions(self) -> bool:
        """Whether conditions change within sessions, so that no one fit can play a session."""
        return any(fit.history and fit.history.switches_within_sessions for fit in self.fits)

    def passes(self, model: Model) -> list[tuple[History | None, list[FittedSessions]]]:
        """The fits whose trials the model goes through in one pass, by condition."""
        groups: dict[int, list[FittedSessions]] = {}
        for fit in self.fits:
            is_linked = fit.history and (model.links_sessions or self.shares_sessions)
            groups.setdefault(id(fit.history if is_linked else fit), []).append(fit)
        found: list[tuple[History | None, list[FittedSessions]]] = []
        for fits in groups.values():
            if (history := fits[0].history) and len(fits) == history.n_conditions:
                found.append((history, sorted(fits, key=lambda fit: fit.condition)))
            else:
                found += [(None, [fit]) for fit in fits]
        return found

    def analysed(self, trials: pd.DataFrame) -> pd.DataFrame:
        return self.cut(trials) if self.cut else trials

    def simulate(
        self, model: Model, fit: FittedSessions, random: np.random.Generator, repeats: int = 1
    ) -> pd.DataFrame | None:
        """The fit's whole sessions, played by the model at the fit's estimates."""
        if self.replay is None:
            return None
        return self.replay.simulate(
            as_fitted(model, fit.estimates),
            fit.estimates,
            self.trials_of(fit),
            rule=fit.rule,
            seed=random,
            repeats=repeats,
        )

    def simulate_in_turn(
        self, model: Model, fit: FittedSessions, random: np.random.Generator, repeats: int = 1
    ) -> pd.DataFrame | None:
        """As `simulate`, but the model also learns from playing the days between the fit's."""
        if self.shares_sessions:
            return None
        if not (fit.history and model.links_sessions):
            return self.simulate(model, fit, random, repeats)
        every = pd.Index(fit.history.session_ids)
        trials = self.simulate(model, replace(fit, session_ids=tuple(every)), random, repeats)
        if trials is None:
            return None
        repeat, index = np.divmod(trials["session"].to_numpy() - 1, len(every))
        place = pd.Index(fit.session_ids).get_indexer(every)[index]
        return trials.assign(session=repeat * len(fit.session_ids) + place + 1)[place >= 0]

    def compared_measures(self, trials: pd.DataFrame) -> pd.DataFrame:
        """The whole-session measures of real or simulated trials that a check compares."""
        assert self.replay
        table = self.replay.measures(trials)
        return table[table["block"].isna() & table["measure"].isin(self.replay.compared)]


def as_fitted(model: Model, estimates: Mapping[str, float]) -> Model:
    """The model that gave these estimates: a fit of one session has no carry-over."""
    return model if len(estimates) == len(model.names) else model.within_session


def fitted_animals(
    fitted: Sequence[Fitted],
    trials: pd.DataFrame,
    rules: Mapping[str, Any],
    replay: Replay | None = None,
    cut: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
) -> list[FittedAnimal]:
    """Group one model's fits by animal and time point. `rules` is by session ID.

    The sessions of an animal must be in order in `trials`.
    """
    rows_of = trials.groupby("session_id", sort=False).indices
    groups: dict[tuple, list[FittedSessions]] = {}
    for each in fitted:
        ids = each.unit.session_ids
        fit = FittedSessions(
            each.id, ids, each.estimates, rules.get(ids[0]), each.unit.history, each.unit.condition
        )
        groups.setdefault(tuple(each.unit.columns[key] for key in KEYS), []).append(fit)
    animals = []
    for key, fits in groups.items():
        rows = np.unique(np.concatenate([rows_of[s] for fit in fits for s in fit.session_ids]))
        own = trials.take(rows)
        own.index = pd.RangeIndex(len(rows))
        keys = dict(zip(KEYS, key, strict=True))
        animals.append(FittedAnimal(keys, own, tuple(fits), replay, cut))
    return animals
