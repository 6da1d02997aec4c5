"""Taking files into a study. What is accepted is kept in raw/, byte for byte."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import psutil
from filelock import FileLock

from behaviour.errors import InputError
from behaviour.protocols.load import load_protocol, protocol_path
from behaviour.protocols.schema import Protocol
from behaviour.readers.file import SessionFile, read_file
from behaviour.readers.folders import visible_files
from behaviour.readers.formats import check_protocol
from behaviour.readers.identity import session_ids
from behaviour.readers.parallel import for_each_file
from behaviour.reasons import Reason, file_notes, reason_of
from flows.errors import USER_ERRORS, StudyError
from flows.study.bruker_intake import ScanLabels, add_bruker, is_bruker
from flows.study.decisions import current_user, read_decisions
from flows.study.files import copy_file, write_text
from flows.study.folder import Study
from flows.study.raw_files import HEAD_BYTES, log_arrivals, longer_copies, raw_folder
from flows.study.scan_intake import add_bids, is_bids
from flows.study.verdict import Verdict
from flows.study.zips import ZIP_FAULTS, Unpacker, is_zip, safe_name
from flows.wording import count_of

Stamp = tuple[int, int]  # A file's size and time of change.

# A file in the inbox that changed more recently than this may still be arriving.
SETTLE_SECONDS = 2.0
# What browsers and copying programs call a file until it is whole.
UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp")
# Such a file that has not grown for this long was abandoned.
ABANDONED_SECONDS = 3600.0
REFUSALS_FILE = "inbox-refusals.json"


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
    """Take in session files, zips, and folders of them or of scans. A refusal stops no other."""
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
    if files:
        earlier, withdrawn, verdicts = _sessions_by_file(study), _withdrawals(study), []
        try:
            for verdict in _add_files(study, files):
                verdicts.append(verdict)
                note = withdrawn.get(verdict.file or "") or _offers(study, verdict, earlier)
                yield replace(verdict, detail=f"{verdict.detail} {note}".strip())
        finally:
            _log(study, verdicts, current_user())


def add_uploads(
    study: Study, uploads: Sequence[tuple[str, IO[bytes]]], who: str
) -> list[tuple[str, list[Verdict]]]:
    """Each upload's name with its verdict, or with those of the files in it if it is a zip.

    When this returns, every file that was not refused is in raw/ and on disk.
    """
    protocols, unpacker = study_protocols(study), Unpacker(study.settings.service.max_unpacked_mb)
    received = [
        (safe_name(name), _add_upload(study, name, content, protocols, unpacker))
        for name, content in uploads
    ]
    _log(study, [verdict for _, verdicts in received for verdict in verdicts], who)
    return received


def _add_files(study: Study, files: Sequence[Path]) -> Iterator[Verdict]:
    protocols, plain = study_protocols(study), [file for file in files if not is_zip(file.name)]
    # Kept in order, so that of two files with the same bytes it is always the first.
    checks = for_each_file(partial(_check, study, protocols), plain)
    for file, checked in zip(plain, checks, strict=True):
        yield _take(study, file, *checked)
    for file in files:
        if is_zip(file.name):
            yield from _add_zip(study, file, protocols)


def _add_zip(study: Study, path: Path, protocols: Sequence[Protocol]) -> list[Verdict]:
    try:
        with path.open("rb") as content:
            unpacker = Unpacker(study.settings.service.max_unpacked_mb)
            return _add_upload(study, path.name, content, protocols, unpacker)
    except OSError as error:
        reason = Reason("cannot_open", detail=f"It cannot be opened: {error.strerror}.")
        return [Verdict.refused(path.name, reason)]


def _add_upload(
    study: Study, name: str, content: IO[bytes], protocols: Sequence[Protocol], unpacker: Unpacker
) -> list[Verdict]:
    members = unpacker.members(content) if is_zip(name) else [(name, content)]
    if isinstance(members, Reason):
        return [Verdict.refused(safe_name(name), members)]
    return [_add_content(study, safe_name(member), own, protocols) for member, own in members]


def _add_content(
    study: Study, name: str, content: IO[bytes] | Reason, protocols: Sequence[Protocol]
) -> Verdict:
    if isinstance(content, Reason):
        return Verdict.refused(name, content)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        try:
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
        except ZIP_FAULTS as error:
            is_ours = isinstance(error, OSError) and error.strerror
            return Verdict.refused(name, _not_stored(error) if is_ours else Reason("zip_damaged"))
        return _take(study, path, *_check(study, protocols, path))


def _log(study: Study, verdicts: Sequence[Verdict], who: str) -> None:
    with suppress(OSError):  # The files are safe by now, and whoever sent them has to be told so.
        if verdicts:
            log_arrivals(study, verdicts, who)


def _sessions_by_file(study: Study) -> dict[str, set[str]]:
    """The IDs, without suffixes, that each file gave in the last run."""
    sessions = study.result_table("sessions")
    if sessions.empty:
        return {}
    ids = sessions["session_id"].str.replace("~.*", "", regex=True)
    return {str(file): set(own) for file, own in ids.groupby(sessions["file"])}


def _withdrawals(study: Study) -> dict[str, str]:
    """A sentence on each withdrawn file, since adding it again does not bring it back."""
    with suppress(*USER_ERRORS):  # A fault in decisions.csv is for the run to report.
        return {
            file: str(Reason("withdrawn", who=decision.who, why=decision.reason))
            for file, decision in read_decisions(study).withdrawn.items()
        }
    return {}


def _offers(study: Study, verdict: Verdict, earlier: dict[str, set[str]]) -> str:
    """Sentences on the earlier files that a new one could replace."""
    if verdict.outcome != "accepted" or not verdict.file or len(verdict.session_ids) < 2:
        return ""
    # One session with another's ID is more often a mistyped animal than a new export.
    covered = [file for file, ids in earlier.items() if len(ids) > 1 and ids <= verdict.session_ids]
    cut = longer_copies([study.root / file for file in (*covered, verdict.file)])
    offers = [
        str(Reason("could_replace", path="It", replaced=file, count=len(earlier[file])))
        for file in covered
        if study.root / file not in cut
    ]
    return " ".join(offers[:3])


def _check(study: Study, protocols: Sequence[Protocol], path: Path) -> tuple[Verdict, Stamp | None]:
    """The verdict on a file's contents, and its stamp from before it was read if it is sound."""
    try:
        if not path.is_file():
            raise InputError(Reason("no_such_file", path=path))
        if path.name.lower().endswith((".nii", ".nii.gz")):
            raise InputError(Reason("lone_scan"))
        before = _stamp(path)
        found = read_file(path, protocols, date_order=study.settings.sessions.date_order)
        sessions = found.sessions
        if (sessions["animal"].fillna("").eq("") & sessions["reason_code"].eq("cut_short")).all():
            raise InputError(Reason("cut_short", detail=sessions["reason"].iloc[0]))
    except USER_ERRORS as error:
        return Verdict.refused(path.name, reason_of(error)), None
    reason = Reason("accepted", detail=_summarise(found))
    ids = frozenset(session_ids(sessions, path.name, by_file=found.named_by_file))
    verdict = Verdict(path.name, "accepted", str(reason), reason, found.unused_columns, None, ids)
    return verdict, before


def _take(study: Study, path: Path, verdict: Verdict, stamp: Stamp | None) -> Verdict:
    if stamp is None:
        return verdict
    try:
        folder = raw_folder(study, path)
        study.state.mkdir(exist_ok=True)
        # Two people may hand in the same bytes under two names at the same moment.
        with FileLock(study.state / "intake.lock"):
            if kept := visible_files(folder):
                return _already_here(study, verdict, kept[0], "already_here")
            # A run does not read hidden files.
            target = folder / (path.name.lstrip(".~") or "unnamed")
            _keep(path, target, stamp)
    except OSError as error:
        return Verdict.refused(path.name, _not_stored(error))
    except InputError as error:
        return Verdict.refused(path.name, reason_of(error))
    return replace(verdict, file=target.relative_to(study.root).as_posix())


def _already_here(study: Study, verdict: Verdict, kept: Path, code: str) -> Verdict:
    file = kept.relative_to(study.root).as_posix()
    reason = Reason(code, path=file)
    return replace(verdict, outcome="already here", detail=str(reason), reason=reason, file=file)


def _not_stored(error: Exception) -> Reason:
    """The reason for a full disk, or a folder that may not be written."""
    said = getattr(error, "strerror", None)
    return Reason("not_stored", system_error=said or type(error).__name__)


def take_inbox(study: Study, unchanged_seconds: float | None = None) -> list[Verdict]:
    """Move the inbox's session files and zips to raw/. A refused file stays where it is.

    Files that changed within `unchanged_seconds` are left for a later run. Without it, the
    newest get a moment to show whether they are still growing.
    """
    if unchanged_seconds is None:
        unchanged_seconds = SETTLE_SECONDS
        if len(_unchanged_for(study, SETTLE_SECONDS)) < len(_unchanged_for(study, 0)):
            time.sleep(SETTLE_SECONDS + 0.05)
    stamps = whole_inbox_files(study, unchanged_seconds)
    protocols = study_protocols(study)
    verdicts, refused = list[Verdict](), _never_taken(study)
    for path, stamp in stamps.items():
        if not (path.exists() and _stamp(path) == stamp):
            continue
        if is_zip(path.name):
            own = _add_zip(study, path, protocols)
        else:
            own = [_take(study, path, *_check(study, protocols, path))]
        verdicts += [verdict for verdict in own if verdict.outcome != "refused"]
        if faults := [verdict for verdict in own if verdict.outcome == "refused"]:
            said = [v.detail if v.name == path.name else f"{v.name}: {v.detail}" for v in faults]
            refused[path] = replace(faults[0], name=path.name, detail=" ".join(said[:20]))
        elif _stamp(path) == stamp:
            path.unlink()
    for path, whole in _stalled_copies(study, list(refused)).items():
        verdicts.append(_already_here(study, refused.pop(path), whole, "cut_copy"))
        path.unlink()
    _log(study, [verdict for verdict in verdicts if verdict.outcome == "accepted"], "inbox")
    _note_refusals(study, refused)
    return [*refused.values(), *verdicts]


def inbox_refusals(study: Study) -> list[tuple[float, str]]:
    """For each refused file that is still in the inbox, when it came and its blind reason."""
    found = []
    for name, (stamp, sentence) in _noted_refusals(study).items():
        with suppress(OSError):
            if list(_stamp(study.inbox / name)) == stamp:
                found.append(((study.inbox / name).stat().st_ctime, sentence))
    return sorted(found)


def _noted_refusals(study: Study) -> dict[str, list]:
    with suppress(OSError, ValueError):
        return dict(json.loads((study.state / REFUSALS_FILE).read_text("utf-8")))
    return {}


def _note_refusals(study: Study, refused: dict[Path, Verdict]) -> None:
    noted = {}
    for path, verdict in refused.items():
        with suppress(OSError):
            sentence = verdict.reason.blind if verdict.reason else ""
            noted[path.relative_to(study.inbox).as_posix()] = [list(_stamp(path)), sentence]
    if noted != _noted_refusals(study):
        write_text(study.state / REFUSALS_FILE, json.dumps(noted))


def _stalled_copies(study: Study, refused: Sequence[Path]) -> dict[Path, Path]:
    """The refused files that are only the beginning of one in raw/, each with that one."""
    refused = [path for path in refused if path.is_file()]
    longer = longer_copies([*refused, *visible_files(study.raw)]) if refused else {}
    return {
        path: whole
        for path in refused
        for whole in longer.get(path, ())
        # A few bytes, such as the headings, begin every file of a kind.
        if whole not in refused
        and (path.name.startswith(whole.name) or path.stat().st_size >= HEAD_BYTES)
    }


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


def _never_taken(study: Study) -> dict[Path, Verdict]:
    """Refuse what no amount of waiting will bring in, so that it does not lie there unseen."""
    passed_over: list[Path] = []
    files = visible_files(study.inbox, passed_over) if study.inbox.exists() else []
    verdicts = {path: Verdict.refused(path.name, Reason("not_followed")) for path in passed_over}
    for path in files:
        with suppress(FileNotFoundError):
            if path.suffix.lower() in UNFINISHED and _age_s(path) >= ABANDONED_SECONDS:
                verdicts[path] = Verdict.refused(path.name, Reason("unfinished"))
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
