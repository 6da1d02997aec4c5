"""decisions.csv: what people decided, with who, when and why. It is only ever appended to."""

import getpass
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

import pandas as pd
from filelock import FileLock

from behaviour.readers.table import read_table
from flows.errors import StudyError
from flows.study.files import write_text
from flows.study.folder import Study
from flows.study.tables.csv import as_csv, from_cell

Action = Literal["exclude", "include", "rename"]
COLUMNS = ("when", "who", "action", "target", "value", "reason")


@dataclass(frozen=True)
class Decisions:
    """The latest decision about each target: a session ID, a scan ID or an animal."""

    excluded: dict[str, str] = field(default_factory=dict)
    """The reason for each exclusion."""
    included: frozenset[str] = frozenset()
    """What a person has accepted, whatever the automatic checks say."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The right animal for each session whose ID was mistyped."""

    def exclusion(self, *targets: str) -> str | None:
        """Why the first of `targets` that was decided on is excluded. Name the narrowest first."""
        for target in targets:
            if target in self.included:
                return None
            if target in self.excluded:
                return self.excluded[target]
        return None

    @property
    def targets(self) -> set[str]:
        """What is excluded or renamed, and not since included."""
        return {*self.excluded, *self.renamed} - self.included


def read_decisions(study: Study) -> Decisions:
    excluded: dict[str, str] = {}
    included: set[str] = set()
    renamed: dict[str, str] = {}
    for line, who, action, target, value, reason in _read_rows(study).itertuples():
        if action not in get_args(Action) or not target or (action == "rename" and not value):
            raise StudyError(
                f"decisions.csv, line {line}: a decision needs an action (exclude, include or "
                "rename), a target and, to rename, the right animal as its value."
            )
        if action == "rename":
            renamed[target] = value
        elif action == "exclude":
            excluded[target] = f"Excluded by {who}: {reason}"
            included.discard(target)
        elif excluded.pop(target, None) is None:  # Undoing an exclusion overrules no check.
            included.add(target)
    return Decisions(excluded, frozenset(included), renamed)


def record_decision(
    study: Study, action: Action, target: str, reason: str, value: str = "", who: str = ""
) -> None:
    if not reason.strip():
        raise StudyError("A decision needs a reason.")
    when = datetime.now().astimezone().isoformat(timespec="seconds")
    cells = (when, who or getpass.getuser(), action, target, value, " ".join(reason.split()))
    study.state.mkdir(exist_ok=True)
    with FileLock(study.state / "decisions.lock"):
        is_new = not study.decisions.exists()
        earlier = "" if is_new else study.decisions.read_text(encoding="utf-8").rstrip("\n") + "\n"
        if earlier and not earlier.lstrip("\ufeff").startswith(",".join(COLUMNS)):
            raise StudyError(
                f"decisions.csv must begin with the line {','.join(COLUMNS)}. "
                "If a spreadsheet changed it, save it again with commas."
            )
        row = as_csv(pd.DataFrame([cells], columns=COLUMNS), header=is_new)
        write_text(study.decisions, earlier + row)


def _read_rows(study: Study) -> pd.DataFrame:
    columns = [name for name in COLUMNS if name != "when"]
    if not study.decisions.exists():
        return pd.DataFrame(columns=columns)
    rows = read_table(study.decisions, expected=COLUMNS).rename(columns=str.lower)
    rows = rows.reindex(columns=columns).astype("str").fillna("").map(from_cell)
    return rows.assign(action=rows["action"].astype("str").str.lower())
