"""Reading many files on several cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from typing import TypeVar

File = TypeVar("File")
Result = TypeVar("Result")

# A process takes about as long to start as to read this many small files.
FILES_PER_PROCESS = 80
MAX_PROCESSES = 8


def for_each_file(read: Callable[[File], Result], files: Sequence[File]) -> Iterator[Result]:
    """`map(read, files)`, in other processes if there are enough files to repay starting them."""
    wanted = min(len(files) // FILES_PER_PROCESS, MAX_PROCESSES)
    if wanted < 2:
        return map(read, files)
    from joblib import Parallel, cpu_count, delayed

    processes = Parallel(min(wanted, cpu_count()), return_as="generator")
    return iter(processes(delayed(_read_in)(Path.cwd(), read, file) for file in files))


def _read_in(folder: Path, read: Callable[[File], Result], file: File) -> Result:
    """A process is kept for the next call, by when a relative path may mean another file."""
    with chdir(folder):
        return read(file)
