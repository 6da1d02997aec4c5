"""The tables of the reward task."""

from flows.study.tables.schema import Table

TABLES: tuple[Table, ...] = ()
