"""Whether sessions like a study's own can tell parameters, and models, apart."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, from_trials
from behaviour.fitting.comparison import share_lowest
from behaviour.fitting.map import maximum_log_likelihood
from behaviour.fitting.methods import bic, fit_all
from behaviour.fitting.replay import FittedAnimal
from behaviour.models.model import Model
from behaviour.models.parameters import to_scale

MAX_SIMULATIONS = 100_000


def recover(
    model: Model,
    rivals: Sequence[Model],
    method: str,
    animals: Sequence[FittedAnimal],
    *,
    simulations: int = 100,
    seed: int = 0,
    progress: Callable[[], None] | None = None,
) -> dict[str, pd.DataFrame]:
    """Fit `model` to real units, simulate those units from the estimates, and fit them again.

    Returns `recovery_draws` (each true value and its estimate), `recovery` (their agreement on
    the test scale) and `confusion` (how often `model` and each of its rivals has the lowest BIC).
    `progress` is called once for each model refitted.
    """
    if not 2 <= simulations <= MAX_SIMULATIONS:
        raise InputError(f"Ask for 2 to {MAX_SIMULATIONS:,} simulations, not {simulations}.")
    truths, units = _simulate(model, method, animals, simulations, np.random.default_rng(seed))
    fits, scores = {}, {}
    rivals = [each for each in rivals if each.explains == model.explains]
    for name, each in {each.name: each for each in (*rivals, model)}.items():
        fits[name] = fit_all(each, method, units)
        fitted = zip(fits[name], units, strict=True)
        scores[name] = [bic(fit, maximum_log_likelihood(fit, choices)) for fit, choices in fitted]
        if progress:
            progress()
    draws = pd.DataFrame(
        {"model": model.name, "simulation": number, "true": truth[row["parameter"]], **row}
        for number, (truth, fit) in enumerate(zip(truths, fits[model.name], strict=True), start=1)
        for row in fit.parameter_rows()
    )[["model", "simulation", "parameter", "scale", "true", "estimate", "identified"]]
    shares = share_lowest(pd.DataFrame(scores))
    return {
        "recovery_draws": draws,
        "recovery": pd.DataFrame(
            _agreement(rows) for _, rows in draws.groupby("parameter", sort=False)
        ),
        "confusion": pd.DataFrame(
            {"simulated": model.name, "fitted": shares.index, "share": shares.array}
        ),
    }


def _simulate(
    model: Model,
    method: str,
    animals: Sequence[FittedAnimal],
    count: int,
    random: np.random.Generator,
) -> tuple[list[dict[str, float]], list[Choices]]:
    """The real units take turns, in a random order."""
    real = [
        (animal, sessions)
        for animal in map(FittedAnimal.with_rules, animals)
        for sessions in animal.fits
    ]
    order = random.permutation(len(real))[:count]
    real = [real[index] for index in order]
    fits = fit_all(
        model,
        method,
        [_choices(model, animal, animal.trials_of(sessions)) for animal, sessions in real],
    )
    turns = [
        (c, replace(sessions, estimates=fit.estimates))
        for (c, sessions), fit in zip(real, fits, strict=True)
    ]
    truths: list[dict[str, float]] = []
    units: list[Choices] = []
    while turns and len(units) < count:
        animal, sessions = turns.pop(0)
        if (trials := animal.simulate(model, sessions, random)) is not None:
            truths.append(sessions.estimates)
            units.append(_choices(model, animal, trials.rename(columns={"session": "session_id"})))
            turns.append((animal, sessions))
    if not units:
        raise InputError(
            "Recovery plays the real sessions again, so it must know the better side of every "
            "trial. Give the trials a correct_side, or use a protocol that finds it."
        )
    return truths, units


def _choices(model: Model, animal: FittedAnimal, trials: pd.DataFrame) -> Choices:
    return from_trials(animal.analysed(trials), model.data_layout)


def _agreement(draws: pd.DataFrame) -> dict[str, Any]:
    first = draws.iloc[0]
    true, estimate = (to_scale(draws[column], first["scale"]) for column in ("true", "estimate"))
    varies = np.ptp(true) > 0 and np.ptp(estimate) > 0
    return {
        **first[["model", "parameter", "scale"]],
        "n": len(draws),
        "correlation": np.corrcoef(true, estimate)[0, 1] if varies else np.nan,
        "bias": np.mean(estimate - true),
        "rmse": np.sqrt(np.mean((estimate - true) ** 2)),
        "share_identified": draws["identified"].mean(),
    }
