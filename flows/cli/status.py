"""The text of `rodent-pheno status`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from rich.console import Console

from flows.engine.record import RunRecord, read_record
from flows.engine.sources import GONE, NEW, changed_sources
from flows.engine.stage import Problem
from flows.study.files import visible_files
from flows.study.folder import Study, is_running

MAX_LINES = 20


def print_status(study: Study) -> bool:
    """Print the state of a study, and say whether its last run had problems."""
    out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    out.print(f"Study {study.name}", style="bold")
    if is_running(study):
        out.print("A run is in progress.")
    raw = visible_files(study.raw)
    out.print(
        f"Session files: {len(raw)} taken in, {len(visible_files(study.inbox))} in the inbox. "
        f"Scanned subjects: {len(list(study.bids.glob('sub-*/')))}."
    )
    record = read_record(study)
    if record is None:
        out.print("There are no results yet. Make them with `rodent-pheno run`.")
        return False
    out.print(f"Last run: {record.finished:%Y-%m-%d %H:%M}. Report: {study.results}/report.html")
    changes = _changes_since(study, record, raw)
    if changes or "statistics" not in record.stages:
        out.print(f"The results are out of date: {', '.join(changes) or 'no statistics yet'}.")
    _print_statuses(out, "Sessions", study.result_table("sessions"), "session_id")
    _print_statuses(out, "Scans", study.result_table("scans"), "scan")
    if len(missing := study.result_table("missing_sessions")):
        out.print(f"Missing sessions: {len(missing)}", style="bold")
        _print_lines(
            out, [f"{r.animal}, {r.timepoint}: {r.expected}" for r in missing.itertuples()]
        )
    print_problems(record.problems, out)
    return bool(record.problems)


def print_problems(problems: Sequence[Problem], out: Console) -> None:
    if problems:
        out.print(f"Problems: {len(problems)}", style="bold red")
        _print_lines(out, [f"{problem.subject}: {problem.reason}" for problem in problems])


def _changes_since(study: Study, record: RunRecord, raw: Sequence[Path]) -> list[str]:
    changed = changed_sources(study, record, raw)
    counts = Counter(changed.values())
    stages = [stage for stage in record.stages.values() if stage.sources]
    # A run of one stage keeps only those others that the edits did not touch.
    latest = max(stages, key=lambda stage: stage.finished).sources
    edited = [name for name, how in changed.items() if how not in (NEW, GONE, latest.get(name))]
    changes = [f"{name} was edited" for name in edited]
    if counts[NEW]:
        changes.append(f"session files not yet read: {counts[NEW]}")
    if counts[GONE]:
        changes.append(f"files removed: {counts[GONE]}")
    # Scans are too large to read again here.
    for folder in (study.atlas, study.bids):
        since = record.finished.timestamp() + 1
        if any(path.stat().st_mtime > since for path in visible_files(folder)):
            changes.append(f"{folder.name}/ has changed")
    return changes


def _print_statuses(out: Console, title: str, table: pd.DataFrame, name_column: str) -> None:
    if table.empty:
        return
    counts = ", ".join(f"{n} {status}" for status, n in table["status"].value_counts().items())
    out.print(f"{title}: {counts}", style="bold")
    noted = table[table["status"] != "ok"].sort_values(
        "status", key=lambda status: status == "flagged", kind="stable"
    )
    rows = zip(noted[name_column], noted["status"], noted["reason"], strict=True)
    _print_lines(out, [f"{name}: {status}. {reason}" for name, status, reason in rows])


def _print_lines(out: Console, lines: Sequence[str]) -> None:
    for line in lines[:MAX_LINES]:
        out.print(f"  {line}")
    if len(lines) > MAX_LINES:
        out.print(f"  and {len(lines) - MAX_LINES} more, which are in results/")
