"""Every table that a study can have, by name."""

from flows.study.tables import fitting, imaging, sessions, statistics, voxelwise

TABLES = {
    table.name: table
    for module in (sessions, fitting, imaging, statistics, voxelwise)
    for table in module.TABLES
}
