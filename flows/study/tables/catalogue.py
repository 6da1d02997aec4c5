"""Every table that a study can have, by name."""

from flows.study.tables import (
    fitting,
    hierarchical,
    imaging,
    sessions,
    statistics,
    tasks,
    voxelwise,
)

TABLES = {
    table.name: table
    for module in (sessions, tasks, fitting, hierarchical, imaging, statistics, voxelwise)
    for table in module.TABLES
}
