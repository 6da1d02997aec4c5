"""Simulated animals on the probabilistic reward task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.fitting.choices import from_arrays
from behaviour.models.catalogue import get_model
from behaviour.models.model import Model
from behaviour.models.reward import LABELS, LAYOUT
from behaviour.tasks.common import Integers
from behaviour.tasks.reward.settings import LEAN_PAYS, RICH_PAYS

BLOCK_TRIALS, LONGEST_RUN = 100, 5
MAX_TRIALS = 1_000_000

Seed = int | np.random.Generator


@dataclass(frozen=True)
class Schedule:
    """The task that is played. The default is Kangas's: 100 trials, paying 60% and 20%.

    `reward_probabilities` are for a correct rich and a correct lean response; errors never pay.
    """

    reward_probabilities: tuple[float, float] = (RICH_PAYS, LEAN_PAYS)
    n_trials: int = BLOCK_TRIALS

    def __post_init__(self) -> None:
        rich, lean = self.reward_probabilities
        if not 0 <= lean <= rich <= 1:
            raise InputError(
                f"Reward probabilities of {rich:g} and {lean:g} will not do: give the rich "
                "stimulus's first, and both between 0 and 1."
            )
        if self.n_trials < 2 or self.n_trials % 2:
            raise InputError(
                f"A session shows both stimuli equally often, so it cannot have {self.n_trials} "
                "trials. Give an even number, from 2."
            )


KANGAS_SCHEDULE = Schedule()


def draw_stimuli(n_trials: int, random: np.random.Generator) -> Integers:
    """A session's stimuli: half of each in every block, and no run longer than LONGEST_RUN."""
    stimuli = np.arange(n_trials, dtype=np.int64) % 2
    for first in range(0, n_trials, BLOCK_TRIALS):
        block = stimuli[first : first + BLOCK_TRIALS]
        with_lead_in = stimuli[max(first - LONGEST_RUN, 0) : first + BLOCK_TRIALS]
        random.shuffle(block)
        while _has_long_run(with_lead_in):
            random.shuffle(block)
    return stimuli


def _has_long_run(stimuli: Integers) -> bool:
    if len(stimuli) <= LONGEST_RUN:
        return False
    return bool(sliding_window_view(np.diff(stimuli) == 0, LONGEST_RUN).all(axis=1).any())


def play_stimuli(
    model: Model,
    parameters: Mapping[str, float],
    planned: NDArray[np.void],
    pays: Sequence[float],
    random: np.random.Generator,
    repeats: int = 1,
) -> NDArray[np.void]:
    """(repeats, trials) records in which the model answers the `planned` stimuli."""
    from behaviour.fitting.simulation import play

    if model.layout != LAYOUT:
        raise InputError(f"{model.name} is not a model of the reward task, as prt-belief is.")
    return play(model, parameters, planned, np.diag(pays)[planned["stimulus"]], random, repeats)


def simulate_sessions(
    model: str | Model,
    parameters: Mapping[str, float],
    *,
    n_sessions: int,
    seed: Seed,
    schedule: Schedule = KANGAS_SCHEDULE,
    scores: Sequence[float] | None = None,
) -> pd.DataFrame:
    """Simulate one animal on the probabilistic reward task.

    Parameters
    ----------
    model
        A model of this task, or its name.
    parameters
        A value for each of its parameters, in natural units.
    n_sessions
        How many consecutive sessions.
    seed
        Of the random numbers, or a generator.
    schedule
        The reward probabilities, and the trials in a session.
    scores
        For each session, the score or treatment that `compression-scaled` reads.

    Returns
    -------
    pandas.DataFrame
        A row per trial, with `session` from 1.

    Examples
    --------
    >>> rat = {"instruction_sensitivity": 1.5, "initial_bias": 0}
    >>> len(simulate_sessions("prt-no-learning", rat, n_sessions=2, seed=1))
    200
    """
    if not 1 <= n_sessions <= MAX_TRIALS / schedule.n_trials:
        raise InputError(
            f"Cannot simulate {n_sessions} sessions of {schedule.n_trials} trials: ask for at "
            f"least one session and at most {MAX_TRIALS:,} trials."
        )
    if scores is not None and len(scores) != n_sessions:
        raise InputError(f"Give one score for each of {n_sessions} sessions, not {len(scores)}.")
    random = np.random.default_rng(seed)
    session, trial = np.divmod(np.arange(n_sessions * schedule.n_trials), schedule.n_trials)
    stimulus = np.concatenate([draw_stimuli(schedule.n_trials, random) for _ in range(n_sessions)])
    score = np.full(len(trial), np.nan) if scores is None else np.asarray(scores, float)[session]
    planned = from_arrays(
        stimulus, np.zeros(len(trial)), session, stimulus=stimulus, instructed=stimulus, x=score
    )
    pays = schedule.reward_probabilities
    (played,) = play_stimuli(get_model(model), parameters, planned, pays, random)
    labels = pd.array(LABELS, dtype="str")
    table = pd.DataFrame(
        {
            "session": session + 1,
            "trial": trial + 1,
            "stimulus": labels.take(stimulus),
            "choice": labels.take(played["choice"].astype(np.int64)),
            "reward": pd.array(played["reward"].astype(np.int8), dtype="Int8"),
            "correct": pd.array((played["choice"] == stimulus).astype(np.int8), dtype="Int8"),
            "block": pd.array(trial // BLOCK_TRIALS + 1, dtype="Int16"),
            "response_time": np.nan,
        }
    )
    return table if scores is None else table.assign(score=score)
