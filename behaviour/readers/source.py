"""A file's content, within the size limit."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path

import charset_normalizer

from behaviour.errors import InputError

MAX_BYTES = 500_000_000

_GZIP, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_COPY_AGAIN = "Copy it again from the computer that wrote it."


def read_content(path: Path, name: str) -> str | bytes:
    """The text of a plain or gzipped file, or the bytes of a workbook."""
    try:
        _check_size(path.stat().st_size, name)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}. Check the path.") from error
    try:
        if data.startswith(_GZIP):
            _check_size(_unpacked_size(data), name)
            data = gzip.decompress(data)
        if data.startswith(_ZIP):
            _check_size(sum(m.file_size for m in zipfile.ZipFile(io.BytesIO(data)).filelist), name)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is cut short or damaged ({error}). {_COPY_AGAIN}") from error
    return data if data.startswith((_ZIP, _OLD_EXCEL)) else _decode(data, name)


def _unpacked_size(data: bytes) -> int:
    """Counted without keeping anything, and only as far as the limit."""
    return gzip.GzipFile(fileobj=io.BytesIO(data)).seek(MAX_BYTES + 1)


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds more than {MAX_BYTES / 1e6:g} MB, the limit for one file (after "
            "unpacking). Export fewer sessions at a time."
        )


def _decode(data: bytes, name: str) -> str:
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, steps=1
    )
    # Almost any bytes are valid in Windows's encoding, so it says least.
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    text = "\0" if match is None else str(match).lstrip("\ufeff")
    if "\0" in text:
        raise InputError(
            f"{name} is not a text file or a workbook: it starts with {data[:12]!r}. "
            "Export the sessions as text, CSV or Excel."
        )
    if not text or text.isspace():
        raise InputError(f"{name} is empty. {_COPY_AGAIN}")
    return text
