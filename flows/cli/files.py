"""Commands that read session files. Each imports what it needs, so that `--help` is quick."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from flows.console import console

if TYPE_CHECKING:
    import pandas as pd

    from behaviour.readers.file import SessionFile

DateOrderOption = Annotated[
    Literal["day-first", "month-first"] | None,
    Parameter(help="How to read dates such as 01/02/2024, if the file does not settle it."),
]
FilesArgument = Annotated[list[Path], Parameter(help="Session files.", negative=())]
ProtocolOption = Annotated[
    list[str] | None,
    Parameter(help="A TOML file or a shipped protocol's name. May be repeated.", negative=()),
]
Switch = Annotated[bool, Parameter(negative=())]

_MAX_MESSAGES = 20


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
    from behaviour.protocols.load import protocol_path
    from behaviour.protocols.starter import starter_protocol
    from behaviour.readers import inspection
    from flows.study.tables.csv import print_csv

    contents = inspection.open_contents(file)
    if not (details or starter):
        sessions = inspection.list_sessions(contents, date_order)
        print_csv(sessions)
        _report([f"{file.name}: {note}" for note in sessions["note"].dropna().unique()])
        return int(bool(contents.problems))
    record = inspection.typical_session(contents, program)
    holds = inspection.list_details(contents, record)
    if starter and contents.protocol:
        sys.stdout.write(protocol_path(contents.protocol).read_text(encoding="utf-8"))
    elif starter:
        name = program or next(filter(None, contents.programs[record]), "")
        named = bool(contents.animals[record])
        sys.stdout.write(starter_protocol(contents.format, name, named, holds, task))
    else:
        print_csv(holds)
    return 0


def trials(
    files: FilesArgument, /, *, protocol: ProtocolOption = None, date_order: DateOrderOption = None
) -> int:
    """Print the trials of session files."""
    found, all_ok = read_sessions(files, protocol, date_order, every_trial=True)
    _print_with_sessions(found.trials, found)
    return int(not all_ok)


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
    import pandas as pd

    from behaviour.errors import InputError
    from behaviour.protocols.load import load_protocol, task_settings
    from behaviour.tasks.split import by_task

    found, all_ok = read_sessions(files, protocol, date_order, every_trial=every_trial)
    protocols = [load_protocol(name) for name in protocol or ()]
    keys = found.sessions.loc[found.sessions["status"] == "ok", ["session_id", "task", "protocol"]]
    tasks = list(by_task(found.trials.merge(keys, on="session_id")))
    if up_to_reversal is not None and not any(task.truncate for task, _ in tasks):
        raise InputError("These sessions have no reversals. Leave out --up-to-reversal.")
    tables = []
    for task, used in tasks:
        settings = task_settings(task, used["protocol"].unique(), protocols)
        flags = task.quality_flags(used, settings)
        _report([f"Flagged {row.session_id}: {row.reason}." for row in flags.itertuples()])
        if task.usable and not every_trial and not (usable := task.usable(used, settings)).all():
            _report([f"Left out {(~usable).sum()} trials outside the {task.name} task's limits."])
            used = used[usable]
        if task.truncate and up_to_reversal is not None:
            used = task.truncate(used, up_to_reversal)
        tables.append(task.measures(used, settings))
    _print_with_sessions(pd.concat(tables), found)
    return int(not all_ok)


def read_sessions(
    files: Sequence[Path],
    protocols: Sequence[str] | None,
    date_order: Literal["day-first", "month-first"] | None = None,
    *,
    every_trial: bool = False,
) -> tuple["SessionFile", bool]:
    """Read what can be read, say what was left out, and tell whether nothing failed.

    Trials that a table marks as not `included` are left out, unless `every_trial` is wanted.
    """
    from behaviour.errors import InputError
    from behaviour.protocols.load import load_protocol
    from behaviour.readers.sessions import read_files

    errors: list[InputError] = []

    def refuse(error: InputError) -> None:
        if len(files) == 1:
            raise error
        errors.append(error)
        console.print(str(error), style="red")

    loaded = [load_protocol(name) for name in protocols or ()]
    found = read_files(files, loaded, date_order=date_order, on_error=refuse)
    status = found.sessions["status"]
    failed = found.sessions[status == "failed"]
    _report([f"Failed {row.session_id}: {row.reason}" for row in failed.itertuples()], "red")
    left_out = found.sessions.loc[status.isin(["other_program", "duplicate"]), "reason"]
    _report([f"Sessions left out: {n}. {why}" for why, n in left_out.value_counts().items()])
    if not (status == "ok").any():
        advice = " Choose a protocol with --protocol; `inspect FILE --starter` begins a new one."
        raise InputError(f"No session could be read.{advice if len(left_out) else ''}")
    used = set(found.sessions["protocol"].dropna())
    if loaded and used.isdisjoint(protocol.name for protocol in loaded):
        raise InputError(
            f"The protocol {loaded[0].name!r} does not fit these files. Correct it, or leave out "
            f"--protocol to read them as {min(used)!r} tables."
        )
    if "included" in found.trials and not every_trial:
        kept = found.trials.pop("included").fillna(1) == 1
        _report([f"Left out {(~kept).sum():,} trials that are not `included`."] * (not kept.all()))
        found = found._replace(trials=found.trials[kept].reset_index(drop=True))
    return found, not errors and failed.empty


def _print_with_sessions(table: "pd.DataFrame", found: "SessionFile") -> None:
    """Each row repeats its session's keys and factors, so that it needs no join."""
    from flows.study.tables.csv import print_csv

    sessions = found.sessions[found.sessions["status"] == "ok"]
    factors = [factor for factor in found.factors if factor not in table]
    keys = ["session_id", "animal", "task", "timepoint", "session"]
    joined = table.merge(sessions[keys + factors], on="session_id", how="left")
    print_csv(joined[[*keys, *table.columns.drop("session_id"), *factors]])


def _report(messages: Sequence[str], style: str = "yellow") -> None:
    for message in messages[:_MAX_MESSAGES]:
        console.print(message, style=style)
    if len(messages) > _MAX_MESSAGES:
        console.print(f"And {len(messages) - _MAX_MESSAGES} more like these.", style=style)


COMMANDS: tuple[Callable[..., int | None] | App, ...] = (inspect, trials, measures)
