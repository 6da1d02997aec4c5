"""The tables that fitting writes."""

from flows.study.tables.schema import Table

TABLES: tuple[Table, ...] = ()
