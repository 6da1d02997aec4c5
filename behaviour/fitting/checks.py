"""Whether a fitted model behaves as the animal did."""

import numpy as np
import pandas as pd

from behaviour.fitting.cases import REPEATS, Case, Part
from behaviour.fitting.choices import from_trials, used_rows
from behaviour.fitting.prediction import trial_values
from behaviour.fitting.response_times import time_histogram
from behaviour.models.model import Model
from behaviour.tasks.record import get_task


def as_fitted(model: Model, estimates: dict[str, float]) -> Model:
    """A fit of one session has no carry-over."""
    return model if len(estimates) == len(model.names) else model.within_session


def values_table(model: Model, case: Case) -> pd.DataFrame:
    """`trial_values` for every choice that was fitted."""
    tables = []
    for part in case.parts:
        trials = case.analysed(case.trials_of(part))
        choices = from_trials(trials, model.layout)
        made = trials.loc[used_rows(trials, model.layout), ["session_id", "trial"]].reset_index(
            drop=True
        )
        values = trial_values(as_fitted(model, part.estimates), choices, part.estimates)
        tables.append(made.assign(fit_id=part.fit_id).join(values))
    return pd.concat(tables, ignore_index=True)


def response_times_table(model: Model, case: Case) -> pd.DataFrame:
    """A diffusion model's `time_histogram` for every fit."""
    tables = []
    for part in case.parts:
        choices = from_trials(case.analysed(case.trials_of(part)), model.layout)
        table = time_histogram(as_fitted(model, part.estimates), choices, part.estimates)
        table.insert(0, "fit_id", part.fit_id)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def simulate_part(
    model: Model, case: Case, part: Part, random: np.random.Generator, repeats: int = 1
) -> pd.DataFrame | None:
    """The part's whole sessions, played by the model at the part's estimates."""
    if (simulate_like := get_task(case.keys["task"]).simulate_like) is None:
        return None
    return simulate_like(
        as_fitted(model, part.estimates),
        part.estimates,
        case.trials_of(part),
        rule=part.rule,
        seed=random,
        repeats=repeats,
    )


def predictive_checks(model: Model, case: Case, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Each session's `predicted_measures` and the animal's `choice_curves`, real and simulated.

    Nothing if the sessions cannot be simulated, because the better side is not known.
    """
    task, case = get_task(case.keys["task"]), case.with_rules()
    ids = pd.Index(case.trials["session_id"].unique())
    simulated = _simulate_case(model, case, ids, seed)
    if simulated is None:
        return {}
    observed = case.trials.assign(session_id=ids.get_indexer(case.trials["session_id"]))
    # Run 0 is the animal itself.
    sources = {"observed": case.analysed(observed), "simulated": case.analysed(simulated)}
    real, played = (_session_measures(case, trials, ids) for trials in sources.values())
    spread = played.groupby(["session_id", "measure"])["value"].agg(
        simulated="mean", simulated_sd="std"
    )
    measures = real.rename(columns={"value": "observed"}).join(spread, on=["session_id", "measure"])
    fit_of = {session: part.fit_id for part in case.parts for session in part.session_ids}
    measures["fit_id"] = measures["session_id"].map(fit_of)
    replayed = measures["fit_id"].isin([part.fit_id for part in case.parts if part.rule is None])
    measures = measures[~(replayed & measures["measure"].isin(task.rule_measures))]
    tables = {
        "predicted_measures": measures[["session_id", "fit_id", "measure", "observed", *spread]]
    }
    if task.choice_curve:
        curves = [
            task.choice_curve(trials, trials["session_id"] // len(ids)).assign(source=source)
            for source, trials in sources.items()
        ]
        curve = pd.concat(curves, ignore_index=True).assign(**case.keys)
        tables["choice_curves"] = curve[[*case.keys, "source", "offset", "n", "value"]]
    return tables


def _simulate_case(model: Model, case: Case, ids: pd.Index, seed: int) -> pd.DataFrame | None:
    """`session_id` is run · sessions + the real session's place among `ids`, in that order."""
    # Each animal gets its own draws, which do not depend on which others there are.
    random = np.random.default_rng([seed, *case.name.encode()])
    tables = []
    for part in case.parts:
        trials = simulate_part(model, case, part, random, REPEATS)
        if trials is not None:
            repeat, index = np.divmod(trials["session"].to_numpy() - 1, len(part.session_ids))
            place = ids.get_indexer(part.session_ids)[index]
            tables.append(trials.assign(session_id=(repeat + 1) * len(ids) + place))
    if len(tables) < 2:
        return tables[0] if tables else None
    return pd.concat(tables).sort_values("session_id", kind="stable", ignore_index=True)


def _session_measures(case: Case, trials: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    task = get_task(case.keys["task"])
    table = task.measures(trials)
    table = table[table["block"].isna() & table["measure"].isin(task.checked_measures)]
    return table[["measure", "value"]].assign(session_id=ids.take(table["session_id"] % len(ids)))
