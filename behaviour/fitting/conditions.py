"""Units whose conditions take turns within an animal, from day to day or from trial to trial."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.fitting.choices import Choices
from behaviour.fitting.histories import MAX_CONDITIONS, History, scoring_only
from behaviour.fitting.units import KEYS, Unit, unordered_sessions

Codes = NDArray[np.int64]
# A unit, and which trials of each of its sessions are its own.
_Part = tuple[Unit, dict[str, NDArray[np.bool_]]]


def with_histories(
    units: Sequence[Unit],
    sessions: pd.DataFrame,
    choices: Mapping[str, Choices],
    trial_levels: pd.DataFrame,
    trial_codes: Mapping[str, Codes],
    new_task_with: Sequence[str] = (),
) -> list[Unit]:
    """Split units by their trials' conditions, and join those that take turns in a `history`.

    Parameters
    ----------
    units
        From `make_units`.
    sessions
        As for `make_units`, with each animal's in order of time.
    choices
        By session ID, every trial that the animal learned from, scored or not.
    trial_levels
        A row for each condition that a trial can have, and a column for each such factor.
    trial_codes
        By session ID, the row of `trial_levels` for each of its `choices`.
    new_task_with
        Factors that change what the choices mean, so that nothing learned carries across them.
    """
    place = {name: index for index, name in enumerate(sessions["session_id"])}
    unordered = unordered_sessions(sessions, units[0].kind) if units else set()
    together: dict[tuple, list[Unit]] = {}
    for unit in units:
        key = tuple(unit.columns.get(name) for name in (*KEYS, *new_task_with))
        together.setdefault((unit.id,) if unit.kind == "session" else key, []).append(unit)
    linked: dict[str, list[Unit]] = {unit.id: [] for unit in units}
    for group in together.values():
        ids = [name for unit in group for name in unit.session_ids]
        is_joined = len(unordered.intersection(ids)) < 2 and len(group) <= MAX_CONDITIONS
        for some in [group] if is_joined else [[unit] for unit in group]:
            parts = {unit.id: _split(unit, choices, trial_levels, trial_codes) for unit in some}
            made = iter(_link([part for own in parts.values() for part in own], choices, place))
            linked |= {name: [next(made) for _ in own] for name, own in parts.items()}
    return [unit for own in linked.values() for unit in own]


def _split(
    unit: Unit, choices: Mapping[str, Choices], levels: pd.DataFrame, codes: Mapping[str, Codes]
) -> list[_Part]:
    if levels.empty:
        return [(unit, {name: np.ones(len(choices[name]), bool) for name in unit.session_ids})]
    pooled, parts = np.concatenate([choices[name] for name in unit.session_ids]), []
    for code, level in enumerate(levels.astype(object).where(levels.notna(), None).to_numpy()):
        own = {name: codes[name] == code for name in unit.session_ids}
        scored = scoring_only(pooled, np.concatenate([*own.values()]))
        if scored["sign"].any():
            labels = dict(zip(levels.columns, level, strict=True))
            name = "_".join([unit.id, *(f"{k}-{v}" for k, v in labels.items() if v is not None)])
            part = replace(unit, id=name, columns=unit.columns | labels, choices=scored)
            parts.append((part, own))
    return parts


def _link(
    parts: Sequence[_Part], choices: Mapping[str, Choices], place: Mapping[str, int]
) -> list[Unit]:
    if len(parts) < 2:
        return [unit for unit, _ in parts]
    part_of = {name: np.full(len(choices[name]), -1) for _, own in parts for name in own}
    for index, (_, own) in enumerate(parts):
        for name, is_own in own.items():
            part_of[name][is_own] = index
    ids = tuple(sorted(part_of, key=place.__getitem__))
    owners = pd.Series(np.concatenate([part_of[name] for name in ids]))
    # A condition without a scored choice has no parameters, and borrows its neighbour's.
    condition, order = pd.factorize(owners.where(owners >= 0).ffill().bfill())
    history = History(np.concatenate([choices[name] for name in ids]), condition, ids)
    return [
        replace(unit, history=history, condition=order.get_loc(index))
        for index, (unit, _) in enumerate(parts)
    ]
