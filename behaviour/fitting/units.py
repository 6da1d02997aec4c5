"""What is fitted together: one session, or an animal's sessions pooled in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices
from behaviour.fitting.histories import History
from behaviour.models.model import Model

KEYS = ("animal", "task", "timepoint")
# False where the order of a time point's sessions, or of an animal's time points, is not known.
ORDER_COLUMNS = ("order_known", "timepoint_order_known")
EVERY_TIMEPOINT = "all"
# Fewer units than this say too little about the spread between animals for `em` to learn a prior.
MIN_EM_UNITS = 5


@dataclass(frozen=True)
class Unit:
    id: str
    kind: str  # "session", "timepoint" or "animal"
    session_ids: tuple[str, ...]
    # The keys, `session` and the factors, with None where its sessions differ. A covariate has its
    # mean over the sessions.
    columns: dict[str, Any]
    choices: Choices
    is_ordered: bool = True  # whether the order of its sessions is known
    # Where the animal's conditions take turns: all of their trials, and this unit's number there.
    history: History | None = None
    condition: int = 0

    def history_for(self, model: Model) -> History | None:
        """Its `history`, if what the model learns in other conditions reaches this one."""
        if self.history and (model.links_sessions or self.history.switches_within_sessions):
            return self.history
        return None

    def choices_for(self, model: Model) -> Choices:
        """What to fit where this unit is fitted alone: all that the model would learn from."""
        history = self.history_for(model)
        return history.scoring(self.condition) if history else self.choices


def histories_of(
    units: Sequence[Unit], model: Model | None = None
) -> list[tuple[History, list[Unit]]]:
    """The units by history, each at the place of its condition.

    A unit that has no history, or none that the `model` needs, or whose history has units that are
    not given, is a history of its own.
    """
    groups: dict[int, list[Unit]] = {}
    for unit in units:
        groups.setdefault(
            id((unit.history_for(model) if model else unit.history) or unit), []
        ).append(unit)
    found = []
    for members in groups.values():
        history = members[0].history
        if history and len(members) == history.n_conditions:
            found.append((history, sorted(members, key=lambda unit: unit.condition)))
            continue
        for unit in members:
            choices = unit.choices_for(model) if model else unit.choices
            found.append((History.of_one_condition(choices), [unit]))
    return found


def make_units(
    sessions: pd.DataFrame,
    choices: Mapping[str, Choices],
    kind: str,
    *,
    factors: Sequence[str] = (),
    conditions: Sequence[str] | None = None,
) -> list[Unit]:
    """Group sessions into the units that each get a fit of their own.

    Parameters
    ----------
    sessions
        A row per session, with `session_id`, `animal`, `task`, `timepoint`, `session` and the
        `factors`. For the kind "animal", an animal's rows must be in order of time.
    choices
        By session ID, as `by_session` gives them. Sessions that have none are passed over.
    kind
        "session" pools nothing, "timepoint" pools an animal's sessions within a time point, and
        "animal" pools them across time points.
    factors
        Further columns to keep. One that holds floats is a covariate.
    conditions
        Sessions are pooled only if they agree on these factors. By default, on all but covariates.

    Returns
    -------
    The units, each with its sessions in order.

    Examples
    --------
    >>> make_units(found.sessions, by_session(found.trials), "timepoint")  # doctest: +SKIP
    """
    covariates = [name for name in factors if sessions[name].dtype.kind == "f"]
    if conditions is None:
        conditions = [name for name in factors if name not in covariates]
    if unknown := [name for name in conditions if name not in factors]:
        raise InputError(
            f"Cannot keep sessions apart by {unknown[0]!r}: it is not a factor of the sessions. "
            f"They have: {', '.join(factors) or 'none'}."
        )
    sessions = sessions[sessions["session_id"].isin(choices)]
    table = sessions[["session_id", *KEYS, "session", *factors]]
    if kind == "animal":
        table = table.assign(timepoint=EVERY_TIMEPOINT, session=range(len(table)))
    table = table.sort_values([*KEYS, "session"], kind="stable").astype(object)
    names = ["session_id"] if kind == "session" else [*KEYS, *conditions]
    groups: dict[tuple, list[dict[str, Any]]] = {}
    for row in table.where(table.notna(), None).to_dict("records"):
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    unordered = unordered_sessions(sessions, kind)
    units = []
    for rows in groups.values():
        ids = tuple(row.pop("session_id") for row in rows)
        if kind == "session":
            units.append(Unit(ids[0], kind, ids, rows[0], choices[ids[0]]))
            continue
        columns = {
            name: _pooled([row[name] for row in rows], name in covariates) for name in rows[0]
        }
        pooled = np.concatenate([choices[each] for each in ids])
        is_ordered = len(unordered.intersection(ids)) < 2
        name = _pooled_id(columns, conditions, kind)
        units.append(Unit(name, kind, ids, columns | {"session": None}, pooled, is_ordered))
    return units


def unordered_sessions(sessions: pd.DataFrame, kind: str) -> set[str]:
    """The sessions whose place is not known. Any two in a unit of this kind leave it unordered."""
    marks = sessions.filter(ORDER_COLUMNS if kind == "animal" else ORDER_COLUMNS[:1])
    return set(sessions["session_id"][marks.eq(False).any(axis="columns")])


def _pooled(values: list[Any], is_covariate: bool) -> Any:
    if all(value == values[0] for value in values):
        return values[0]
    return fmean(value for value in values if value is not None) if is_covariate else None


def _pooled_id(columns: Mapping[str, Any], conditions: Sequence[str], kind: str) -> str:
    parts = [columns[key] for key in KEYS]
    parts += [f"{name}-{columns[name]}" for name in conditions if columns[name] is not None]
    return "_".join([*filter(None, parts), "pooled-animal" if kind == "animal" else "pooled"])
