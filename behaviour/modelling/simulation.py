"""`behaviour.simulate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.models.model import Model
from behaviour.tasks.record import DEFAULT_TASK
from behaviour.tasks.registry import task_of_model
from behaviour.tasks.reversal.rule import ReversalRule
from behaviour.tasks.reversal.simulation import MAX_TRIALS, ReversalSchedule

MAX_ANIMALS = 10_000


def simulate(
    model: str | Model,
    parameters: Mapping[str, float],
    *,
    animals: int = 1,
    sessions: int = 1,
    seed: int = 0,
    schedule: Any = None,
    trials: int | None = None,
    rewards: tuple[float, float] | None = None,
    criterion: tuple[int, int] | None = None,
    between_sessions: int | None = None,
    protocol: str | Path | None = None,
    stop_at_reversal: int | None = None,
) -> pd.DataFrame:
    """Let a model play its task, as `rodent-pheno simulate` does.

    The options from `trials` on describe reversal learning. Any task takes a `schedule` instead.

    Parameters
    ----------
    model
        A name such as "ql3" or "prt-belief", or a `Model`. It decides the task.
    parameters
        A value for each of the model's parameters, in natural units.
    animals
        How many, all with the same parameters.
    sessions
        For each animal.
    seed
        Of the random numbers.
    schedule
        The task's own description of a session, such as `PavlovianSchedule(stimuli=120)`.
    trials
        In each session, at most. By default 200.
    rewards
        The probabilities of reward on the better and the worse side. By default (0.8, 0.2).
    criterion
        Reverse after this many correct choices among the last so many. By default (8, 8).
    between_sessions
        Reverse between days instead, after every so many sessions.
    protocol
        Reverse as this protocol does instead.
    stop_at_reversal
        End each session at this reversal.

    Returns
    -------
    pandas.DataFrame
        A row per trial, with `animal` and `session`. `fit` takes it as it is, and saved as CSV it
        is a session file.

    Examples
    --------
    >>> len(simulate("ql2", {"alpha": 0.4, "beta": 0.3}, animals=2, sessions=3, trials=50))
    300
    """
    task = task_of_model(model)
    if not 1 <= animals <= MAX_ANIMALS:
        raise InputError(f"Ask for 1 to {MAX_ANIMALS:,} animals, not {animals}.")
    reversing = (criterion, between_sessions, protocol)
    if any(each is not None for each in (trials, rewards, stop_at_reversal, *reversing)):
        if schedule is not None or not task.has_reversals:
            raise InputError(
                "The options from `trials` to `stop_at_reversal` are for reversal learning, and "
                "for use without a `schedule`."
            )
        schedule = ReversalSchedule(
            ReversalSchedule.reward_probabilities if rewards is None else rewards,
            _reversal_rule(*reversing),
            ReversalSchedule.n_trials if trials is None else trials,
            stop_at_reversal,
            1 if between_sessions is None else between_sessions,
        )
    how = {"n_sessions": sessions, "seed": np.random.default_rng(seed)}
    if schedule is not None:
        how["schedule"] = schedule
    model = task.models.get(model)
    played = [task.simulate(model, parameters, **how)]
    if animals * len(played[0]) > MAX_TRIALS:
        raise InputError(f"Cannot simulate more than {MAX_TRIALS:,} trials. Ask for fewer animals.")
    played += [task.simulate(model, parameters, **how) for _ in range(animals - 1)]
    names = [f"sim{number:0{len(str(animals))}}" for number in range(1, animals + 1)]
    table = pd.concat(played, keys=names, names=["animal", None]).reset_index("animal")
    if task.name != DEFAULT_TASK:
        table.insert(1, "task", task.name)
    if "response_time" in table and table["response_time"].isna().all():
        del table["response_time"]
    return table.reset_index(drop=True)


def _reversal_rule(
    criterion: tuple[int, int] | None, between_sessions: int | None, protocol: str | Path | None
) -> ReversalRule | None:
    if [criterion, between_sessions, protocol].count(None) < 2:
        raise InputError("Give only one of --criterion, --between-sessions and --protocol.")
    if between_sessions is not None:
        return None
    if protocol is None:
        return ReversalRule(*criterion or ())
    from behaviour.protocols.load import load_protocol

    if (rule := load_protocol(protocol).reversal_rule) is None:
        raise InputError(
            f"The protocol {protocol} has no reversal rule. Use --criterion or --between-sessions."
        )
    return rule
