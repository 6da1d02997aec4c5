"""Writing files and folders so that a reader never sees half of one."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `target` once it is whole and on disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its ending, by which libraries choose a format.
    partial = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name[-100:]}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with atomic_path(target) as partial:
        partial.write_text(text, encoding="utf-8")


def copy_file(source: Path, target: Path) -> None:
    with atomic_path(target) as partial:
        shutil.copyfile(source, partial)


def swap_folder(new: Path, target: Path) -> None:
    """Put the folder `new` in the place of `target`, never mixing their files."""
    old = new.with_name(f"{new.name}-replaced")
    if target.exists():
        target.rename(old)
    new.rename(target)
    shutil.rmtree(old, ignore_errors=True)


def visible_files(folder: Path, passed_over: list[Path] | None = None) -> list[Path]:
    """The files below `folder`, sorted, without hidden ones and spreadsheets' lock files.

    Links to folders or to nothing, and folders that cannot be read, are added to `passed_over`.
    """
    passed_over = [] if passed_over is None else passed_over
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        passed_over.append(folder)
        return []
    files = []
    for entry in entries:
        if entry.name.startswith((".", "~$")):
            continue
        if entry.is_dir(follow_symlinks=False):
            files += visible_files(folder / entry.name, passed_over)
        elif entry.is_file():
            files.append(folder / entry.name)
        else:
            passed_over.append(folder / entry.name)
    return files
