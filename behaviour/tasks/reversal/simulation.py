"""Simulated animals on deterministic or probabilistic reversal."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.fitting.choices import forced_rows
from behaviour.models.catalogue import get_model
from behaviour.models.model import Model
from behaviour.models.trial import LEFT, RIGHT, SIDES, TRIAL, UNKNOWN, blank_trials
from behaviour.tasks.reversal.options import shown, with_better_side
from behaviour.tasks.reversal.rule import ReversalRule

MAX_TRIALS = 5_000_000
MAX_SESSION_TRIALS = 30_000  # so that its blocks can be counted in 16 bits

Seed = int | np.random.Generator


@dataclass(frozen=True)
class ReversalSchedule:
    """The task that is played. The default is the thesis's: 80/20, 8 in a row, 200 trials.

    `reward_probabilities` are for the better and the worse side; (1, 0) is deterministic. With a
    `rule`, the better side is drawn afresh for each session, which ends early at reversal number
    `stop_at_reversal`. With `rule=None` the sides swap between days, every `sessions_per_reversal`.
    For a model that learns about stimuli, all of that holds for the stimuli A and B, whose sides
    are drawn afresh for each trial.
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
class PlannedSessions:
    """The sessions that one animal is to play, each with its own length and pay."""

    lengths: NDArray[np.int64]  # (sessions,)
    pays: NDArray[np.float64]  # (sessions, 2): a correct choice, an incorrect one
    shown: NDArray[np.int64]  # (trials, 2): the codes of the options on the left and the right
    stimuli: tuple[str, ...]  # their names; none if the options are the sides
    # Whether each trial's better option has the higher code. A rule overrides all but the first.
    better: NDArray[np.int64]
    rule: ReversalRule | None
    stop_at_reversal: int | None = None
    forced_side: NDArray[np.int64] | None = None  # (trials,): UNKNOWN for a free choice


THESIS_SCHEDULE = ReversalSchedule()


def simulate_sessions(
    model: str | Model,
    parameters: Mapping[str, float],
    *,
    n_sessions: int,
    seed: Seed,
    schedule: ReversalSchedule = THESIS_SCHEDULE,
) -> pd.DataFrame:
    """One animal's consecutive sessions, as a trials table with a `session` column from 1."""
    _check_size(n_sessions, schedule)
    model, random = get_model(model), np.random.default_rng(seed)
    if schedule.rule is None:
        better = (random.integers(2) + np.arange(n_sessions) // schedule.sessions_per_reversal) % 2
    else:
        better = random.integers(2, size=n_sessions)
    sides = np.tile([LEFT, RIGHT], (n_sessions * schedule.n_trials, 1))
    stimuli = ("A", "B") if "stimulus" in model.rule.needs else ()
    plan = PlannedSessions(
        lengths=np.full(n_sessions, schedule.n_trials),
        pays=np.tile(np.array(schedule.reward_probabilities, dtype=float), (n_sessions, 1)),
        shown=random.permuted(sides, axis=1) if stimuli else sides,
        stimuli=stimuli,
        better=np.repeat(better, schedule.n_trials),
        rule=schedule.rule,
        stop_at_reversal=schedule.stop_at_reversal,
    )
    return _table(*_play(model, parameters, plan, random), plan)


def _check_size(n_sessions: int, schedule: ReversalSchedule) -> None:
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
    Forced trials stay as they were. `session` counts on through the repeats. None if the better
    side is not known.
    """
    answered = trials["choice"].notna().to_numpy()
    made = with_better_side(trials if answered.all() else trials[answered])
    if made is None:
        return None
    session = pd.factorize(made["session_id"])[0]
    better = (made["correct_side"] == SIDES[1]).to_numpy(dtype=np.int64)
    side = (made["choice"] == SIDES[1]).to_numpy(dtype=np.int64)
    pays = _observed_pay(session, side != better, made["reward"].to_numpy(dtype=float))
    codes, stimuli = shown(made)
    plan = PlannedSessions(
        np.bincount(session), pays, codes, stimuli, better ^ np.greater(*codes.T), rule
    )
    if (forced := forced_rows(made)).any():
        plan = replace(plan, forced_side=np.where(forced, side, UNKNOWN))
    random = np.random.default_rng(seed)
    runs = [_play(model, parameters, plan, random) for _ in range(repeats)]
    for repeat, (_, played) in enumerate(runs):
        played[:, 0] += repeat * len(plan.lengths)
    # As bytes, since NumPy would compare the records' types field by field for each run.
    choices = np.concatenate([each.view(np.uint8) for each, _ in runs]).view(TRIAL)
    return _table(choices, np.concatenate([played for _, played in runs]), plan)


def _observed_pay(session: NDArray, wrong: NDArray, reward: NDArray) -> NDArray[np.float64]:
    """A side that was never tried is taken to pay when the other does not."""
    index, size = 2 * session + wrong, 2 * (session.max() + 1)
    index, reward = index[~np.isnan(reward)], reward[~np.isnan(reward)]
    with np.errstate(invalid="ignore"):
        pays = (np.bincount(index, reward, size) / np.bincount(index, minlength=size)).reshape(
            -1, 2
        )
    return np.where(np.isnan(pays), 1 - pays[:, ::-1], pays)


def _play(
    model: Model,
    parameters: Mapping[str, float],
    plan: PlannedSessions,
    random: np.random.Generator,
) -> tuple[NDArray, NDArray]:
    from behaviour.fitting.kernels.learner import bind
    from behaviour.fitting.response_times import draw_times
    from behaviour.fitting.simulation import habits_of
    from behaviour.tasks.reversal.agent import play

    if model.layout.choices != SIDES:
        raise InputError(f"{model.name} is a model of another task, and cannot play reversal.")
    natural, habits = model.vector(parameters), habits_of(model, parameters)
    trials = blank_trials(len(plan.better))
    # So that `bind` can check them against the model. The game writes them again.
    trials["stimulus"], trials["other_stimulus"] = plan.shown.T
    trials["instructed"] = LEFT
    if plan.forced_side is not None:
        trials["watched"], trials["choice"] = plan.forced_side >= 0, plan.forced_side.clip(0)
    learner = bind(model, trials)
    needed, window = (plan.rule.correct, plan.rule.window) if plan.rule else (0, 0)
    rule = (needed, window, plan.stop_at_reversal or 0)
    played = np.zeros((len(trials), 3), dtype=np.int64)
    chance = random.random((len(trials), 2))
    game = (plan.lengths, plan.pays, plan.better, plan.shown, rule)
    trials = learner.trials[: play(learner, natural, habits, *game, chance, played)]
    if model.response:
        trials["response_time"] = draw_times(model, parameters, trials, random)
    return trials, played[: len(trials)]


def _table(trials: NDArray, played: NDArray, plan: PlannedSessions) -> pd.DataFrame:
    session, block, reversal = played.T
    choice, better = trials["choice"].astype(np.int64), trials["instructed"].astype(np.int64)
    sides = pd.array(SIDES, dtype="str")
    columns = {
        "session": session + 1,
        "trial": np.arange(len(session)) - np.searchsorted(session, session) + 1,
        "choice": sides.take(choice),
        "reward": pd.array(trials["reward"].astype(np.int8), dtype="Int8"),
        "correct": pd.array((choice == better).astype(np.int8), dtype="Int8"),
        "correct_side": sides.take(better),
        "block": pd.array(block.astype(np.int16), dtype="Int16"),
        "reversal": pd.arrays.IntegerArray(
            reversal.astype(np.int8), np.full(len(choice), plan.rule is None)
        ),
        "response_time": trials["response_time"],
    }
    if plan.forced_side is not None:
        columns["forced"] = trials["watched"]
    if plan.stimuli:
        names = pd.array([*plan.stimuli, None, None], dtype="str")
        left, right = trials["stimulus"], trials["other_stimulus"]
        codes = {"left": left, "right": right, "chosen": np.where(choice == LEFT, left, right)}
        columns |= {f"{name}_stimulus": names.take(each) for name, each in codes.items()}
    return pd.DataFrame(columns)
