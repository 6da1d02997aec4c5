"""The text of `rodent-pheno status`."""

from collections.abc import Sequence

import pandas as pd
from rich.console import Console

from behaviour.readers.folders import visible_files
from flows.engine.stage import Problem
from flows.stages.status import Status, study_status
from flows.study.folder import Study

MAX_LINES = 20


def print_status(study: Study) -> bool:
    """Print the state of a study, and say whether its last run had problems."""
    out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    out.print(f"Study {study.name}", style="bold")
    status = study_status(study)
    if status.is_running:
        out.print("A run is in progress.")
    raw = visible_files(study.raw)
    out.print(
        f"Session files: {len(raw)} taken in, {len(visible_files(study.inbox))} in the inbox. "
        f"Scanned subjects: {len(list(study.bids.glob('sub-*/')))}."
    )
    record = status.record
    if record is None:
        out.print("There are no results yet. Make them with `rodent-pheno run`.")
        return False
    out.print(f"Last run: {record.finished:%Y-%m-%d %H:%M}. Report: {study.results}/report.html")
    print_out_of_date(status, out)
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


def print_out_of_date(status: Status, out: Console) -> None:
    if status.is_current:
        return
    reasons = status.reasons
    shown = ", ".join(reasons[:MAX_LINES])
    if len(reasons) > MAX_LINES:
        shown += f", and {len(reasons) - MAX_LINES} more"
    out.print(f"The results are out of date: {shown}.", style="yellow")
    if tables := status.out_of_date_tables:
        out.print(f"  This concerns the tables {', '.join(tables)}.")


def _print_statuses(out: Console, title: str, table: pd.DataFrame, name_column: str) -> None:
    if table.empty:
        return
    counts = ", ".join(f"{n} {status}" for status, n in table["status"].value_counts().items())
    out.print(f"{title}: {counts}", style="bold")
    noted = table[~table["status"].isin(("ok", "unused"))].sort_values(
        "status", key=lambda status: status == "flagged", kind="stable"
    )
    rows = zip(noted[name_column], noted["status"], noted["reason"], strict=True)
    _print_lines(out, [f"{name}: {status}. {reason}" for name, status, reason in rows])


def _print_lines(out: Console, lines: Sequence[str]) -> None:
    for line in lines[:MAX_LINES]:
        out.print(f"  {line}")
    if len(lines) > MAX_LINES:
        out.print(f"  and {len(lines) - MAX_LINES} more, which are in results/")
