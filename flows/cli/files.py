"""Commands that read session files. Each imports what it needs, so that `--help` is quick."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from behaviour.reasons import first_messages
from flows.console import console

if TYPE_CHECKING:
    from behaviour.readers.sessions import FoundSessions

DateOrderOption = Annotated[
    Literal["day-first", "month-first"] | None,
    Parameter(help="How to read dates such as 01/02/2024, if the file does not settle it."),
]
FilesArgument = Annotated[
    list[Path], Parameter(help="Session files, or folders of them.", negative=())
]
ProtocolOption = Annotated[
    list[str] | None,
    Parameter(help="A TOML file or a shipped protocol's name. May be repeated.", negative=()),
]
Switch = Annotated[bool, Parameter(negative=())]


def inspect(
    file: Path,
    /,
    *,
    details: Switch = False,
    starter: Switch = False,
    task: str = "reversal",
    program: str | None = None,
    date_order: DateOrderOption = None,
) -> int:
    """List the sessions in a file, with no protocol needed.

    Parameters
    ----------
    file
        A K-Limbic, MED-PC or ABET II file, a human reward task file, or a table.
    details
        List one session's fields and its columns, arrays or events instead.
    starter
        Print a protocol to begin from instead.
    task
        The task that --starter is for: reversal, reward, pavlovian or choice-value.
    program
        The program that --details and --starter describe. By default, the commonest.
    """
    from behaviour.readers.inspection import inspect_file
    from flows.study.tables.csv import print_csv

    found = inspect_file(file)
    if starter:
        sys.stdout.write(found.starter(program, task))
    elif details:
        print_csv(found.details(program))
    else:
        sessions = found.sessions(date_order)
        print_csv(sessions)
        _report([f"{file.name}: {note}" for note in sessions["note"].dropna().unique()])
        return int(found.is_damaged)
    return 0


def trials(
    files: FilesArgument, /, *, protocol: ProtocolOption = None, date_order: DateOrderOption = None
) -> int:
    """Print the trials of session files."""
    from behaviour.sessions.trials import SETTINGS_COLUMN
    from flows.study.tables.csv import print_csv

    found = read_and_report(files, protocol, date_order, every_trial=True)
    print_csv(found.trials.drop(columns=SETTINGS_COLUMN, errors="ignore"))
    return int(bool(found.problems))


def measures(
    files: FilesArgument,
    /,
    *,
    protocol: ProtocolOption = None,
    date_order: DateOrderOption = None,
    up_to_reversal: int | None = None,
    every_trial: Switch = False,
) -> int:
    """Print the conventional measures of each session and block.

    Parameters
    ----------
    up_to_reversal
        Use each session only as far as this reversal.
    every_trial
        Also use the trials that a table marks as not `included`, and those outside a task's limits.
    """
    import behaviour
    from flows.study.tables.csv import print_csv

    found, notes = read_and_report(files, protocol, date_order, every_trial=True), list[str]()
    table = behaviour.measures(
        found.trials, up_to_reversal=up_to_reversal, every_trial=every_trial, on_note=notes.append
    )
    _report(notes)
    print_csv(table)
    return int(bool(found.problems))


def read_and_report(
    files: Sequence[Path],
    protocols: Sequence[str] | None,
    date_order: Literal["day-first", "month-first"] | None = None,
    *,
    every_trial: bool = False,
) -> "FoundSessions":
    """`behaviour.read_sessions`, with its problems and notes printed to standard error."""
    import behaviour

    found = behaviour.read_sessions(
        files, protocols, date_order=date_order, every_trial=every_trial, quiet=True
    )
    _report(found.problems, "red")
    for note in found.notes:
        console.print(note, style="yellow")
    return found


def _report(messages: Sequence[str], style: str = "yellow") -> None:
    for message in first_messages(messages):
        console.print(message, style=style)


COMMANDS: tuple[Callable[..., int | None] | App, ...] = (inspect, trials, measures)
