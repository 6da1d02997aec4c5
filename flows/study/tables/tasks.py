"""The tables and trial columns that the tasks declare, with the keys that a study adds."""

from behaviour.definitions import Definition
from behaviour.tasks.record import TaskTable
from behaviour.tasks.registry import TASKS
from flows.study.tables.fitting import FIT_ID, OF_A_SESSION
from flows.study.tables.schema import ANIMAL, TASK, TIMEPOINT, Column, ColumnType, Table

_TYPES: dict[str, ColumnType] = {"text": "string", "number": "number", "flag": "integer"}
# Any task may have forced trials, so the `trials` table declares that column itself.
_COMMON = ("forced",)


def _trial_columns() -> tuple[Column, ...]:
    """A column that several tasks have joins their descriptions."""
    declared = [each for task in TASKS.values() for each in task.own_columns]
    kinds = {each.name: each.kind for each in declared if each.name not in _COMMON}
    return tuple(
        Column(
            name,
            _TYPES[kind],
            " ".join(each.description for each in declared if each.name == name),
            optional=True,
        )
        for name, kind in kinds.items()
    )


def _column(defined: Definition) -> Column:
    meaning = f"{defined.meaning} In {defined.unit}." if defined.unit else defined.meaning
    return Column(defined.name, defined.type, meaning, label=defined.label, unit=defined.unit)


def _table(own: TaskTable) -> Table:
    columns = tuple(map(_column, own.columns))
    if own.per == "session":
        key, columns = ("session_id", *own.key), (*OF_A_SESSION, *columns)
        return Table(own.name, own.description, key, columns, refers_to=("sessions",))
    if "session_id" in own.key:
        columns = (FIT_ID, *OF_A_SESSION, *columns)
        return Table(own.name, own.description, own.key, columns, refers_to=("fits", "sessions"))
    key, columns = ("fit_id", *own.key), (FIT_ID, ANIMAL, TASK, TIMEPOINT, *columns)
    return Table(own.name, own.description, key, columns, refers_to=("fits",))


TASK_COLUMNS = _trial_columns()
TABLES = tuple(
    {own.name: _table(own) for task in TASKS.values() for own in task.own_tables}.values()
)
