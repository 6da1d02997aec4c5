"""The tables that statistics writes."""

from flows.study.tables.schema import Table

TABLES: tuple[Table, ...] = ()
