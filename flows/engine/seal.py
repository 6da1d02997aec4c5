"""Knowing at a glance that nothing was touched since a run that went well.

A run checks every step, which takes longer as a study grows. The seal looks only at the sizes and
times of files, and gives way to a run at the least difference.
"""

import hashlib
import os
import sys
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from flows.engine.method import INSTALL_ROOT, OUR_PACKAGES
from flows.study.files import visible_files, write_text
from flows.study.folder import Study


class _Endless(Exception):
    """A link leads to a folder above itself."""


def inputs_stamp(study: Study) -> str:
    """Of all that a run can read: the study, the files that it points to, and the programs."""
    places = [study.root, *study.bids.glob("*.*"), *study.bids.glob("sub-*"), *study.named_files()]
    places += [INSTALL_ROOT / package for package in OUR_PACKAGES]
    skipped = (study.state, study.derivatives, study.results, study.root / ".git")
    libraries = sorted(p.name for folder in sys.path for p in Path(folder).glob("*-info"))
    return _stamp(places, skipped, sys.version, libraries)


def seal(study: Study, inputs: str) -> None:
    """After a whole run with no problems. `inputs` is from before it, so an edit since shows."""
    write_text(study.state / "seal", inputs + _outputs_stamp(study))


def is_sealed(study: Study, inputs: str) -> bool:
    path = study.state / "seal"
    if visible_files(study.inbox):  # It may have been left there because it was still open.
        return False
    return path.exists() and path.read_text() == inputs + _outputs_stamp(study)


def _outputs_stamp(study: Study) -> str:
    return _stamp([study.derivatives, study.results], ())


def _stamp(places: Collection[Path], skipped: Collection[Path], *more: object) -> str:
    found = []
    try:
        files = {file for place in places for file in _files(place, set(map(str, skipped)))}
    except _Endless:
        return uuid.uuid4().hex  # which matches no other stamp
    for file in files:
        with suppress(OSError):
            stat = os.stat(file)  # noqa: PTH116 (a Path for each would triple the time)
            found.append((file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return hashlib.sha256(repr((sorted(found), more)).encode()).hexdigest()


def _files(place: Path, skipped: set[str]) -> Iterator[str]:
    if place.is_file():
        yield str(place)
    for folder, inside, names in os.walk(place, followlinks=True):
        if folder in skipped or folder.endswith("__pycache__"):
            inside.clear()
        elif _leads_back(Path(folder)):
            raise _Endless
        else:
            yield from (f"{folder}{os.sep}{name}" for name in names)


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(above) for above in folder.parents)
