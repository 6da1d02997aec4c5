"""decisions.csv: what people decided, with who, when and why. It is only ever appended to."""

import csv
import getpass
import io
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

import pandas as pd
from filelock import FileLock

from behaviour.errors import InputError
from behaviour.names import find_name
from behaviour.readers.dates import parse_dates
from behaviour.readers.sheet import sheet_of_text
from behaviour.readers.table import find_table
from behaviour.readers.user_tables import animal_headings, read_user_table
from behaviour.sessions.decisions import Decision
from behaviour.source import read_content
from flows.errors import StudyError
from flows.study.files import atomic_path
from flows.study.folder import Study
from flows.study.tables.csv import from_cell, to_cell

Action = Literal["exclude", "include", "rename", "confirm", "withdraw", "undo"]
COLUMNS = ("when", "who", "action", "target", "value", "reason")
# In `target`, this joins a session's ID to its source. An older file so needs no new column.
_FROM = " @ "
# What the file can be in once a spreadsheet has saved it.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_BEGINNING = datetime(1900, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Decisions:
    """The latest decision about each target: a session ID, a scan ID, an animal or a file."""

    exclusions: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Who excluded each target, and why."""
    included: frozenset[str] = frozenset()
    """What a person has accepted, whatever the automatic checks say."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The right animal for each session whose ID was mistyped."""
    withdrawn: dict[str, Decision] = field(default_factory=dict)
    """The files in raw/ that are out of the analysis."""
    rows: tuple[Decision, ...] = ()
    """Every decision that was not undone, in order of time. Sessions go by these."""

    @property
    def excluded(self) -> dict[str, str]:
        """A sentence on each exclusion."""
        return {key: f"Excluded by {who}: {why}" for key, (who, why) in self.exclusions.items()}

    def exclusion(self, *targets: str) -> str | None:
        """Why the first of `targets` that was decided on is excluded. Name the narrowest first."""
        for target in targets:
            if target in self.included:
                return None
            if target in self.exclusions:
                return self.excluded[target]
        return None

    @property
    def targets(self) -> set[str]:
        """What is excluded or renamed, and not since included."""
        return {*self.exclusions, *self.renamed} - self.included


def read_decisions(study: Study) -> Decisions:
    """The decisions that stand. They count in order of time, however the rows are sorted."""
    exclusions: dict[str, tuple[str, str]] = {}
    included: set[str] = set()
    renamed: dict[str, str] = {}
    withdrawn: dict[str, Decision] = {}
    rows = _not_undone(study)
    for row in rows:
        if row.action == "rename":
            renamed[row.target] = row.value
        elif row.action == "withdraw":
            withdrawn[row.target] = row
            included.discard(row.target)
        elif row.action == "exclude":
            exclusions[row.target] = row.who, row.reason
            included.discard(row.target)
        elif row.action == "include":
            lifted = exclusions.pop(row.target, None) or withdrawn.pop(row.target, None)
            if not lifted:  # Undoing an exclusion overrules no check.
                included.add(row.target)
    return Decisions(exclusions, frozenset(included), renamed, withdrawn, tuple(rows))


def current_user() -> str:
    """The name of whoever is logged in. A container's user may have none."""
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "unknown"


def _not_undone(study: Study) -> list[Decision]:
    """An `undo` takes back its target's latest decision of the kind that its value names."""
    rows: list[Decision] = []
    for line, when, who, action, cell, value, reason in _read_rows(study).itertuples():
        if action not in get_args(Action) or not cell or (action == "rename" and not value):
            raise StudyError(
                f"decisions.csv, line {line}: a decision needs an action (such as exclude, include "
                "or rename), a target and, to rename, the right animal as its value."
            )
        target, source = _split_target(cell)
        if action != "undo":
            rows.append(Decision(line, when, who, action, target, value, reason, source))
        elif same := [r for r in rows if (r.action, r.target, r.source) == (value, target, source)]:
            rows.remove(same[-1])
    return rows


def _split_target(cell: str) -> tuple[str, str]:
    target, found, source = cell.partition(f"{_FROM}raw/")
    return (cell, "") if cell.startswith("raw/") or not found else (target, f"raw/{source}")


def record_decision(
    study: Study,
    action: Action,
    target: str,
    reason: str,
    value: str = "",
    who: str = "",
    source: str = "",
) -> None:
    """Add a row, in the separator, encoding and order of columns that the file already has.

    `source` binds a decision about a session to that session, whatever becomes of its ID.
    """
    if not reason.strip():
        raise StudyError("A decision needs a reason.")
    study.state.mkdir(exist_ok=True)
    with FileLock(study.state / "decisions.lock"):
        rows = _read_rows(study)
        # Two decisions about one target never share a time, so that their order survives a sort.
        later = [
            when + timedelta(seconds=1)
            for when, cell in zip(rows["when"], rows["target"], strict=True)
            if {target, source} & set(_split_target(cell)) - {""}
        ]
        when = max([datetime.now(UTC), *later]).astimezone().isoformat(timespec="seconds")
        cell = f"{target}{_FROM}{source}" if source else target
        cells = (when, who or current_user(), action, cell, value, " ".join(reason.split()))
        content = _with_row(study, dict(zip(COLUMNS, cells, strict=True)))
        with atomic_path(study.decisions) as partial:
            partial.write_bytes(content)


def _saved_bytes(study: Study) -> bytes:
    """Nothing for a file that is absent, or that was emptied."""
    saved = study.decisions.read_bytes() if study.decisions.exists() else b""
    return saved if saved.removeprefix(b"\xef\xbb\xbf").strip() else b""


def _read_rows(study: Study) -> pd.DataFrame:
    """The `COLUMNS` of each decision, indexed by its line and in order of time."""
    if not _saved_bytes(study):
        return pd.DataFrame(columns=COLUMNS)
    rows = read_user_table(study.decisions, COLUMNS)
    if "target" not in rows:
        rows = rows.rename(columns={"animal": "target"})
    rows = rows.reindex(columns=COLUMNS).astype("str").fillna("").map(from_cell)
    times, latest = [], _BEGINNING
    for text in rows["when"]:
        times.append(_decision_time(text, latest, study))
        latest = max(latest, times[-1])
    rows["when"] = pd.Series(times, index=rows.index, dtype=object)
    rows["action"] = rows["action"].astype("str").str.lower()
    return rows.sort_values("when", kind="stable")


def _decision_time(text: str, latest_above: datetime, study: Study) -> datetime:
    """A row typed with no time, or with a day alone, comes after the rows above it if it can."""
    when = None
    with suppress(InputError):
        (when,) = parse_dates([text], study.settings.sessions.date_order).tolist()
    if when is None:
        return latest_above
    with suppress(ValueError):
        when = datetime.fromisoformat(text)  # which keeps the time zone
    when = when.astimezone(UTC)
    if ":" in text:
        return when
    return min(max(when, latest_above), when + timedelta(days=1, seconds=-1))


def _with_row(study: Study, cells: dict[str, str]) -> bytes:
    """The file's bytes with one more row."""
    saved, name = _saved_bytes(study), study.decisions.name
    text = read_content(study.decisions) if saved else ",".join(COLUMNS) + "\n"
    if isinstance(text, bytes):
        raise StudyError(f"{name} was saved as a workbook. Save it again as CSV.")
    table = find_table(sheet_of_text(text), COLUMNS)
    row = [""] * len(table.names)
    for column, cell in cells.items():
        heading = find_name(table.names, column)
        if heading is None and column == "target":
            heading = next(iter(animal_headings(table.names)), None)
        if heading is not None:
            row[table.names.index(heading)] = to_cell(cell)
        elif cell:
            raise StudyError(
                f"{name} has no column {column!r}. Give it the headings {', '.join(COLUMNS)}."
            )
    newline = "\r\n" if "\r\n" in text else "\n"
    added = io.StringIO()
    if not text.endswith(("\n", "\r")):
        added.write(newline)
    csv.writer(added, delimiter=table.sheet.delimiter, lineterminator=newline).writerow(row)
    for encoding in _ENCODINGS:
        with suppress(UnicodeEncodeError):
            if (content := (text + added.getvalue()).encode(encoding)).startswith(saved):
                return content
    # The code page lacks a letter of the new row. A spreadsheet knows UTF-8 by its first bytes.
    return (text + added.getvalue()).encode("utf-8-sig")
