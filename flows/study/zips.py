"""Unpacking the zips that are handed in, within limits."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from behaviour.reasons import Reason

MOST_FILES = 2000
LONGEST_NAME_BYTES = 150
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
# Other methods unpack a block whole, however large, before any limit can be applied.
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


@dataclass
class Unpacker:
    """Opens the zips of one upload, which share its limits."""

    limit_mb: float
    size_bytes: int = 0
    count: int = 0

    def members(self, content: IO[bytes]) -> Iterator[tuple[str, IO[bytes] | Reason]] | Reason:
        """Each file's name, with its content or a refusal. Or else why the zip is refused."""
        try:
            archive = zipfile.ZipFile(content)
        except ZIP_FAULTS:
            return Reason("zip_damaged")
        members = [member for member in archive.infolist() if not _is_clutter(member)]
        # Python stops reading a member at its stated size, so the sizes cannot understate.
        size_bytes = self.size_bytes + sum(member.file_size for member in members)
        if size_bytes > self.limit_mb * 1e6 or self.count + len(members) > MOST_FILES:
            return Reason("zip_too_large", limit=self.limit_mb, count=MOST_FILES)
        if not members:
            return Reason("zip_empty")
        self.size_bytes, self.count = size_bytes, self.count + len(members)
        return ((member.filename, _opened(archive, member)) for member in members)


def is_zip(name: str) -> bool:
    """By its name, since a workbook is a zip too."""
    return name.lower().endswith(".zip")


def safe_name(name: str) -> str:
    """The last part of a path, as a name that any system can store and that is not hidden."""
    name = re.sub(r'[\x00-\x1f\x7f<>:"|?*]', "_", re.split(r"[/\\]", name)[-1])
    name = name.encode(errors="replace")[-LONGEST_NAME_BYTES:].decode(errors="ignore")
    return name.lstrip(".~ ").rstrip(". ") or "unnamed"


def _opened(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes] | Reason:
    if is_zip(member.filename):
        return Reason("zip_in_zip")
    try:
        if member.compress_type in ZIP_METHODS:
            return archive.open(member)
    except ZIP_FAULTS:
        pass
    return Reason("zip_unusual")


def _is_clutter(member: zipfile.ZipInfo) -> bool:
    """Folders, and what Windows, macOS and spreadsheets leave in them."""
    parts = re.split(r"[/\\]", member.filename)
    is_system = parts[-1].lower() in ("", "thumbs.db", "desktop.ini", ".ds_store")
    return is_system or "__MACOSX" in parts or parts[-1].startswith(("._", ".~lock", "~$"))
