"""datapackage.json: the data dictionary, as a Data Package (datapackage.org)."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from flows.study.tables.catalogue import TABLES
from flows.study.tables.csv import MISSING
from flows.study.tables.schema import Table

TYPE_OF_KIND = {"i": "integer", "u": "integer", "f": "number", "b": "boolean", "M": "datetime"}
# How `as_csv` spells these types.
SPELLING: dict[str, dict[str, Any]] = {
    "boolean": {"trueValues": ["TRUE"], "falseValues": ["FALSE"]},
    "datetime": {"format": "any"},
    "date": {"format": "any"},
}
MAX_CATEGORIES = 12


def data_package(title: str, tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    return {
        "$schema": "https://datapackage.org/profiles/2.0/datapackage.json",
        "name": "results",
        "title": title,
        "resources": [_resource(TABLES[name], tables) for name in tables],
    }


def _resource(table: Table, tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    frame = tables[table.name]
    schema = {
        "fields": [_field(table, frame[name]) for name in frame.columns],
        "missingValues": [MISSING],
        "primaryKey": [name for name in table.key if name in frame],
        "foreignKeys": [
            {"fields": key, "reference": {"resource": other, "fields": key}}
            for other in table.refers_to
            if other in tables and (key := list(TABLES[other].key))
        ],
    }
    return {
        "name": table.name,
        "type": "table",
        "path": f"{table.name}.csv",
        "format": "csv",
        "encoding": "utf-8",
        "description": table.description,
        "schema": {name: value for name, value in schema.items() if value},
    }


def _field(table: Table, values: pd.Series) -> dict[str, Any]:
    declared = next((column for column in table.columns if column.name == values.name), None)
    kind = declared.type if declared else TYPE_OF_KIND.get(values.dtype.kind, "string")
    field = {
        "name": values.name,
        "type": kind,
        "description": declared.description if declared else table.own_columns,
        **SPELLING.get(kind, {}),
    }
    if declared is None and kind == "string" and 0 < values.nunique() <= MAX_CATEGORIES:
        field["categories"] = sorted(values.dropna().unique())
    return field
