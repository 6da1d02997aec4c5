"""Whether a fitted model behaves as the animal did."""

from dataclasses import replace

import numpy as np
import pandas as pd

from behaviour.fitting.choices import from_trials, used_rows
from behaviour.fitting.histories import History
from behaviour.fitting.prediction import history_values
from behaviour.fitting.replay import REPEATS, FittedAnimal, as_fitted
from behaviour.fitting.response_times import time_histogram
from behaviour.models.model import Model


def values_table(model: Model, animal: FittedAnimal) -> pd.DataFrame:
    """`trial_values` for every trial that was fitted, omissions aside."""
    tables, layout = [], model.data_layout
    for history, fits in animal.passes(model):
        if history:
            trials = animal.trials_of(replace(fits[0], session_ids=history.session_ids))
        else:
            trials = animal.analysed(animal.trials_of(fits[0]))
        run = history or History.of_one_condition(from_trials(trials, layout))
        estimates = [fit.estimates for fit in fits]
        keys = trials.filter(["session_id", "trial", "source_trial"])[used_rows(trials, layout)]
        keys["fit_id"] = np.array([fit.fit_id for fit in fits])[run.condition]
        values = history_values(as_fitted(model, estimates[0]), run, estimates)
        table = keys.reset_index(drop=True).join(values)
        if history and animal.cut:
            table = table.merge(animal.analysed(trials)[["session_id", "trial"]])
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def response_times_table(model: Model, animal: FittedAnimal) -> pd.DataFrame:
    """A diffusion model's `time_histogram` for every fit."""
    tables = []
    for fit in animal.fits:
        if fit.history and (model.links_sessions or animal.shares_sessions):
            choices = fit.history.scoring(fit.condition)
        else:
            choices = from_trials(animal.analysed(animal.trials_of(fit)), model.data_layout)
        table = time_histogram(as_fitted(model, fit.estimates), choices, fit.estimates)
        table.insert(0, "fit_id", fit.fit_id)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def predictive_checks(model: Model, animal: FittedAnimal, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Each session's `predicted_measures` and the animal's `choice_curves`, real and simulated.

    Nothing if the sessions cannot be simulated, because the better side is not known.
    """
    replay, animal = animal.replay, animal.with_rules()
    ids = pd.Index(animal.trials["session_id"].unique())
    simulated = _simulate_animal(model, animal, ids, seed)
    if replay is None or simulated is None:
        return {}
    observed = animal.trials.assign(session_id=ids.get_indexer(animal.trials["session_id"]))
    # Run 0 is the animal itself.
    sources = {"observed": animal.analysed(observed), "simulated": animal.analysed(simulated)}
    real, played = (_session_measures(animal, trials, ids) for trials in sources.values())
    spread = played.groupby(["session_id", "measure"])["value"].agg(
        simulated="mean", simulated_sd="std"
    )
    measures = real.rename(columns={"value": "observed"}).join(spread, on=["session_id", "measure"])
    fit_of = {session: fit.fit_id for fit in animal.fits for session in fit.session_ids}
    measures["fit_id"] = measures["session_id"].map(fit_of)
    replayed = measures["fit_id"].isin([fit.fit_id for fit in animal.fits if fit.rule is None])
    measures = measures[~(replayed & measures["measure"].isin(replay.rule_measures))]
    tables = {
        "predicted_measures": measures[["session_id", "fit_id", "measure", "observed", *spread]]
    }
    if replay.choice_curve:
        curves = [
            replay.choice_curve(trials, trials["session_id"] // len(ids)).assign(source=source)
            for source, trials in sources.items()
        ]
        curve = pd.concat(curves, ignore_index=True).assign(**animal.keys)
        tables["choice_curves"] = curve[[*animal.keys, "source", "offset", "n", "value"]]
    return tables


def _simulate_animal(
    model: Model, animal: FittedAnimal, ids: pd.Index, seed: int
) -> pd.DataFrame | None:
    """`session_id` is run · sessions + the real session's place among `ids`, in that order."""
    # Each animal gets its own draws, which do not depend on which others there are.
    random = np.random.default_rng([seed, *animal.name.encode()])
    tables = []
    for fit in animal.fits:
        trials = animal.simulate_in_turn(model, fit, random, REPEATS)
        if trials is not None:
            repeat, index = np.divmod(trials["session"].to_numpy() - 1, len(fit.session_ids))
            place = ids.get_indexer(fit.session_ids)[index]
            tables.append(trials.assign(session_id=(repeat + 1) * len(ids) + place))
    if len(tables) < 2:
        return tables[0] if tables else None
    return pd.concat(tables).sort_values("session_id", kind="stable", ignore_index=True)


def _session_measures(animal: FittedAnimal, trials: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    table = animal.compared_measures(trials)
    return table[["measure", "value"]].assign(session_id=ids.take(table["session_id"] % len(ids)))
