"""An animal's trials at one time point, with what a check needs to play them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from behaviour.fitting.tables import Fitted
from behaviour.fitting.units import KEYS
from behaviour.tasks.record import get_task

REPEATS = 20  # simulations of each session in a check


@dataclass(frozen=True)
class Part:
    """The sessions of one fit."""

    fit_id: str
    session_ids: tuple[str, ...]
    estimates: dict[str, float]
    rule: Any  # when the task's contingencies change, if its protocol says


@dataclass(frozen=True)
class Case:
    """`trials` holds whole sessions in order. They were fitted up to reversal `cut`, if not 0."""

    keys: dict[str, Any]  # animal, task and timepoint
    trials: pd.DataFrame
    parts: tuple[Part, ...]
    cut: int

    @property
    def name(self) -> str:
        return " ".join(filter(None, self.keys.values()))

    def with_rules(self) -> "Case":
        """Where no protocol states a rule, the one that the trials follow, if there is one."""
        find_rule = get_task(self.keys["task"]).find_rule
        if find_rule is None or all(part.rule for part in self.parts):
            return self
        found = find_rule(self.trials)
        return replace(self, parts=tuple(replace(p, rule=p.rule or found) for p in self.parts))

    def trials_of(self, part: Part) -> pd.DataFrame:
        whole = len(self.parts) == 1
        return (
            self.trials if whole else self.trials[self.trials["session_id"].isin(part.session_ids)]
        )

    def analysed(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Real or simulated trials, cut as the real ones were."""
        truncate = get_task(self.keys["task"]).truncate
        return truncate(trials, self.cut) if truncate and self.cut else trials


def make_cases(
    fitted: Sequence[Fitted], trials: pd.DataFrame, rules: Mapping[str, Any], cut: int = 0
) -> list[Case]:
    """`fitted` holds one model's fits by one method. `rules` is by session ID.

    The sessions of an animal must be in order in `trials`.
    """
    rows_of = trials.groupby("session_id", sort=False).indices
    groups: dict[tuple, list[Part]] = {}
    for each in fitted:
        ids = each.unit.session_ids
        part = Part(each.id, ids, each.estimates, rules.get(ids[0]))
        groups.setdefault(tuple(each.unit.columns[key] for key in KEYS), []).append(part)
    columns_of = {
        task: trials[trials.columns.intersection(["session_id", *get_task(task).trial_columns])]
        for task in {each.unit.columns["task"] for each in fitted}
    }
    cases = []
    for key, parts in groups.items():
        keys = dict(zip(KEYS, key, strict=True))
        rows = np.sort(np.concatenate([rows_of[s] for part in parts for s in part.session_ids]))
        own = columns_of[keys["task"]].take(rows)
        own.index = pd.RangeIndex(len(rows))
        cases.append(Case(keys, own, tuple(parts), cut))
    return cases
