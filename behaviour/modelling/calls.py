"""The functions that an executor runs for `grid`, `map` and `em` fits and for their checks.

A study keeps each result until the arguments, or the code that the function names, change. So
they take functions of a task and never its record, which would bring its captions and figures.
numba is imported only when one of them is called.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, refusal
from behaviour.fitting.histories import History
from behaviour.fitting.replay import FittedAnimal, as_fitted
from behaviour.modelling.specs import ModelSpec

Summary = dict[str, Any]
Tables = dict[str, pd.DataFrame]


def fit_unit(spec: ModelSpec, method: str, choices: Choices, held_out: bool) -> Summary:
    from behaviour.fitting.methods import summarise_one

    return summarise_one(spec.model, method, choices, spec.baseline, held_out)


def fit_population(spec: ModelSpec, units: Sequence[Choices]) -> list[Summary | str]:
    """Each unit's `em` summary, or why it could not take part."""
    from behaviour.fitting.methods import summarise_em

    reasons = _refusals(spec, units)
    usable = [choices for choices, reason in zip(units, reasons, strict=True) if not reason]
    summaries = iter(summarise_em(spec.model, usable, spec.baseline))
    return [reason or next(summaries) for reason in reasons]


def fit_history(spec: ModelSpec, history: History, held_out: bool) -> list[Summary]:
    from behaviour.fitting.one_pass import summarise_history

    return summarise_history(spec.model, history, spec.baseline, held_out)


def fit_histories(spec: ModelSpec, histories: Sequence[History]) -> list[Summary | str]:
    """As `fit_population`, for each condition of each history."""
    from behaviour.fitting.one_pass import summarise_histories

    reasons = _refusals(spec, [history.choices for history in histories])
    usable = [history for history, reason in zip(histories, reasons, strict=True) if not reason]
    summaries = iter(summarise_histories(spec.model, usable, spec.baseline))
    found: list[Summary | str] = []
    for history, reason in zip(histories, reasons, strict=True):
        found += [reason] * history.n_conditions if reason else next(summaries)
    return found


def _refusals(spec: ModelSpec, units: Sequence[Choices]) -> list[str | None]:
    reasons = [refusal(spec.model, choices) for choices in units]
    if reasons and all(reasons):
        raise InputError(reasons[0])
    return reasons


def profile_unit(spec: ModelSpec, choices: Choices) -> pd.DataFrame:
    from behaviour.fitting.grid import likelihood_profile

    return likelihood_profile(spec.model, choices)


def check_animal(spec: ModelSpec, animal: FittedAnimal, values: bool, simulations: bool) -> Tables:
    from behaviour.fitting.checks import predictive_checks, values_table

    tables = {"trial_values": values_table(spec.model, animal)} if values else {}
    return tables | predictive_checks(spec.model, animal) if simulations else tables


def count_response_times(spec: ModelSpec, animal: FittedAnimal) -> pd.DataFrame:
    from behaviour.fitting.checks import response_times_table

    return response_times_table(spec.model, animal)


def tabulate_fit(
    makers: Mapping[str, Callable[..., pd.DataFrame]],
    spec: ModelSpec,
    estimates: Mapping[str, float],
    trials: pd.DataFrame,
    settings: Any,
    seed: str,
) -> Tables:
    """A task's own tables. Each fit has its own draws, whichever other fits there are."""
    model, random = as_fitted(spec.model, estimates), np.random.default_rng([*seed.encode()])
    return {name: make(model, estimates, trials, settings, random) for name, make in makers.items()}


def compare_group_priors(
    spec: ModelSpec, units: Sequence[Choices], groups: Sequence[str]
) -> pd.DataFrame:
    from behaviour.fitting.em import compare_priors

    return compare_priors(spec.model, units, groups)


def recover_model(
    spec: ModelSpec,
    rivals: Sequence[ModelSpec],
    method: str,
    animals: Sequence[FittedAnimal],
    simulations: int,
    seed: int,
) -> Tables:
    from behaviour.fitting.recovery import recover

    models = [rival.model for rival in rivals]
    return recover(spec.model, models, method, animals, simulations=simulations, seed=seed)
