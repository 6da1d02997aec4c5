"""The tables that imaging writes."""

from flows.study.tables.schema import Table

TABLES: tuple[Table, ...] = ()
