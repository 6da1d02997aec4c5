"""Protocols from TOML files, a lab's own or the shipped ones."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from behaviour.errors import InputError
from behaviour.names import suggestion
from behaviour.protocols import schema
from behaviour.protocols.schema import Protocol, own_keys
from behaviour.source import parse_toml, read_toml
from behaviour.tasks.record import Task
from behaviour.tasks.registry import TASKS

SHIPPED = Path(__file__).parent / "shipped"


@cache
def shipped_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in SHIPPED.glob("*.toml")))


def protocol_path(name_or_path: str | Path) -> Path:
    """The TOML file of a shipped protocol's name, or the path itself if it is a file."""
    if str(name_or_path) in shipped_names():
        return SHIPPED / f"{name_or_path}.toml"
    path = Path(name_or_path)
    if not path.is_file():
        raise InputError(
            f"There is no protocol {str(path)!r}.{suggestion(str(path), shipped_names())} "
            f"Give the path of a TOML file, or one of: {', '.join(shipped_names())}."
        )
    return path


def load_protocol(name_or_path: str | Path) -> Protocol:
    """Load what a lab's columns, arrays or events mean.

    Parameters
    ----------
    name_or_path
        The name of a shipped protocol, or the path of a TOML file.

    Returns
    -------
    Protocol
        To pass to `read_sessions`. It is named after its file unless it has a `name`.

    Examples
    --------
    >>> load_protocol("klimbic-reversal").reversal_rule
    ReversalRule(correct=8, window=8)
    """
    if str(name_or_path) in shipped_names():
        return _shipped(str(name_or_path))
    path = protocol_path(name_or_path)
    return _validate(read_toml(path), path.name)


@cache
def _shipped(name: str) -> Protocol:
    return load_protocol(SHIPPED / f"{name}.toml")


def task_settings(
    task: Task,
    used: Iterable[str],
    protocols: Sequence[Protocol] = (),
    stated: Mapping[str, Any] | None = None,
) -> BaseModel:
    """A task's settings: those `stated`, then those of the protocols `used`, then its defaults.

    `used` holds names, of `protocols` or of shipped ones.
    """
    given, values = {protocol.name: protocol for protocol in protocols}, dict[str, Any]()
    for name in sorted(set(used) & {*given, *shipped_names()}):
        for key, value in (given.get(name) or _shipped(name)).settings.items():
            if values.setdefault(key, value) != value and key not in (stated or {}):
                raise InputError(
                    f"The protocols of the {task.name} task disagree on `{key}` ({values[key]} and "
                    f"{value}). Analyse their sessions apart, or set it under [tasks.{task.name}]."
                )
    return task.settings.model_validate(values | dict(stated or {}))


def parse_protocol(text: str, file_name: str = "protocol.toml") -> Protocol:
    """The protocol in a TOML text. It is named after its file unless it has a `name`."""
    return _validate(parse_toml(text, file_name), file_name)


def _validate(keys: dict[str, Any], file_name: str) -> Protocol:
    if blanks := list(_blanks(keys)):
        raise InputError(f'{file_name}: fill in the "{schema.BLANK}" of {", ".join(blanks)}.')
    try:
        return Protocol.model_validate({"name": Path(file_name).stem} | keys)
    except ValidationError as error:
        faults = dict(map(_explain, error.errors()))
        raise InputError(f"{file_name}: {' '.join(faults.values())}") from error


def _blanks(value: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _blanks(inner, (*path, key))
    elif value == schema.BLANK and "factors" not in path:
        yield ".".join(path)


def _tasks_with(key: str) -> list[str]:
    return [name for name, task in TASKS.items() if key in own_keys(task)]


def _explain(fault: ErrorDetails) -> tuple[str, str]:
    """The key at fault and a sentence on it, without the type names that pydantic adds."""
    sections = [v for v in vars(schema).values() if isinstance(v, type)]
    known = {
        key for s in sections if issubclass(s, schema.ProtocolSection) for key in s.model_fields
    }
    parts = [str(part) for part in fault["loc"] if str(part).isidentifier()]
    key = ".".join(part for part in parts if part not in ("str", "int", "float"))
    key = re.sub(r"^trials\.own\.\w+", "trials", key)
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        typed = str(fault["loc"][-1])
        hint = " It belongs in another section." if typed in known else suggestion(typed, known)
        if key == f"trials.{typed}" and (tasks := _tasks_with(typed)):
            hint = f' It needs `task = "{tasks[0]}"` at the top.'
        return key, f"`{key}` is not a key of a protocol.{hint}"
    if fault["type"] == "missing":
        return key, f"`{key}` is missing."
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return key, f"`{key}`: {message}." if key else f"{message}."
