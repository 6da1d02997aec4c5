"""Simulated animals on deterministic or probabilistic reversal."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.models.catalogue import get_model
from behaviour.models.model import SIDES, TRIAL, Model
from behaviour.tasks.reversal.rule import ReversalRule

MAX_TRIALS, MAX_ANIMALS = 5_000_000, 10_000
MAX_SESSION_TRIALS = 30_000  # so that its blocks can be counted in 16 bits

Seed = int | np.random.Generator


@dataclass(frozen=True)
class Schedule:
    """The task that is played. The default is the thesis's: 80/20, 8 in a row, 200 trials.

    `reward_probabilities` are for the better and the worse side; (1, 0) is deterministic. With a
    `rule`, the better side is drawn afresh for each session, which ends early at reversal number
    `stop_at_reversal`. With `rule=None` the sides swap between days, every `sessions_per_reversal`.
    """

    reward_probabilities: tuple[float, float] = (0.8, 0.2)
    rule: ReversalRule | None = ReversalRule()  # noqa: RUF009 (it is frozen)
    n_trials: int = 200
    stop_at_reversal: int | None = None
    sessions_per_reversal: int = 1

    def __post_init__(self) -> None:
        better, worse = self.reward_probabilities
        if not 0 <= worse <= better <= 1:
            raise InputError(
                f"Reward probabilities of {better:g} and {worse:g} will not do: give the better "
                "side's first, and both between 0 and 1."
            )
        for name in ("n_trials", "stop_at_reversal", "sessions_per_reversal"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"{name} must be at least 1, not {count}.")
        if self.n_trials > MAX_SESSION_TRIALS:
            raise InputError(f"A session can have at most {MAX_SESSION_TRIALS:,} trials.")


@dataclass(frozen=True)
class Plan:
    """The sessions that one animal is to play, each with its own length and pay."""

    lengths: NDArray[np.int64]  # (sessions,)
    pays: NDArray[np.float64]  # (sessions, 2): a correct choice, an incorrect one
    better: NDArray[np.int64]  # the better side of every trial; a rule overrides all but the first
    rule: ReversalRule | None
    stop_at_reversal: int | None = None


THESIS_SCHEDULE = Schedule()


def simulate_sessions(
    model: str | Model,
    parameters: Mapping[str, float],
    *,
    n_sessions: int,
    seed: Seed,
    schedule: Schedule = THESIS_SCHEDULE,
) -> pd.DataFrame:
    """One animal's consecutive sessions, as a trials table with a `session` column from 1."""
    _check_size(n_sessions, schedule)
    random = np.random.default_rng(seed)
    if schedule.rule is None:
        better = (random.integers(2) + np.arange(n_sessions) // schedule.sessions_per_reversal) % 2
    else:
        better = random.integers(2, size=n_sessions)
    plan = Plan(
        lengths=np.full(n_sessions, schedule.n_trials),
        pays=np.tile(np.array(schedule.reward_probabilities, dtype=float), (n_sessions, 1)),
        better=np.repeat(better, schedule.n_trials),
        rule=schedule.rule,
        stop_at_reversal=schedule.stop_at_reversal,
    )
    return _table(*_play(get_model(model), parameters, plan, random), plan.rule)


def simulate_animals(
    model: str | Model,
    parameters: Mapping[str, float],
    *,
    n_animals: int,
    n_sessions: int,
    seed: int,
    schedule: Schedule = THESIS_SCHEDULE,
) -> pd.DataFrame:
    """`simulate_sessions` for several animals that are alike, with an `animal` column."""
    if not 1 <= n_animals <= MAX_ANIMALS:
        raise InputError(f"Ask for 1 to {MAX_ANIMALS:,} animals, not {n_animals}.")
    _check_size(n_animals * n_sessions, schedule)
    model, random = get_model(model), np.random.default_rng(seed)
    tables = {
        f"sim{number:0{len(str(n_animals))}}": simulate_sessions(
            model, parameters, n_sessions=n_sessions, seed=random, schedule=schedule
        )
        for number in range(1, n_animals + 1)
    }
    return pd.concat(tables, names=["animal", None]).reset_index("animal").reset_index(drop=True)


def _check_size(n_sessions: int, schedule: Schedule) -> None:
    if not 1 <= n_sessions <= MAX_TRIALS / schedule.n_trials:
        raise InputError(
            f"Cannot simulate {n_sessions} sessions of {schedule.n_trials} trials: ask for at "
            f"least one session and at most {MAX_TRIALS:,} trials."
        )


def simulate_like(
    model: Model,
    parameters: Mapping[str, float],
    trials: pd.DataFrame,
    *,
    rule: ReversalRule | None,
    seed: Seed,
    repeats: int = 1,
) -> pd.DataFrame | None:
    """An animal's own sessions played again by a model, `repeats` times over.

    Each simulated session has as many choices as the real one, and pays correct and incorrect
    choices as often. The sides swap by `rule`, or, with none, when they did for the animal.
    `session` counts on through the repeats. None if the better side is not known throughout.
    """
    chosen = trials["choice"].notna().to_numpy()
    if not chosen.any() or "correct_side" not in trials:
        return None
    made = trials if chosen.all() else trials[chosen]
    if made["correct_side"].isna().any():
        return None
    session = pd.factorize(made["session_id"])[0]
    better = (made["correct_side"] == SIDES[1]).to_numpy(dtype=np.int64)
    wrong = (made["choice"] == SIDES[1]).to_numpy(dtype=np.int64) != better
    pays = _observed_pay(session, wrong, made["reward"].to_numpy(dtype=float))
    plan = Plan(np.bincount(session), pays, better, rule)
    random = np.random.default_rng(seed)
    runs = [_play(model, parameters, plan, random) for _ in range(repeats)]
    for repeat, (_, played) in enumerate(runs):
        played[:, 0] += repeat * len(plan.lengths)
    choices, played = (np.concatenate(parts) for parts in zip(*runs, strict=True))
    return _table(choices, played, rule)


def _observed_pay(session: NDArray, wrong: NDArray, reward: NDArray) -> NDArray[np.float64]:
    """A side that was never tried is taken to pay when the other does not."""
    cell, size = 2 * session + wrong, 2 * (session.max() + 1)
    with np.errstate(invalid="ignore"):
        pays = (np.bincount(cell, reward, size) / np.bincount(cell, minlength=size)).reshape(-1, 2)
    return np.where(np.isnan(pays), 1 - pays[:, ::-1], pays)


def _play(
    model: Model, parameters: Mapping[str, float], plan: Plan, random: np.random.Generator
) -> tuple[NDArray, NDArray]:
    from behaviour.fitting.kernels.learner import bind
    from behaviour.fitting.simulation import habits_of
    from behaviour.tasks.reversal.agent import play

    natural = model.vector(parameters)
    habits = habits_of(model, parameters)
    total = len(plan.better)
    learner = bind(model, np.zeros(total, TRIAL))
    needed, window = (plan.rule.correct, plan.rule.window) if plan.rule else (0, 0)
    rule = (needed, window, plan.stop_at_reversal or 0)
    played = np.zeros((total, 4), dtype=np.int64)
    chance = random.random((total, 2))
    n = play(learner, natural, habits, plan.lengths, plan.pays, plan.better, rule, chance, played)
    return learner.trials[:n], played[:n]


def _table(trials: NDArray, played: NDArray, rule: ReversalRule | None) -> pd.DataFrame:
    session, block, better, reversal = played.T
    choice = trials["choice"].astype(np.int64)
    sides = pd.array(SIDES, dtype="str")
    return pd.DataFrame(
        {
            "session": session + 1,
            "trial": np.arange(len(session)) - np.searchsorted(session, session) + 1,
            "choice": sides.take(choice),
            "reward": pd.array(trials["reward"].astype(np.int8), dtype="Int8"),
            "correct": pd.array((choice == better).astype(np.int8), dtype="Int8"),
            "correct_side": sides.take(better),
            "block": pd.array(block.astype(np.int16), dtype="Int16"),
            "reversal": pd.arrays.IntegerArray(
                reversal.astype(np.int8), np.full(len(choice), rule is None)
            ),
            "response_time": np.nan,
        }
    )
