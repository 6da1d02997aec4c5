"""The work of checking fits, done in worker processes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from behaviour.fitting.choices import Choices
from behaviour.fitting.replay import FittedAnimal
from behaviour.tasks.registry import get_task
from flows.stages.fits.spec import ModelSpec

Columns = dict[str, list]


def check_case(spec: ModelSpec, case: FittedAnimal, out: Path) -> dict[str, Columns]:
    from behaviour.fitting.checks import predictive_checks, values_table

    if get_task(case.keys["task"]).has_reversals:
        values_table(spec.model, case).to_parquet(out / "values.parquet", index=False)
    tables = predictive_checks(spec.model, case)
    return {name: table.to_dict("list") for name, table in tables.items()}


def count_response_times(spec: ModelSpec, case: FittedAnimal) -> Columns:
    from behaviour.fitting.checks import response_times_table

    return dict(response_times_table(spec.model, case).assign(**case.keys).to_dict("list"))


def tabulate_fit(
    task: str,
    spec: ModelSpec,
    estimates: Mapping[str, float],
    trials: pd.DataFrame,
    settings: BaseModel,
    seed: str,
    out: Path,
) -> None:
    """Each fit has draws of its own, which do not depend on which others there are."""
    from behaviour.fitting.replay import as_fitted

    model, random = as_fitted(spec.model, dict(estimates)), np.random.default_rng([*seed.encode()])
    for table in get_task(task).own_tables:
        if table.per == "fit":
            rows = table.make(model, estimates, trials.reset_index(drop=True), settings, random)
            rows.to_parquet(out / f"{table.name}.parquet", index=False)


def compare_group_priors(
    spec: ModelSpec, units: Sequence[Choices], groups: Sequence[str]
) -> Columns:
    from behaviour.fitting.group_priors import compare_priors

    return dict(compare_priors(spec.model, units, groups).to_dict("list"))


def recover_model(
    spec: ModelSpec,
    rivals: Sequence[ModelSpec],
    method: str,
    cases: Sequence[FittedAnimal],
    simulations: int,
) -> dict[str, Columns]:
    from behaviour.fitting.recovery import recover

    models = [rival.model for rival in rivals]
    tables = recover(spec.model, models, method, cases, simulations=simulations)
    return {name: table.to_dict("list") for name, table in tables.items()}
