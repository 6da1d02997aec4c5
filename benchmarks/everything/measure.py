"""Wall time and peak memory of a process with all its children."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

COMMAND = Path(sys.executable).with_name("rodent-pheno")
LOOK_SECONDS = 0.25


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float

    def __str__(self):
        return f"{self.seconds:.2f} s {self.peak_mb:5.0f} MB"


def measure(work, process=None):
    """The cost of `work()`, with the memory of `process` (by default this one)."""
    process, peaks, done = process or psutil.Process(), [0.0], threading.Event()

    def watch():
        while not done.wait(LOOK_SECONDS if peaks[8:] else LOOK_SECONDS / 5):
            peaks.append(_megabytes(process))

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        work()
        seconds = time.perf_counter() - start
    finally:
        done.set()
        watcher.join()
    return Cost(seconds, max(*peaks, _megabytes(process)))


def command(*arguments):
    """The cost of a command, which must succeed."""
    words = [COMMAND, *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        said = []
        cost = measure(lambda: said.extend(process.communicate()), psutil.Process(process.pid))
    assert process.returncode == 0, said[1].decode()
    return cost


def _megabytes(process):
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total / 1e6
