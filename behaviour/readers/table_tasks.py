"""Which task a trial table is of, by the protocols that fit it or by its own cells."""

from collections.abc import Sequence

from behaviour.errors import InputError
from behaviour.protocols.plain import PLAIN, REQUIRED, plain_protocol
from behaviour.protocols.schema import Protocol
from behaviour.protocols.task_keys import RICH
from behaviour.readers.cells import Column, position_of
from behaviour.readers.table import Table
from behaviour.readers.trial_table import all_but_fits, fitting_protocols
from behaviour.readers.values import find_name, listing, name_key
from behaviour.tasks.record import DEFAULT_TASK, TASK_NAMES, Task, get_task

_SIDE_WORDS = ("left", "right", "l", "r")


def table_protocols(table: Table, protocols: Sequence[Protocol]) -> list[Protocol]:
    """As `fitting_protocols`, but a plain table's cells say which tasks it holds."""
    fitting = fitting_protocols(table.names, protocols)
    if any(protocol.name != PLAIN for protocol in fitting):
        return [one for one in fitting if not any(_outdoes(other, one) for other in fitting)]
    meant = {protocol.task for protocol in protocols if all_but_fits(protocol, table.names)}
    if meant and _holds(table, "choice", _SIDE_WORDS):
        fitting = fitting_protocols(table.names, ())
    shown = _shown_tasks(table, fitting)
    return [] if any(plain.task in meant for plain in shown) else shown


def _outdoes(one: Protocol, other: Protocol) -> bool:
    """A table that has all the further columns of another task's protocol is of that task."""
    own, theirs = ({name_key(name) for name in p.named_columns()} for p in (one, other))
    return one.task != other.task and not (one.programs or other.programs) and own > theirs


def _holds(table: Table, heading: str | None, labels: Sequence[str]) -> bool:
    place = position_of(heading, table.names) if heading else -1
    return bool(Column.of(table.grid.column(place, table.rows)).matches(labels).any())


def _shown_tasks(table: Table, otherwise: list[Protocol]) -> list[Protocol]:
    """The plain protocols of the tasks that a table names, or whose words its choices are."""
    named = [name for name in TASK_NAMES if _holds(table, "task", [name])]
    # On its own, "reversal" may be a lab's word for one phase, beside "discrimination".
    if set(named) - {DEFAULT_TASK}:
        return [_plain_of_named_task(table, name) for name in named]
    tasks = [task for task in map(get_task, TASK_NAMES) if task.own_columns]
    if _holds(table, "choice", _SIDE_WORDS):
        _refuse_sides(table, tasks)
        return otherwise
    shown = [
        plain
        for task in tasks
        if _speaks_of(table, task) and (plain := plain_protocol(table.names, task.name))
    ]
    if len(shown) > 1:
        raise InputError(
            f"its columns suit the tasks {listing([each.task for each in shown])}. Add a column "
            "`task` that names the right one, or remove the other's columns."
        )
    if shown:
        return shown
    if meant := [task for task in tasks if _holds(table, "choice", task.choices)]:
        raise _lacks_columns(table, meant)
    return otherwise


def _speaks_of(table: Table, task: Task) -> bool:
    if RICH in task.choices and find_name(table.names, RICH) is not None:
        return True
    return any(_holds(table, heading, task.choices) for heading in ("choice", task.instructed_by))


def _refuse_sides(table: Table, tasks: Sequence[Task]) -> None:
    """Choices of left and right would pass for reversal learning, whatever else the table shows."""
    for task in tasks:
        if _holds(table, task.instructed_by, task.choices) and not _holds(
            table, "task", [DEFAULT_TASK]
        ):
            words = " or ".join(task.choices)
            raise InputError(
                f"`{task.instructed_by}` is {words}, as in the {task.name} task, but `choice` is a "
                f"side. Write the choices as {words}, or give `correct` in their place. If this is "
                f"reversal learning, add a column `task` that says {DEFAULT_TASK}."
            )


def _plain_of_named_task(table: Table, task: str) -> Protocol:
    if plain := plain_protocol(table.names, task, by_task=True):
        return plain
    raise _lacks_columns(table, [get_task(task)])


def _lacks_columns(table: Table, tasks: Sequence[Task]) -> InputError:
    needs = [
        f"the {task.name} task needs "
        + listing([*REQUIRED, *(each.name for each in task.own_columns if each.required)])
        for task in tasks
    ]
    return InputError(
        f"found the columns {listing(table.names)}. In a plain table, {', and '.join(needs)}. "
        "Rename the columns, or write a protocol."
    )
