"""Every table that a study can have, by name."""

from flows.study.tables import fitting, imaging, sessions, statistics

TABLES = {
    table.name: table
    for table in (*sessions.TABLES, *fitting.TABLES, *imaging.TABLES, *statistics.TABLES)
}
