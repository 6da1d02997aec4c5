"""The files in raw/: when each came, what it is called, and which are cut copies of others."""

import csv
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path

from filelock import FileLock

from behaviour.readers.folders import visible_files
from flows.errors import StudyError
from flows.study.files import sha256_of
from flows.study.folder import Study
from flows.study.tables.csv import MISSING, to_cell
from flows.study.verdict import Verdict

# A file is kept as raw/<start of its SHA-256>/<its name>, so names never collide.
DIGEST_LENGTH = 12
LOG_FILE = "uploads.csv"
LOG_COLUMNS = ("when", "who", "name", "outcome", "file", "detail")
# Files of one format share little more than their headings, so this much tells most apart.
HEAD_BYTES = 1024


def raw_folder(study: Study, path: Path) -> Path:
    """Where a file with these bytes is kept."""
    return study.raw / sha256_of(path)[:DIGEST_LENGTH]


def log_arrivals(study: Study, verdicts: Sequence[Verdict], who: str) -> None:
    """Add a row to uploads.csv for each file that was handed in."""
    when = datetime.now().astimezone().isoformat(timespec="seconds")
    rows = [(when, who, v.name, v.outcome, v.file or MISSING, v.detail) for v in verdicts]
    study.state.mkdir(exist_ok=True)
    with (
        FileLock(study.state / "uploads.lock"),
        (study.root / LOG_FILE).open("a", encoding="utf-8", errors="replace", newline="") as log,
    ):
        header = [] if log.tell() else [LOG_COLUMNS]
        csv.writer(log, lineterminator="\n").writerows(map(to_cell, row) for row in header + rows)


def arrival_times(study: Study) -> dict[str, datetime]:
    """When each file was taken in, in that order, as far as uploads.csv says."""
    times = {}
    with (
        suppress(OSError, csv.Error),
        (study.root / LOG_FILE).open(encoding="utf-8-sig", errors="replace", newline="") as log,
    ):
        for row in csv.DictReader(log):
            with suppress(KeyError, TypeError, ValueError):
                if row["outcome"] == "accepted":
                    times[row["file"]] = datetime.fromisoformat(row["when"]).astimezone()
    return times


def longer_copies(paths: Sequence[Path], length: int = HEAD_BYTES) -> dict[Path, list[Path]]:
    """For each file whose bytes are the beginning of other files, those others."""
    heads = sorted((_head(path, length), path) for path in paths)
    longer: dict[Path, list[Path]] = {}
    for at, (head, path) in enumerate(heads):
        for other_head, other in heads[at + 1 :] if 0 < len(head) < length else ():
            if not other_head.startswith(head):
                break
            if other_head != head:
                longer.setdefault(path, []).append(other)
    for head, group in groupby(heads, key=lambda each: each[0]):
        if len(head) == length and len(same := [path for _, path in group]) > 1:
            longer |= longer_copies(same, 8 * length)
    return longer


def files_called(study: Study, name: str) -> list[str]:
    """The files in raw/ that a name, the end of a path, or the path of an original can mean."""
    given, kept = Path(name), visible_files(study.raw)
    found = [
        path for path in kept if given.parts and path.parts[-len(given.parts) :] == given.parts
    ]
    # Of two exports with one name, the one in the working folder is as likely to be the right one.
    is_bare = len(given.parts) == 1 and not name.startswith(".")
    if not (found and is_bare):
        with suppress(OSError):
            found = visible_files(raw_folder(study, given)) or found
    return [path.relative_to(study.root).as_posix() for path in found]


def only_file(study: Study, name: str, files: Collection[str]) -> str:
    """The one of `files` that `name` means."""
    if len(files) == 1:
        return next(iter(files))
    times = arrival_times(study)
    listed = [
        f"{file} (taken in {times[file]:%Y-%m-%d %H:%M:%S})" if file in times else file
        for file in [*(f for f in times if f in files), *(f for f in files if f not in times)]
    ]
    raise StudyError(
        f"{len(files)} files are called {name!r}: {', '.join(listed)}. Give the path of the one "
        "that you mean, or of its original."
    )


def _head(path: Path, length: int) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(length)
    return b""
