"""Reading many files on several cores."""

from collections.abc import Callable, Iterator, Sequence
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
    return iter(processes(map(delayed(read), files)))
