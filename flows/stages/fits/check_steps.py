"""The work of checking fits, done in worker processes."""

from collections.abc import Sequence
from pathlib import Path

from behaviour.fitting.cases import Case
from flows.stages.fits.spec import ModelSpec

Columns = dict[str, list]


def check_case(spec: ModelSpec, case: Case, out: Path) -> dict[str, Columns]:
    from behaviour.fitting.checks import predictive_checks, values_table

    values_table(spec.model, case).to_parquet(out / "values.parquet", index=False)
    tables = predictive_checks(spec.model, case)
    return {name: table.to_dict("list") for name, table in tables.items()}


def recover_model(
    spec: ModelSpec,
    rivals: Sequence[ModelSpec],
    method: str,
    cases: Sequence[Case],
    simulations: int,
) -> dict[str, Columns]:
    from behaviour.fitting.recovery import recover

    models = [rival.model for rival in rivals]
    tables = recover(spec.model, models, method, cases, simulations=simulations)
    return {name: table.to_dict("list") for name, table in tables.items()}
