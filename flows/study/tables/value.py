"""The tables of the value-learning tasks."""

from flows.study.tables.schema import Table

TABLES: tuple[Table, ...] = ()
