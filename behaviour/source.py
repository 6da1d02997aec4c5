"""A file's text or TOML, within the limits of size and depth."""

import gzip
import io
import re
import tomllib
import zipfile
import zlib
from pathlib import Path
from typing import Any

import charset_normalizer

from behaviour.errors import InputError, file_error, reading

MAX_BYTES = 500_000_000
MAX_LINES = 20_000_000
MAX_TOML_BYTES = 1_000_000
MAX_TOML_DEPTH = 32

_GZIP, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_COPY_AGAIN = "Copy it again from the computer that wrote it."
# tomllib's memory grows with the square of a dotted key's length, so these are found beforehand.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?<![\w\\-])(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_TOML_DEPTH}}}")


def read_content(path: Path) -> str | bytes:
    """The text of a plain or gzipped file, or the bytes of a workbook."""
    content = _unpack_and_decode(path)
    if not content or content.isspace():
        raise file_error("empty_file", f"it is empty. {_COPY_AGAIN}")
    if isinstance(content, str) and _has_too_many_lines(content):
        detail = f"it has over {MAX_LINES:,} lines, the limit for one file. Split it into several."
        raise file_error("too_large", detail)
    return content


def read_toml(path: Path) -> dict[str, Any]:
    """The keys of a TOML file, in any of the encodings that Windows editors write."""
    with reading(path.name):
        text = _unpack_and_decode(path)
    if isinstance(text, bytes):
        raise InputError(f"{path.name} is a workbook, but it should be a TOML text file.")
    return parse_toml(text, path.name)


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """The keys of a TOML text. `name` is the file's, for messages."""
    if len(text) > MAX_TOML_BYTES:
        raise InputError(f"{name} is over {MAX_TOML_BYTES / 1e6:g} MB, the limit for a TOML file.")
    too_deep = InputError(
        f"{name} nests its keys or lists more than {MAX_TOML_DEPTH} deep, which is the limit. "
        "Look for brackets that are never closed."
    )
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        keys = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{name} is not valid TOML: {error}.") from error
    if _is_deeper(keys, MAX_TOML_DEPTH):
        raise too_deep
    return keys


def _has_too_many_lines(text: str) -> bool:
    return len(text) > MAX_LINES and max(text.count("\n"), text.count("\r")) > MAX_LINES


def _is_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(each, depth - 1) for each in inner)


def _unpack_and_decode(path: Path) -> str | bytes:
    try:
        _check_size(path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        detail = f"it cannot be opened: {error.strerror}. Check the path."
        raise file_error("cannot_open", detail) from error
    try:
        if data.startswith(_GZIP):
            _check_size(_unpacked_size(data))
            data = gzip.decompress(data)
        if data.startswith(_ZIP):
            _check_size(sum(m.file_size for m in zipfile.ZipFile(io.BytesIO(data)).filelist))
    except InputError:
        raise
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        detail = f"it is cut short or damaged ({error}). {_COPY_AGAIN}"
        raise file_error("damaged", detail) from error
    return data if data.startswith((_ZIP, _OLD_EXCEL)) else _decode(data)


def _unpacked_size(data: bytes) -> int:
    """Counted without keeping anything, and only as far as the limit."""
    return gzip.GzipFile(fileobj=io.BytesIO(data)).seek(MAX_BYTES + 1)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise file_error(
            "too_large",
            f"it holds more than {MAX_BYTES / 1e6:g} MB, the limit for one file (after "
            "unpacking). Export fewer sessions at a time.",
        )


def _decode(data: bytes) -> str:
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, steps=1
    )
    # Almost any bytes are valid in Windows's encoding, so it is the last choice.
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    text = "\0" if match is None else str(match).lstrip("\ufeff")
    if "\0" in text:
        raise file_error(
            "not_a_session_file",
            f"it is not a text file or a workbook: it starts with {data[:12]!r}. "
            "Export it as text, CSV or Excel.",
        )
    return text
