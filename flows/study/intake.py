"""Taking files into a study. What is accepted is kept in raw/, byte for byte."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
from filelock import FileLock

from behaviour.errors import InputError
from behaviour.protocols.load import load_protocol, protocol_path
from behaviour.protocols.schema import Protocol
from behaviour.readers.file import SessionFile, read_file
from behaviour.readers.folders import visible_files
from behaviour.readers.formats import check_protocol
from behaviour.readers.parallel import for_each_file
from behaviour.reasons import Reason, file_notes, reason_of
from flows.errors import USER_ERRORS, StudyError
from flows.study.bruker_intake import ScanLabels, add_bruker, is_bruker
from flows.study.files import copy_file, sha256_of
from flows.study.folder import Study
from flows.study.scan_intake import add_bids, is_bids
from flows.study.verdict import Verdict
from flows.wording import count_of

Stamp = tuple[int, int]  # A file's size and time of change.

# A file is kept as raw/<start of its SHA-256>/<its name>, so names never collide.
DIGEST_LENGTH = 12
# A file in the inbox that changed more recently than this may still be arriving.
SETTLE_SECONDS = 2.0
# What browsers and copying programs call a file until it is whole.
UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp")
# Such a file that has not grown for this long was abandoned.
ABANDONED_SECONDS = 3600.0


def study_protocols(study: Study) -> tuple[Protocol, ...]:
    """The protocols in the study's folder, in order of name."""
    protocols = tuple(load_protocol(path) for path in sorted(study.protocols.glob("*.toml")))
    for protocol in protocols:
        check_protocol(protocol)
    return protocols


def add_protocol(study: Study, name_or_path: str) -> Verdict:
    """Copy a protocol into the study, where a later release cannot change it."""
    check_protocol(load_protocol(name_or_path))
    source = protocol_path(name_or_path)
    target = study.protocols / f"{source.stem}.toml"
    name = f"protocol {target.stem}"
    if not target.exists():
        copy_file(source, target)
        return Verdict(name, "accepted")
    if target.read_bytes() == source.read_bytes():
        return Verdict(name, "already here")
    raise StudyError(
        f"The study already has a different protocols/{target.name}. Edit that file, or give "
        "the new one another name."
    )


def add_paths(
    study: Study, paths: Iterable[Path], labels: ScanLabels | None = None
) -> Iterator[Verdict]:
    """Take in session files, and folders of them or of scans. A refusal stops no other file."""
    files: list[Path] = []
    for path in paths:
        if is_bruker(path):
            yield from add_bruker(study, path, labels or ScanLabels())
        elif labels:
            yield Verdict.refused(str(path), Reason("not_bruker"))
        elif path.is_dir() and is_bids(path):
            yield from add_bids(study, path)
        elif path.is_dir():
            passed_over: list[Path] = []
            files += (inside := visible_files(path, passed_over))
            yield from (Verdict.refused(str(each), Reason("not_followed")) for each in passed_over)
            if not (inside or passed_over):
                yield Verdict.refused(str(path), Reason("empty_folder"))
        else:
            files.append(path)
    check = partial(_check, study, study_protocols(study))
    # Kept in order, so that of two files with the same bytes it is always the first.
    for file, checked in zip(files, for_each_file(check, files), strict=True):
        yield _take(study, file, *checked)


def add_session_file(study: Study, path: Path, protocols: Sequence[Protocol]) -> Verdict:
    """Keep one file in raw/, if it can be read and is not there already."""
    return _take(study, path, *_check(study, protocols, path))


def _check(study: Study, protocols: Sequence[Protocol], path: Path) -> tuple[Verdict, Stamp | None]:
    """The verdict on a file's contents, and its stamp from before it was read if it is sound."""
    try:
        if not path.is_file():
            raise InputError(Reason("no_such_file", path=path))
        if path.name.lower().endswith((".nii", ".nii.gz")):
            raise InputError(Reason("lone_scan"))
        before = _stamp(path)
        found = read_file(path, protocols, date_order=study.settings.sessions.date_order)
    except USER_ERRORS as error:
        return Verdict.refused(path.name, reason_of(error)), None
    reason = Reason("accepted", detail=_summarise(found))
    return Verdict(path.name, "accepted", str(reason), reason, found.unused_columns), before


def _take(study: Study, path: Path, verdict: Verdict, stamp: Stamp | None) -> Verdict:
    if stamp is None:
        return verdict
    try:
        folder = raw_folder(study, path)
        study.state.mkdir(exist_ok=True)
        # Two people may hand in the same bytes under two names at the same moment.
        with FileLock(study.state / "intake.lock"):
            if kept := visible_files(folder):
                reason = Reason("already_here", path=kept[0].relative_to(study.root))
                return replace(verdict, outcome="already here", detail=str(reason), reason=reason)
            # A run does not read hidden files.
            _keep(path, folder / (path.name.lstrip(".~") or "unnamed"), stamp)
    except OSError as error:
        return Verdict.refused(path.name, not_stored(error))
    except InputError as error:
        return Verdict.refused(path.name, reason_of(error))
    return verdict


def not_stored(error: OSError) -> Reason:
    """The reason for a full disk, or a folder that may not be written."""
    return Reason("not_stored", system_error=error.strerror or type(error).__name__)


def raw_folder(study: Study, path: Path) -> Path:
    """Where a file with these bytes is kept."""
    return study.raw / sha256_of(path)[:DIGEST_LENGTH]


def take_inbox(study: Study, unchanged_seconds: float | None = None) -> list[Verdict]:
    """Move the inbox's whole session files to raw/. A refused file stays where it is.

    Files that changed within `unchanged_seconds` are left for a later run. Without it, the
    newest get a moment to show whether they are still growing.
    """
    if unchanged_seconds is None:
        unchanged_seconds = SETTLE_SECONDS
        if len(_unchanged_for(study, SETTLE_SECONDS)) < len(_unchanged_for(study, 0)):
            time.sleep(SETTLE_SECONDS + 0.05)
    stamps = whole_inbox_files(study, unchanged_seconds)
    protocols = study_protocols(study)
    verdicts = _never_taken(study)
    for path, stamp in stamps.items():
        if path.exists() and _stamp(path) == stamp:
            verdicts.append(add_session_file(study, path, protocols))
            if verdicts[-1].outcome != "refused" and _stamp(path) == stamp:
                path.unlink()
    return verdicts


def whole_inbox_files(
    study: Study, unchanged_seconds: float, wanted: Callable[[Path], bool] = bool
) -> dict[Path, Stamp]:
    """The files that have stopped changing and that no program here still has open to write."""
    stamps = {p: s for p, s in _unchanged_for(study, unchanged_seconds).items() if wanted(p)}
    for process in psutil.process_iter(["open_files"]) if stamps else ():
        for file in process.info["open_files"] or ():
            if getattr(file, "mode", "w") != "r":
                stamps.pop(Path(file.path), None)
    return stamps


def _never_taken(study: Study) -> list[Verdict]:
    """Refuse what no amount of waiting will bring in, so that it does not lie there unseen."""
    passed_over: list[Path] = []
    files = visible_files(study.inbox, passed_over) if study.inbox.exists() else []
    verdicts = [Verdict.refused(path.name, Reason("not_followed")) for path in passed_over]
    for path in files:
        with suppress(FileNotFoundError):
            if path.suffix.lower() in UNFINISHED and _age_s(path) >= ABANDONED_SECONDS:
                verdicts.append(Verdict.refused(path.name, Reason("unfinished")))
    return verdicts


def _age_s(path: Path) -> float:
    return abs(time.time() - path.stat().st_ctime)  # A file server's clock may be ahead of ours.


def _unchanged_for(study: Study, seconds: float) -> dict[Path, Stamp]:
    stamps = {}
    for path in visible_files(study.inbox):
        with suppress(FileNotFoundError):
            if _age_s(path) >= seconds and path.suffix.lower() not in UNFINISHED:
                stamps[path] = _stamp(path)
    return stamps


def _keep(path: Path, target: Path, stamp: Stamp) -> None:
    copy_file(path, target)
    if _stamp(path) != stamp:
        target.unlink()
        raise InputError(Reason("still_changing"))
    # A file survives a power cut only once the folders that name it are on disk too.
    for folder in target.parents[:2] if os.name == "posix" else ():
        descriptor = os.open(folder, os.O_RDONLY)
        with suppress(OSError):  # Some network file systems cannot.
            os.fsync(descriptor)
        os.close(descriptor)


def _stamp(path: Path) -> Stamp:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns


def _summarise(found: SessionFile) -> str:
    sessions = found.sessions
    summary = (
        f"{count_of(len(sessions), 'session')} of "
        f"{count_of(sessions['animal'].nunique(), 'animal')}, "
        f"{count_of(len(found.trials), 'trial')}."
    )
    unread = sessions[sessions["status"] != "ok"]
    for _, reasons in unread["reason"].groupby(unread["reason_code"], sort=False):
        summary += f" {len(reasons)} not decoded: {reasons.iloc[0]}"
    return " ".join([summary, *file_notes(found.unused_columns, found.notes)])
