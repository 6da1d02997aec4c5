"""Checks of the main fits: per-trial values, simulated behaviour, and recovery."""

import hashlib
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from behaviour.fitting.cases import Case, make_cases
from behaviour.fitting.tables import Fitted, stack
from behaviour.fitting.units import KEYS
from flows.stages.fits.check_steps import check_case, recover_model
from flows.stages.fits.plan import Plan
from flows.stages.stage import Problem, Run, StageResult
from flows.study.intake import study_protocols
from flows.study.steps.step import Step


def check_fits(
    run: Run, result: StageResult, plan: Plan, main: Sequence[Fitted]
) -> dict[str, pd.DataFrame]:
    sessions, settings = run.tables["sessions"], run.study.settings
    rule_of = {each.name: each.reversal_rule for each in study_protocols(run.study)}
    rules = {
        s: rule_of.get(p) for s, p in zip(sessions["session_id"], sessions["protocol"], strict=True)
    }
    cases = make_cases(main, run.tables["trials"], rules, settings.sessions.up_to_reversal)
    tables = _simulate(run, result, plan, cases)
    keys = sessions[["session_id", *KEYS, "session"]]
    for name in tables.keys() & {"trial_values", "predicted_measures"}:
        tables[name] = tables[name].merge(keys, on="session_id", how="left")
    if settings.fitting.recovery_simulations:
        tables |= _recover(run, result, plan, cases)
    return tables


def _simulate(
    run: Run, result: StageResult, plan: Plan, cases: Sequence[Case]
) -> dict[str, pd.DataFrame]:
    steps = [
        Step(
            f"check the fit of {case.name}",
            check_case,
            {"spec": plan.specs[plan.main[0]], "case": case},
            # An animal's ID need not be safe as a folder's name.
            writes_to=run.study.derivatives
            / "fits"
            / hashlib.sha256(case.name.encode()).hexdigest()[:16],
        )
        for case in cases
    ]
    done = list(zip(cases, run.runner.run("check fits", steps), strict=True))
    result.problems += [Problem(f"check of {case.name}", d.error) for case, d in done if d.error]
    checked = [each for _, each in done if not each.error]
    if not checked:
        return {}
    values = [
        pq.ParquetFile(each.files["values.parquet"]).read(use_threads=False) for each in checked
    ]
    tables = stack({name: pd.DataFrame(c) for name, c in each.value.items()} for each in checked)
    return {"trial_values": pa.concat_tables(values).to_pandas(), **tables}


def _recover(
    run: Run, result: StageResult, plan: Plan, cases: Sequence[Case]
) -> dict[str, pd.DataFrame]:
    rivals = [plan.specs[model] for model, *how in plan.jobs if tuple(how) == plan.main[1:]]
    common = {
        "rivals": rivals,
        "method": plan.main[1],
        "cases": cases,
        "simulations": run.study.settings.fitting.recovery_simulations,
    }
    steps = [
        Step(
            f"recover {spec.name} in {plan.task.name}",
            recover_model,
            {"spec": spec, **common},
            isolated=True,
        )
        for spec in rivals
    ]
    done = run.runner.run("recover models", steps)
    result.problems += [Problem("recovery", e) for e in dict.fromkeys(d.error for d in done) if e]
    return stack(
        {name: pd.DataFrame(c).assign(task=plan.task.name) for name, c in each.value.items()}
        for each in done
        if not each.error
    )
