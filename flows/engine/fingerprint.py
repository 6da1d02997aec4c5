"""A digest of a step's arguments that depends on their content and on nothing else."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from enum import Enum
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from flows.engine.code import code_digest
from flows.study.files import files_below

SCALARS = (str, int, float, bytes, date, Enum, type(None), np.generic)


class Fingerprinter:
    """Digests values. One that many steps share, such as a table, is digested once."""

    def __init__(self, file_digest: Callable[[Path], str]) -> None:
        self._file_digest = file_digest
        # Holding the value keeps its id from being given to another object.
        self._seen: dict[int, tuple[Any, str]] = {}

    def __call__(self, value: Any) -> str:
        if seen := self._seen.get(id(value)):
            return seen[1]
        if isinstance(value, SCALARS):
            return repr(value)
        digest = _digest(self._describe(value))
        self._seen[id(value)] = (value, digest)
        return digest

    def of_call(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
        return _digest([self(function), *((name, self(each)) for name, each in arguments.items())])

    def _describe(self, value: Any) -> Any:
        if isinstance(value, Path):
            return self._describe_path(value)
        if isinstance(value, Mapping):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self(item) for item in value]
        if isinstance(value, (set, frozenset)):
            return sorted(self(item) for item in value)
        if isinstance(value, np.ndarray):
            content = self(value.tolist()) if value.dtype == object else _digest_array(value)
            return _dtype_name(value.dtype), value.shape, content
        if isinstance(value, (pd.DataFrame, pd.Series)):
            return self._describe_table(pd.DataFrame(value))
        if isinstance(value, BaseModel):
            return self(type(value)), self(list(value))
        if is_dataclass(value) and not isinstance(value, type):
            members = {field.name: getattr(value, field.name) for field in fields(value)}
            return self(type(value)), self(members)
        if isinstance(value, partial):
            return self((value.func, value.args, value.keywords))
        if isinstance(value, (FunctionType, type)):
            if getattr(value, "__closure__", None):
                raise TypeError(f"A step cannot take {value}: pass what it closes over instead.")
            name = value.__module__, value.__qualname__
            return name, code_digest(*name)
        raise TypeError(f"A step cannot take a {type(value).__name__}: it has no fingerprint.")

    def _describe_path(self, path: Path) -> Any:
        # Never the folders above it, so that a study can be moved.
        if path.is_dir():
            return [(f.relative_to(path).as_posix(), self(f)) for f in files_below(path)]
        return path.name, self._file_digest(path) if path.exists() else None

    def _describe_table(self, table: pd.DataFrame) -> Any:
        # Row numbers shift when other rows arrive, so only a named index counts.
        named = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
        columns = [*(named if any(table.index.names) else ()), *(c for _, c in table.items())]
        return [(column.name, self._describe_column(column.array)) for column in columns]

    def _describe_column(self, cells: Any) -> Any:
        if isinstance(cells, pd.Categorical):
            return list(cells.categories), _digest_array(cells.codes)
        if cells.dtype.kind == "f":
            return _dtype_name(cells.dtype), _digest_array(cells.to_numpy(float, na_value=np.nan))
        codes, distinct = cells.factorize()
        return _dtype_name(cells.dtype), distinct.tolist(), _digest_array(codes)


def _digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


@cache
def _dtype_name(dtype: Any) -> str:
    return str(dtype)


def _digest_array(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()
