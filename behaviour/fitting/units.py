"""What is fitted together: one session, or an animal's sessions in a time point and condition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, lacks_rewards
from behaviour.models.trial import TWO_SIDES, Layout

KEYS = ("animal", "task", "timepoint")


@dataclass(frozen=True)
class Unit:
    id: str
    kind: str  # "session" or "timepoint"
    session_ids: tuple[str, ...]
    columns: dict[str, Any]  # the keys, `session`, and the factors; None where its sessions differ
    choices: Choices


def split_fittable(
    trials: pd.DataFrame, layout: Layout = TWO_SIDES
) -> tuple[pd.DataFrame, str | None]:
    """The trials of the sessions that record their rewards, and a message on the rest."""
    lacking = trials.loc[lacks_rewards(trials, layout), "session_id"].unique()
    if not len(lacking):
        return trials, None
    more = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
    return trials[~trials["session_id"].isin(lacking)], (
        f"Not fitted: {lacking[0]}{more}. A learning model needs rewards, and most are missing."
    )


def make_units(
    sessions: pd.DataFrame,
    choices: Mapping[str, Choices],
    kind: str,
    *,
    factors: Sequence[str] = (),
    conditions: Sequence[str] | None = None,
) -> list[Unit]:
    """The units of the `sessions` that have `choices`, each with its sessions in order.

    `sessions` has session_id, animal, task, timepoint, session and the `factors`. Sessions are
    pooled only if they agree on the `conditions`, which by default are all the factors.
    """
    conditions = factors if conditions is None else conditions
    if unknown := [name for name in conditions if name not in factors]:
        raise InputError(
            f"Cannot keep sessions apart by {unknown[0]!r}: it is not a factor of the sessions. "
            f"They have: {', '.join(factors) or 'none'}."
        )
    table = sessions.loc[
        sessions["session_id"].isin(choices), ["session_id", *KEYS, "session", *factors]
    ]
    table = table.sort_values([*KEYS, "session"], kind="stable").astype(object)
    groups: dict[tuple, list[dict[str, Any]]] = {}
    for row in table.where(table.notna(), None).to_dict("records"):
        names = ["session_id"] if kind == "session" else [*KEYS, *conditions]
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return [_unit(rows, kind, choices, conditions) for rows in groups.values()]


def _unit(
    rows: list[dict[str, Any]], kind: str, choices: Mapping[str, Choices], conditions: Sequence[str]
) -> Unit:
    ids = tuple(row.pop("session_id") for row in rows)
    columns = {
        name: value if all(row[name] == value for row in rows) else None
        for name, value in rows[0].items()
    }
    if kind == "session":
        return Unit(ids[0], kind, ids, columns, choices[ids[0]])
    parts = [columns[key] for key in KEYS]
    parts += [f"{name}-{columns[name]}" for name in conditions if columns[name] is not None]
    name = "_".join([*filter(None, parts), "pooled"])
    pooled = np.concatenate([choices[each] for each in ids])
    return Unit(name, kind, ids, columns | {"session": None}, pooled)
