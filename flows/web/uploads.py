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

from behaviour.readers.folders import visible_files
from behaviour.reasons import Reason
from flows.engine.current import source_name
from flows.study.folder import Study
from flows.study.intake import add_session_file, not_stored, raw_folder, study_protocols
from flows.study.tables.csv import as_csv
from flows.study.verdict import Verdict

MOST_FILES = 2000
LONGEST_NAME_BYTES = 150
LOG_FILE = "uploads.csv"
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
# Other methods unpack a block whole, however large, before any limit can be applied.
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


@dataclass(frozen=True)
class ReceivedFile:
    verdict: Verdict
    file: str | None = None
    """Its path in the study, unless it was refused."""


def receive(study: Study, uploads: Sequence[tuple[str, IO[bytes]]]) -> list[ReceivedFile]:
    """When this returns, every file that was not refused is in raw/ and on disk."""
    protocols, received = study_protocols(study), []
    for name, content in _unpacked(uploads, study.settings.service.max_unpacked_mb):
        if isinstance(content, Reason):
            received.append(ReceivedFile(Verdict.refused(safe_name(name), content)))
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / safe_name(name)
            try:
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
            except ZIP_FAULTS as error:
                reason = Reason("zip_damaged")
                if isinstance(error, OSError) and error.strerror:
                    reason = not_stored(error)
                received.append(ReceivedFile(Verdict.refused(path.name, reason)))
                continue
            verdict = add_session_file(study, path, protocols)
            kept = [] if verdict.outcome == "refused" else visible_files(raw_folder(study, path))
            received.append(ReceivedFile(verdict, source_name(study, kept[0]) if kept else None))
    return received


def safe_name(name: str) -> str:
    """The last part of a path, as a name that any system can store and that is not hidden."""
    name = re.sub(r'[\x00-\x1f\x7f<>:"|?*]', "_", re.split(r"[/\\]", name)[-1])
    name = name.encode(errors="replace")[-LONGEST_NAME_BYTES:].decode(errors="ignore")
    return name.lstrip(".~ ").rstrip(". ") or "unnamed"


def log_uploads(study: Study, received: Sequence[ReceivedFile], who: str) -> None:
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
        text = as_csv(table)
        log.write(text.partition("\n")[2] if log.tell() else text)


def _unpacked(
    uploads: Sequence[tuple[str, IO[bytes]]], limit_mb: float
) -> Iterator[tuple[str, IO[bytes] | Reason]]:
    """Each file's name with its content, or with the reason for refusing it."""
    bytes_left, files_left = limit_mb * 1e6, MOST_FILES
    for name, content in uploads:
        if not name.lower().endswith(".zip"):
            yield name, content
            continue
        try:
            archive = zipfile.ZipFile(content)
        except ZIP_FAULTS:
            yield name, Reason("zip_damaged")
            continue
        members = [member for member in archive.infolist() if not _is_clutter(member)]
        # Python stops reading a member at its stated size, so the sizes cannot understate.
        size = sum(member.file_size for member in members)
        if size > bytes_left or len(members) > files_left:
            yield name, Reason("zip_too_large", limit=limit_mb, count=MOST_FILES)
        elif not members:
            yield name, Reason("zip_empty")
        else:
            bytes_left, files_left = bytes_left - size, files_left - len(members)
            yield from ((member.filename, _opened(archive, member)) for member in members)


def _opened(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes] | Reason:
    if member.filename.lower().endswith(".zip"):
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
