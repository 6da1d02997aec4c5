"""Every table that a study can have, by name."""

from flows.study.tables import (
    fitting,
    hierarchical,
    imaging,
    reward,
    sessions,
    statistics,
    value,
    voxelwise,
)

TABLES = {
    table.name: table
    for module in (sessions, reward, value, fitting, hierarchical, imaging, statistics, voxelwise)
    for table in module.TABLES
}
