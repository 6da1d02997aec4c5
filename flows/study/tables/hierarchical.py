"""The tables of hierarchical fits."""

from flows.study.tables.schema import Table

TABLES: tuple[Table, ...] = ()
