"""Takes in what was uploaded: files, and the files in a zip."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

import pandas as pd
from filelock import FileLock

from flows.engine.sources import source_name
from flows.study.files import visible_files
from flows.study.folder import Study
from flows.study.intake import add_session_file, raw_folder, study_protocols
from flows.study.tables.csv import as_csv
from flows.study.verdict import Verdict

MOST_FILES = 2000
LONGEST_NAME_BYTES = 150
LOG_FILE = "uploads.csv"
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
# Other methods unpack a block whole, however large, before any limit can be applied.
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


@dataclass(frozen=True)
class Received:
    verdict: Verdict
    file: str | None = None
    """Its path in the study, unless it was refused."""


def receive(study: Study, uploads: Sequence[tuple[str, IO[bytes]]]) -> list[Received]:
    """When this returns, every file that was not refused is in raw/ and on disk."""
    protocols, received = study_protocols(study), []
    for name, content in _unpacked(uploads, study.settings.service.max_unpacked_mb):
        if isinstance(content, str):
            received.append(Received(Verdict(safe_name(name), "refused", content)))
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / safe_name(name)
            try:
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
            except ZIP_FAULTS as error:
                fault = getattr(error, "strerror", None) or "It is damaged. Make the zip again"
                received.append(Received(Verdict(path.name, "refused", f"{fault}.")))
                continue
            verdict = add_session_file(study, path, protocols)
            kept = [] if verdict.outcome == "refused" else visible_files(raw_folder(study, path))
            received.append(Received(verdict, source_name(study, kept[0]) if kept else None))
    return received


def safe_name(name: str) -> str:
    """The last part of a path, as a name that any system can store and that is not hidden."""
    name = re.sub(r'[\x00-\x1f\x7f<>:"|?*]', "_", re.split(r"[/\\]", name)[-1])
    name = name.encode(errors="replace")[-LONGEST_NAME_BYTES:].decode(errors="ignore")
    return name.lstrip(".~ ").rstrip(". ") or "unnamed"


def log_uploads(study: Study, received: Sequence[Received], who: str) -> None:
    when = datetime.now().astimezone().isoformat(timespec="seconds")
    rows = [
        (when, who, r.verdict.name, r.verdict.outcome, r.file, r.verdict.detail) for r in received
    ]
    table = pd.DataFrame(rows, columns=["when", "who", "name", "outcome", "file", "detail"])
    study.state.mkdir(exist_ok=True)
    with (
        FileLock(study.state / "uploads.lock"),
        (study.root / LOG_FILE).open("a", encoding="utf-8", newline="") as log,
    ):
        log.write(as_csv(table, header=log.tell() == 0))


def _unpacked(
    uploads: Sequence[tuple[str, IO[bytes]]], limit_mb: float
) -> Iterator[tuple[str, IO[bytes] | str]]:
    """Each file's name with its content, or with the reason for refusing it."""
    room_bytes, room_files = limit_mb * 1e6, MOST_FILES
    for name, content in uploads:
        if not name.lower().endswith(".zip"):
            yield name, content
            continue
        try:
            archive = zipfile.ZipFile(content)
        except ZIP_FAULTS:
            yield name, "It is cut short or is not a zip. Make the zip again."
            continue
        members = [member for member in archive.infolist() if not _is_clutter(member)]
        # Python stops reading a member at its stated size, so the sizes cannot understate.
        size = sum(member.file_size for member in members)
        if size > room_bytes or len(members) > room_files:
            limit = f"{limit_mb:g} MB or {MOST_FILES:,} files"
            yield name, f"The upload unpacks to more than {limit}. Send fewer files at a time."
        elif not members:
            yield name, "The zip holds no files."
        else:
            room_bytes, room_files = room_bytes - size, room_files - len(members)
            yield from ((member.filename, _opened(archive, member)) for member in members)


def _opened(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes] | str:
    if member.filename.lower().endswith(".zip"):
        return "A zip inside a zip is not opened. Upload it by itself."
    try:
        if member.compress_type in ZIP_METHODS:
            return archive.open(member)
    except ZIP_FAULTS:
        pass
    return "It has a password, is damaged, or is packed in an unusual way. Make a plain zip."


def _is_clutter(member: zipfile.ZipInfo) -> bool:
    """Folders, and what Windows, macOS and Excel leave in them."""
    parts = re.split(r"[/\\]", member.filename)
    is_system = parts[-1].lower() in ("", "thumbs.db", "desktop.ini") or "__MACOSX" in parts
    return is_system or parts[-1].startswith((".", "~$"))
