"""What `fit`, `recover` and `simulate` start from: the files' units, the models and the rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import by_session
from behaviour.fitting.units import Unit, make_units, split_fittable
from behaviour.models.catalogue import get_model
from behaviour.models.model import Model
from behaviour.models.trial import Layout
from behaviour.protocols.load import load_protocol, task_settings
from behaviour.tasks.record import Task, get_task
from behaviour.tasks.reversal.rule import ReversalRule
from flows.cli.files import read_sessions
from flows.console import console


@dataclass(frozen=True)
class Data:
    task: Task
    trials: pd.DataFrame  # whole sessions
    units: list[Unit]
    rules: dict[str, Any]
    cut: int
    all_ok: bool


def read(
    files: Sequence[Path],
    names: Sequence[str],
    *,
    protocols: Sequence[str] | None,
    date_order: Literal["day-first", "month-first"] | None,
    method: str,
    unit: str | None,
    conditions: Sequence[str] | None,
    cut: int | None,
    start_value: float | None = None,
) -> tuple[Data, list[Model]]:
    """The files' units, and the models of these `names`."""
    if start_value is not None and not 0 <= start_value <= 1:
        raise InputError(f"--start-value must be between 0 and 1, not {start_value:g}.")
    named = {name: get_model(name) for name in names if name != "all"}
    found, all_ok = read_sessions(files, protocols, date_order)
    sessions = found.sessions[found.sessions["status"] == "ok"]
    if len(tasks := sessions["task"].unique()) > 1:
        raise InputError(f"These files hold several tasks ({', '.join(tasks)}). Fit one at a time.")
    task = get_task(tasks[0]).as_run_in(found.trials)
    loaded = [load_protocol(name) for name in protocols or ()]
    if cut is not None and not task.truncate:
        raise InputError("These sessions have no reversals. Leave out --up-to-reversal.")
    every = dict.fromkeys(
        each for n in names for each in (task.models.compared if n == "all" else [n])
    )
    models = [(named.get(n) or get_model(n)).configured(start_value=start_value) for n in every]
    layout, settings = _layout(task, models), task_settings(task, sessions["protocol"], loaded)
    for misfit in filter(None, map(task.models.misfit, models)):
        console.print(misfit, style="yellow")
    trials, refusal = split_fittable(_usable(task, found.trials, settings), layout)
    if trials.empty:
        raise InputError(refusal or f"No trial lies within the {task.name} task's limits.")
    if refusal:
        console.print(refusal, style="red")
    analysed = task.truncate(trials, cut) if task.truncate and cut is not None else trials
    kind = unit or ("session" if method == "grid" else "timepoint")
    choices = by_session(analysed, layout)
    units = make_units(sessions, choices, kind, factors=found.factors, conditions=conditions)
    rule_of = {each.name: each.reversal_rule for each in loaded}
    rules = dict(zip(sessions["session_id"], map(rule_of.get, sessions["protocol"]), strict=True))
    if layout != models[0].layout:
        models = [replace(model, layout=layout) for model in models]
    return Data(task, trials, units, rules, cut or 0, all_ok and not refusal), models


def _layout(task: Task, models: Sequence[Model]) -> Layout:
    layout = get_model(task.models.baseline).layout
    for model in models:
        if model.layout != layout:
            raise InputError(
                f"{model.name} is not a model of the {task.name} task, which these files hold. "
                f"Choose from: {', '.join(task.models.compared)}."
            )
    # Diffusion without learning never looks at the rewards, and its files often have none.
    is_blind = all(model.response and not model.rule.reads for model in models)
    return replace(layout, feedback=False) if is_blind else layout


def _usable(task: Task, trials: pd.DataFrame, settings: Any) -> pd.DataFrame:
    if task.usable is None or (usable := task.usable(trials, settings)).all():
        return trials
    console.print(f"Left out {(~usable).sum():,} trials outside the {task.name} task's limits.")
    return trials[usable].reset_index(drop=True)


def with_likelihood(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The `parameters` table as `fit` prints it."""
    return tables["parameters"].join(tables["fits"].set_index("fit_id")["log_likelihood"], "fit_id")


def choose_rule(
    criterion: tuple[int, int] | None, between_sessions: int | None, protocol: str | None
) -> ReversalRule | None:
    if [criterion, between_sessions, protocol].count(None) < 2:
        raise InputError("Give only one of --criterion, --between-sessions and --protocol.")
    if protocol is None:
        return ReversalRule(*criterion or ()) if between_sessions is None else None
    if (rule := load_protocol(protocol).reversal_rule) is None:
        raise InputError(
            f"The protocol {protocol} has no reversal rule. Use --criterion or --between-sessions."
        )
    return rule
