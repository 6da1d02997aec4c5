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


def files_below(folder: Path) -> list[Path]:
    """The files in a folder and its subfolders, through links too, but without hidden ones."""
    files: list[Path] = []
    for place, subfolders, names in os.walk(folder, followlinks=True):
        here = Path(place)
        if here.is_symlink() and any(here.samefile(above) for above in here.parents):
            subfolders.clear()  # The link leads back up, and the walk would never end.
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        files += [here / name for name in names if not name.startswith((".", "~$"))]
    return sorted(files, key=str)
