"""Which protocols read a trial table, by its headings and its cells; or why none does."""

from collections.abc import Sequence

from behaviour.errors import InputError, file_error
from behaviour.names import find_name, listing, name_key, position_of, suggestion
from behaviour.protocols.load import load_protocol, shipped_names
from behaviour.protocols.plain import (
    PLAIN,
    REQUIRED,
    fitting_protocols,
    lacking_columns,
    nearly_fits,
    plain_columns,
    plain_protocol,
)
from behaviour.protocols.schema import RICH, Protocol
from behaviour.readers.coding import SIDE_WORDS
from behaviour.readers.rows import TextColumn
from behaviour.readers.table import SheetTable
from behaviour.tasks.record import DEFAULT_TASK, Task
from behaviour.tasks.registry import TASKS, get_task

NO_MACHINE_FILE = "It is not a K-Limbic, MED-PC or ABET II file"
_STARTER = "`rodent-pheno inspect FILE --starter` prints a new one to begin from."


def table_protocols(table: SheetTable, protocols: Sequence[Protocol]) -> list[Protocol]:
    """As `fitting_protocols`, but a plain table's cells say which tasks it holds."""
    fitting = fitting_protocols(table.names, protocols)
    if any(protocol.name != PLAIN for protocol in fitting):
        return [
            one for one in fitting if not any(_has_more_columns(other, one) for other in fitting)
        ]
    meant = {protocol.task for protocol in protocols if nearly_fits(protocol, table.names)}
    if meant and _holds(table, "choice", SIDE_WORDS):
        fitting = fitting_protocols(table.names, ())
    shown = _shown_tasks(table, fitting)
    return [] if any(plain.task in meant for plain in shown) else shown


def _has_more_columns(one: Protocol, other: Protocol) -> bool:
    """A table that has all the further columns of another task's protocol is of that task."""
    own, theirs = ({name_key(name) for name in p.named_columns()} for p in (one, other))
    return one.task != other.task and not (one.programs or other.programs) and own > theirs


def _holds(table: SheetTable, heading: str | None, labels: Sequence[str]) -> bool:
    place = position_of(heading, table.names) if heading else -1
    return bool(TextColumn.of(table.sheet.column(place, table.rows)).matches(labels).any())


def _shown_tasks(table: SheetTable, otherwise: list[Protocol]) -> list[Protocol]:
    """The plain protocols of the tasks that a table names, or whose words its choices are."""
    named = [name for name in TASKS if _holds(table, "task", [name])]
    # On its own, "reversal" may be a lab's word for one phase, beside "discrimination".
    if set(named) - {DEFAULT_TASK}:
        return [_plain_of_named_task(table, name) for name in named]
    tasks = [task for task in TASKS.values() if task.own_columns]
    if _holds(table, "choice", SIDE_WORDS):
        _refuse_sides(table, tasks)
        return otherwise
    shown = [
        plain
        for task in tasks
        if _speaks_of(table, task) and (plain := plain_protocol(table.names, task.name))
    ]
    if len(shown) > 1:
        raise file_error(
            "protocol_misfit",
            f"its columns suit the tasks {listing([each.task for each in shown])}. Add a column "
            "`task` that names the right one, or remove the other's columns.",
        )
    if shown:
        return shown
    if meant := [task for task in tasks if _holds(table, "choice", task.choices)]:
        raise _lacks_columns(table, meant)
    return otherwise


def _speaks_of(table: SheetTable, task: Task) -> bool:
    if RICH in task.choices and find_name(table.names, RICH) is not None:
        return True
    return any(_holds(table, heading, task.choices) for heading in ("choice", task.instructed_by))


def _refuse_sides(table: SheetTable, tasks: Sequence[Task]) -> None:
    """Choices of left and right would pass for reversal learning, whatever else the table shows."""
    for task in tasks:
        if _holds(table, task.instructed_by, task.choices) and not _holds(
            table, "task", [DEFAULT_TASK]
        ):
            words = " or ".join(task.choices)
            raise file_error(
                "protocol_misfit",
                f"`{task.instructed_by}` is {words}, as in the {task.name} task, but `choice` is a "
                f"side. Write the choices as {words}, or give `correct` in their place. If this is "
                f"reversal learning, add a column `task` that says {DEFAULT_TASK}.",
            )


def _plain_of_named_task(table: SheetTable, task: str) -> Protocol:
    if plain := plain_protocol(table.names, task, by_task=True):
        return plain
    raise _lacks_columns(table, [get_task(task)])


def _lacks_columns(table: SheetTable, tasks: Sequence[Task]) -> InputError:
    needs = [
        f"the {task.name} task needs "
        + listing([*REQUIRED, *(each.name for each in task.own_columns if each.required)])
        for task in tasks
    ]
    return file_error(
        "missing_column",
        f"found the columns {listing(table.names)}. In a plain table, {', and '.join(needs)}. "
        "Rename the columns, or write a protocol.",
    )


def numbered_columns(width: int) -> list[str]:
    """The names of the columns of a table that has no header."""
    return [str(n + 1) for n in range(width)]


def explain_misfit(table: SheetTable, protocols: Sequence[Protocol]) -> InputError:
    """Why no protocol reads a table, and what to do."""
    line = table.sheet.lines[max(table.rows[0] - 1, 0)]
    found = f"found the columns {listing(table.names)}."
    if table.names[0] == "1":
        found = f"found {len(table.names)} columns with no header."
    code, advice = _advice(table.names, [p for p in protocols if p.format == "table"])
    return file_error(code, f"{found} {advice}", line)


def _advice(names: list[str], given: Sequence[Protocol]) -> tuple[str, str]:
    if given:
        nearest = min(given, key=lambda p: (bool(p.columns), len(lacking_columns(p, names))))
        if nearest.columns:
            return "protocol_misfit", (
                f"The protocol {nearest.name!r} is for {len(nearest.columns)} columns with no "
                "header. Choose another protocol."
            )
        if lacking := lacking_columns(nearest, names):
            return "missing_column" if nearly_fits(nearest, names) else "not_a_session_file", (
                f"The protocol {nearest.name!r} also needs {listing(lacking)}."
                f"{suggestion(lacking[0], names)} Correct the protocol or the table."
            )
    for shipped in map(load_protocol, shipped_names()):
        has_its_width = names == numbered_columns(len(shipped.columns))
        if shipped.format == "table" and (has_its_width or not lacking_columns(shipped, names)):
            return "not_a_session_file", (
                f"It needs a protocol. The shipped one {shipped.name!r} would fit "
                f"({shipped.description}), and {_STARTER}"
            )
    lacking = [column for column in REQUIRED if column not in plain_columns(names)]
    return "missing_column" if len(lacking) == 1 else "not_a_session_file", (
        f"{NO_MACHINE_FILE}, and a plain trial table would also have {listing(lacking)}. Rename "
        f"the columns, or write a protocol: {_STARTER}"
    )
