"""Every table that a study can have, by name."""

from collections.abc import Iterator, Mapping

from flows.study.tables import (
    fitting,
    hierarchical,
    imaging,
    sessions,
    statistics,
    tasks,
    voxelwise,
)
from flows.study.tables.schema import Table

_OF_BEHAVIOUR = {
    table.name: table
    for module in (sessions, tasks, fitting, hierarchical)
    for table in module.TABLES
}


def _every_table() -> dict[str, Table]:
    later = (*imaging.tables(), *statistics.TABLES, *voxelwise.TABLES)
    return _OF_BEHAVIOUR | {table.name: table for table in later}


class _Catalogue(Mapping[str, Table]):
    """The imaging tables are looked up each time, since they follow the registry of measures."""

    def __getitem__(self, name: str) -> Table:
        return _OF_BEHAVIOUR.get(name) or _every_table()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_every_table())

    def __len__(self) -> int:
        return len(_every_table())


TABLES: Mapping[str, Table] = _Catalogue()
