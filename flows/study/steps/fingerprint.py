"""A digest of a step's arguments that depends on their content and on nothing else."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from enum import Enum
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from flows.study.files import visible_files
from flows.study.steps.method import method_digest

SCALARS = (str, int, float, bytes, date, Enum, type(None), np.generic)


class Fingerprinter:
    """Digests values. One that many steps share, such as a table, is digested once."""

    def __init__(self, file_digest: Callable[[Path], str]) -> None:
        self._file_digest = file_digest
        # Holding the value keeps its id from being given to another object.
        self._seen: dict[int, tuple[Any, str]] = {}

    def __call__(self, value: Any) -> str:
        if isinstance(value, SCALARS):
            return repr(value)
        if id(value) not in self._seen:
            digest = hashlib.sha256(repr(self._describe(value)).encode()).hexdigest()
            self._seen[id(value)] = (value, digest)
        return self._seen[id(value)][1]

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
            return str(value.dtype), value.shape, content
        if isinstance(value, (pd.DataFrame, pd.Series)):
            return self._describe_table(pd.DataFrame(value))
        if isinstance(value, BaseModel):
            return type(value).__name__, self(list(value))
        if is_dataclass(value) and not isinstance(value, type):
            members = {field.name: getattr(value, field.name) for field in fields(value)}
            return type(value).__name__, self(members)
        if isinstance(value, partial):
            return self((value.func, value.args, value.keywords))
        if isinstance(value, FunctionType):
            return value.__module__, value.__qualname__, method_digest(value.__module__)
        raise TypeError(f"A step cannot take a {type(value).__name__}: it has no fingerprint.")

    def _describe_path(self, path: Path) -> Any:
        # Never the folders above it, so that a study can be moved.
        if path.is_dir():
            return [(f.relative_to(path).as_posix(), self(f)) for f in visible_files(path)]
        return path.name, self._file_digest(path) if path.exists() else None

    def _describe_table(self, table: pd.DataFrame) -> Any:
        # Row numbers shift when other rows arrive, so only a named index counts.
        rows = pd.util.hash_pandas_object(table, index=any(table.index.names))
        kinds = [
            list(kind.categories) if isinstance(kind, pd.CategoricalDtype) else str(kind)
            for kind in table.dtypes
        ]
        return list(table.columns), kinds, _digest_array(rows.to_numpy())


def _digest_array(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()
