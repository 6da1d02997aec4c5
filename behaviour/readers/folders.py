"""The files in a folder."""

import os
from pathlib import Path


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
