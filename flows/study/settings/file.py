"""Reading study.toml, and writing the commented one that a new study starts with."""

import difflib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import tomlkit
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from behaviour.errors import InputError
from behaviour.source import read_toml
from flows.errors import StudyError
from flows.study.settings.study import FORMAT, Settings


def read_settings(path: Path) -> Settings:
    """The settings in a study.toml. Every fault in them is named at once."""
    try:
        values = read_toml(path)
    except InputError as error:
        raise StudyError(str(error)) from None
    found_format = values.get("format")
    if isinstance(found_format, int) and found_format > FORMAT:
        raise StudyError(
            f"This study has format {found_format}, and this version of rodent-pheno reads up to "
            f"format {FORMAT}. Upgrade rodent-pheno to open it."
        )
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        faults = "\n".join(f"{path.name}: {_explain(fault)}" for fault in error.errors())
        raise StudyError(faults) from None


def sections(
    model: type[BaseModel] = Settings, name: str = "", repeated: bool = False
) -> Iterator[tuple[str, type[BaseModel], bool]]:
    """Each table of study.toml: its dotted name, its model, and whether it is a list of them."""
    yield name, model, repeated
    for key, field in model.model_fields.items():
        if inner := _model_in(field):
            is_list = get_origin(field.annotation) in (tuple, list)
            yield from sections(inner, f"{name}.{field.alias or key}".lstrip("."), is_list)


def plain_fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """The settings of a section, without the sections inside it."""
    return {
        field.alias or key: field
        for key, field in model.model_fields.items()
        if _model_in(field) is None
    }


def default_of(field: FieldInfo) -> Any:
    """A setting's default, or None if it has none."""
    return None if field.is_required() else field.get_default(call_default_factory=True)


def as_toml(value: Any) -> str:
    """A value as it is written after `key =`."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True, by_alias=True)
    if isinstance(value, dict):
        pairs = [f"{tomlkit.key(key).as_string()} = {as_toml(v)}" for key, v in value.items()]
        return "{ " + ", ".join(pairs) + " }" if pairs else "{}"
    if isinstance(value, (tuple, list)):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return str(tomlkit.item(value).as_string())


def starter_text() -> str:
    """A study.toml in which every setting is explained and commented out."""
    lines = ["# Remove the # before a setting to change it. Values are defaults unless marked."]
    in_list: tuple[str, ...] = ()
    for name, model, repeated in sections():
        if repeated:
            in_list += (name,)
        if name:
            header = f"[[{name}]]" if repeated else f"[{name}]"
            lines += ["", "", *_comment((model.__doc__ or "").strip().split("\n\n")[0])]
            lines.append(f"# {header}" if name.startswith(in_list) else header)
        for key, field in plain_fields(model).items():
            lines += ["", *_comment(field.description or ""), _starter_line(key, field)]
    return "\n".join(lines) + "\n"


def _starter_line(key: str, field: FieldInfo) -> str:
    if key == "format":
        return f"format = {FORMAT}"
    default = default_of(field)
    if default in (None, (), [], {}) and field.examples:
        return f"# {key} = {as_toml(field.examples[0])}  # an example"
    return f"# {key} = {'...' if default is None else as_toml(default)}"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(" ".join(text.split()), 100, initial_indent="## ", subsequent_indent="## ")


def _model_in(field: FieldInfo) -> type[BaseModel] | None:
    if get_origin(field.annotation) is dict:
        return None
    for kind in (field.annotation, *get_args(field.annotation)):
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind
    return None


def _explain(fault: ErrorDetails) -> str:
    key = ".".join(part for part in fault["loc"] if isinstance(part, str))
    entry = "".join(f" (entry {part + 1})" for part in fault["loc"] if isinstance(part, int))
    if fault["type"] == "extra_forbidden":
        return f"`{key}`{entry} is not a setting.{_suggestion(key)}"
    message = fault["msg"].removeprefix("Value error, ").replace("valid tuple", "list in [ ]")
    found = "" if isinstance(fault["input"], dict) else f" (found {fault['input']!r})"
    return f"`{key}`{entry}: {message}{found}" if key else message


def _suggestion(key: str) -> str:
    known = [
        f"{name}.{field.alias or inner}".lstrip(".")
        for name, model, _ in sections()
        for inner, field in model.model_fields.items()
    ]
    # A right name under the wrong heading is as common as a misspelt one.
    misplaced = [other for other in known if other.split(".")[-1] == key.split(".")[-1]]
    close = misplaced or difflib.get_close_matches(key, known, n=1)
    return f" Did you mean `{close[0]}`?" if close else ""
