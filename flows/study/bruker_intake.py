"""Taking Bruker ParaVision folders and archives into a study, as BIDS."""

import filecmp
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pandas as pd

from behaviour.readers.user_tables import explain_unknown
from flows.errors import USER_ERRORS, StudyError
from flows.study.animals import animal_of_subject, animals_file, read_animals
from flows.study.files import write_text
from flows.study.folder import Study
from flows.study.scan_intake import READ_IN_PLACE, add_bids, is_bids
from flows.study.timepoints import timepoints_holding
from flows.study.verdict import Verdict
from rodent_mri.inputs.bids import Scan, acquisition_day, find_scans, read_sidecar, walk_files

if TYPE_CHECKING:
    from rodent_mri.inputs.bruker import SeriesHeader

ARCHIVE_ENDINGS = (".pvdatasets", ".zip")
# The files that are read. An archive's raw data, which are most of it, stay packed.
NEEDED_FILES = ("2dseq", "visu_pars", "reco", "d3proc", "acqp", "method", "subject")
MAX_UNPACKED_GB = 100
# An animal that is put back in on the same day starts a new study, whose scans count from 1 again.
RUN_STEP = 1000
UNNAMED = "unnamed"  # the stem of a converted scan, until its run number is settled
LABEL = "[A-Za-z0-9+]+"


@dataclass(frozen=True)
class ScanLabels:
    """What a user says of Bruker scans, in place of what was typed at the console."""

    animal: str | None = None
    timepoint: str | None = None
    tasks: tuple[str, ...] = ()
    """Each is a task for every BOLD series, or SERIES=TASK, by scan number or pattern of names."""

    def __post_init__(self) -> None:
        tasks: dict[str, str] = {}
        for rule in self.tasks:
            series, _, task = rule.rpartition("=")
            if not re.fullmatch(LABEL, task) or (task.isdecimal() and not series):
                raise StudyError(
                    f"--task {rule}: name the task in letters and digits, as in --task rest, "
                    "--task 12=forepaw or --task '*opto*=opto'."
                )
            if tasks.setdefault(series, task) != task:
                raise StudyError(f"--task gives {series or 'every series'} two tasks. Keep one.")

    def rules_for(self, number: int, name: str) -> list[str]:
        """The SERIES=TASK rules that name a series."""
        return [
            rule
            for rule in self.tasks
            if (series := rule.rpartition("=")[0])
            and (str(number) in series.split(",") or fnmatchcase(name.lower(), series.lower()))
        ]

    def task_of(self, number: int, name: str, in_name: str | None) -> str | None:
        """A rule for the series comes first, then a task `in_name`, then a rule for every one."""
        tasks = {rule.rpartition("=")[2] for rule in self.rules_for(number, name)}
        if len(tasks) > 1:
            raise StudyError(f"--task calls it both {' and '.join(sorted(tasks))}. Keep one.")
        for_every_series = next((rule for rule in self.tasks if "=" not in rule), None)
        return next(iter(tasks), in_name or for_every_series)


@dataclass(frozen=True)
class _Series:
    """A reconstruction that can be converted, and the place that it has in the study."""

    name: str  # for its verdict
    path: Path
    number: int
    header: "SeriesHeader"
    subject: str
    session: str | None

    @property
    def place(self) -> list[str]:
        return [f"sub-{self.subject}", *([f"ses-{self.session}"] if self.session else [])]

    @property
    def day(self) -> date:
        return self.header.visit_began.date()


def is_bruker(path: Path) -> bool:
    """Whether `path` is a ParaVision archive, or a folder with ParaVision scans or archives."""
    if not path.is_dir():
        return _is_archive(path)
    files = () if is_bids(path) else walk_files(path)
    return any(file.name in ("visu_pars", "2dseq") or _is_archive(file) for file in files)


def add_bruker(study: Study, path: Path, labels: ScanLabels) -> Iterator[Verdict]:
    """Convert each scan in a folder or archive, which is only read, and is not copied."""
    from rodent_mri.inputs.bruker import find_series

    if study.settings.bids_folder:
        yield Verdict(str(path), "refused", READ_IN_PLACE)
        return
    given = list(walk_files(path.resolve())) if path.is_dir() else [path]
    study.state.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=study.state) as aside:
        files = []
        for number, file in enumerate(given):
            try:
                files += _unpacked(file, Path(aside, str(number))) if _is_archive(file) else [file]
            except StudyError as error:
                yield Verdict(file.name, "refused", str(error))
        folders = find_series(files)
        studies = {folder.parent for folder in folders}
        if labels.animal and len(studies) > 1:
            raise StudyError(f"{path} holds several ParaVision studies; `--animal` takes one.")
        yield from _add_folders(study, folders, labels)
    for file in files:
        if not _is_paravisions(file, studies):
            detail = "It is no part of a ParaVision scan. If it is a session file, add it by name."
            yield Verdict(file.name, "passed over", detail)


def _is_paravisions(file: Path, studies: set[Path]) -> bool:
    """ParaVision keeps files of its own beside a study's scans, but no tables or archives."""
    if file.parent in studies:
        is_table = file.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".zip")
        return not is_table and (file.exists() or not file.is_symlink())
    return not studies.isdisjoint(file.parents)


def _is_archive(path: Path) -> bool:
    if path.suffix.lower() not in ARCHIVE_ENDINGS or not path.is_file():
        return False
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if any(PurePosixPath(name).name == "visu_pars" for name in archive.namelist()):
            return True
    return path.suffix.lower() == ".pvdatasets"


def _unpacked(path: Path, folder: Path) -> list[Path]:
    """The path below `folder` of each file in an archive. Only those that are needed exist."""
    try:
        with zipfile.ZipFile(path) as archive:
            every = [m for m in archive.infolist() if not m.is_dir()]
            members = [m for m in every if Path(m.filename).name in NEEDED_FILES]
            size_gb = sum(member.file_size for member in members) / 1e9
            room_gb = min(MAX_UNPACKED_GB, shutil.disk_usage(folder.parent).free / 1e9)
            if size_gb > room_gb:
                raise StudyError(
                    f"Its images take {size_gb:,.0f} GB, and there is room for {room_gb:,.0f} GB. "
                    "Unpack it yourself, and add the folder."
                )
            if not members:
                raise StudyError("It holds no ParaVision scan.")
            root = folder / path.stem
            unpacked = [Path(archive.extract(member, root)) for member in members]
            packed = [root / member.filename.lstrip("/") for member in every]
            return unpacked + [f for f in packed if f.name[0] != "." and f.name not in NEEDED_FILES]
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise StudyError(f"It cannot be unpacked ({error}). Export it again.") from error


def _add_folders(
    study: Study, folders: dict[Path, list[Path]], labels: ScanLabels
) -> Iterator[Verdict]:
    """All headers are read first, because what a series is depends on the others of its visit."""
    animals, found = read_animals(animals_file(study), study.settings), []
    for folder, reconstructions in folders.items():
        name = f"{folder.parent.name}/{folder.name}"
        try:
            chosen, unused = _choose_reconstruction(reconstructions)
            for path, why in unused.items():
                of_several = f"{name}/pdata/{path.parent.name}"
                yield Verdict(of_several if len(reconstructions) > 1 else name, "passed over", why)
            if chosen:
                found.append(_placed(study, name, *chosen, labels, animals))
            elif not reconstructions:
                yield Verdict(name, "passed over", "It has no reconstructed image.")
        except USER_ERRORS as error:
            yield Verdict(name, "refused", str(error))
    runs = [series for series in found if series.header.suffix == "bold"]
    used = {rule for run in runs for rule in labels.rules_for(run.number, run.header.name)}
    idle = [rule for rule in labels.tasks if "=" in rule and rule not in used]
    known = "; ".join(f"{run.number} {run.header.name}".strip() for run in runs) or "none"
    for rule in idle:
        yield Verdict(f"--task {rule}", "refused", f"It names no BOLD series. They are: {known}.")
    for series in found:
        try:
            # After a slip in a rule, the series that it meant must not be given another task.
            if idle and series in runs and not labels.rules_for(series.number, series.header.name):
                raise StudyError(f"It may be the series that --task {idle[0]} was meant for.")
            yield _add_series(study, series, [s for s in found if s.place == series.place], labels)
        except USER_ERRORS as error:
            yield Verdict(series.name, "refused", str(error))


def _choose_reconstruction(
    paths: Sequence[Path],
) -> tuple[tuple[Path, "SeriesHeader"] | None, dict[Path, str]]:
    """The first that is an anatomical or a run, and why each of the others is not used."""
    from rodent_mri.inputs.bruker import NotAnalysed, read_series_header

    if paths and not any(path.is_file() for path in paths):
        raise StudyError("It has ParaVision headers but no 2dseq. Export it with its images.")
    chosen, unused = None, {}
    for path in paths:
        if chosen:
            unused[path] = f"The scan's reconstruction pdata/{chosen[0].parent.name} is used."
        elif not path.is_file():
            unused[path] = "Its 2dseq is missing."
        else:
            try:
                chosen = path, read_series_header(path)
            except NotAnalysed as reason:
                unused[path] = str(reason)
    return chosen, unused


def _placed(
    study: Study,
    name: str,
    path: Path,
    header: "SeriesHeader",
    labels: ScanLabels,
    animals: pd.DataFrame,
) -> _Series:
    written = labels.animal or header.subject
    if (animal := animal_of_subject(written, animals)) is None:
        raise StudyError(f"{explain_unknown(written, animals)} Add it, or give `--animal`.")
    subject = re.sub(r"[^A-Za-z0-9]", "", animal)
    if animal_of_subject(subject, animals) != animal:
        raise StudyError(f"{animal!r} and another animal would both be sub-{subject}. Rename one.")
    folder = path.parents[2].name
    if (number := int(folder) if folder.isdecimal() else header.number) is None:
        raise StudyError(f"Its folder is called {folder!r}. Give it back its scan number.")
    session = _timepoint(study, labels.timepoint, animal, header.visit_began.date(), animals)
    return _Series(name, path, number, header, subject, session)


def _timepoint(
    study: Study, given: str | None, animal: str, day: date, animals: pd.DataFrame
) -> str | None:
    timepoints = study.settings.timepoints
    if given:
        names = {timepoint.name.casefold(): timepoint.name for timepoint in timepoints}
        if not re.fullmatch(LABEL, given) or (names and given.casefold() not in names):
            allowed = ", ".join(names.values()) or "letters and digits"
            raise StudyError(f"{given!r} is not a time point. Use {allowed}.")
        return names.get(given.casefold(), given)
    if not timepoints:
        return None
    days = pd.Series([pd.Timestamp(day)])
    holds = timepoints_holding(timepoints, pd.Series([animal]), days, animals).iloc[0]
    if holds.sum() != 1:
        raise StudyError(f"{day} is not in exactly one time point. Name it with `--timepoint`.")
    return str(holds.idxmax())


def _add_series(
    study: Study, series: _Series, of_session: list[_Series], labels: ScanLabels
) -> Verdict:
    from rodent_mri.inputs.bruker import read_scan, write_bids

    scans, _ = find_scans(study.bids, series.place[0])
    kept = [scan for scan in scans if scan.session == series.session and scan.is_analysable]
    _check_one_visit(study, series, of_session, kept)
    header, scan, is_run = series.header, read_scan(series.path), series.header.suffix == "bold"
    began = {"AcquisitionDateTime": header.visit_began.isoformat()}
    task = labels.task_of(series.number, header.name, header.named_task) if is_run else None
    with tempfile.TemporaryDirectory(dir=study.state) as aside:
        images = write_bids(replace(scan, sidecar=scan.sidecar | began), Path(aside), UNNAMED)
        run, same = _run_number(series, images, kept)
        if same:
            if task not in (None, same.task) and (labels.tasks or same.task == "rest"):
                raise StudyError(
                    f"It is already here as {same.name}. To call it {task}, remove that run's "
                    "files from bids/ and add it again."
                )
            _complete_sidecars(same, images)
            return Verdict(series.name, "already here", f"It is {same.files[0].name}.")
        notes = []
        if is_run and task is None:
            _check_can_be_rest(series, of_session, kept)
            task = "rest"
            notes.append("As the visit's only BOLD series it is taken to be rest; see `--task`.")
        names = _keep(study, series, images, task, run)
    if is_run and "SliceTiming" not in scan.sidecar:
        notes.append("Its header gives no slice times, so they will not be corrected.")
    if not is_run and scan.data.shape[4] > 1:
        notes.append(f"Its {scan.data.shape[4]} repetitions were averaged.")
    others = f" and {len(names) - 1} more echoes" if len(names) > 1 else ""
    return Verdict(series.name, "accepted", " ".join([f"It is {names[0]}{others}.", *notes]))


def _check_one_visit(
    study: Study, series: _Series, of_session: list[_Series], kept: list[Scan]
) -> None:
    others = [(other.header.suffix, other.day) for other in of_session]
    others += [(scan.suffix, day) for scan in kept if (day := acquisition_day(scan))]

    def limit_days(suffix: str) -> int:
        """Only a time point can say that scans of one kind on different days are repeats."""
        may_differ = series.session or suffix != series.header.suffix
        return study.settings.imaging.max_visit_days if may_differ else 0

    far = [day for suffix, day in others if abs((day - series.day).days) > limit_days(suffix)]
    if not far:
        return
    if series.session:
        advice = "Give each visit a time point of its own, or raise `imaging.max_visit_days`."
    else:
        advice = (
            "Define time points in study.toml, or add each visit with `--timepoint`. Remove from "
            "bids/ any of them that was added with none."
        )
    raise StudyError(
        f"It was acquired on {series.day}, and another scan of {'_'.join(series.place)} on "
        f"{far[0]}. Two visits are not runs of one session. {advice}"
    )


def _check_can_be_rest(series: _Series, of_session: list[_Series], kept: list[Scan]) -> None:
    runs = sum(other.header.suffix == "bold" for other in of_session)
    if runs > 1 or series.header.hints_at_stimulus or any(scan.is_functional for scan in kept):
        called = f" ({series.header.name})" if series.header.name else ""
        raise StudyError(
            f"Nothing says whether this BOLD series{called} is rest or a task. Add it again with "
            f"`--task {series.number}=rest` or `--task {series.number}=NAME`, or with "
            "`--task rest` if every series is rest."
        )


def _run_number(series: _Series, images: list[Path], kept: list[Scan]) -> tuple[int, Scan | None]:
    """The series' run number, and the scan in bids/ that has the same images, if there is one."""
    by_run = {s.entities.get("run"): s for s in kept if s.suffix == series.header.suffix}
    run = series.number
    while other := by_run.get(str(run)):
        pairs = zip(images, other.files, strict=False)
        if all(filecmp.cmp(new, old, shallow=False) for new, old in pairs):
            return run, other
        began = other.metadata()[0].get("AcquisitionDateTime")
        if began in (None, series.header.visit_began.isoformat()):
            raise StudyError(
                f"{other.name} is already here with other content. Give the new scan another "
                "time point, or remove the old one from bids/ if it was wrong."
            )
        run += RUN_STEP
    return run, None


def _sidecar_of(image: Path) -> Path:
    return image.with_name(f"{image.name.partition('.')[0]}.json")


def _complete_sidecars(kept: Scan, images: list[Path]) -> None:
    """Add the fields that an earlier conversion left out. No field is changed."""
    for old, new in zip(map(_sidecar_of, kept.files), map(_sidecar_of, images), strict=False):
        known = read_sidecar(old) if old.exists() else {}
        if (fields := read_sidecar(new) | known) != known:
            write_text(old, json.dumps(fields, indent=2) + "\n")


def _keep(
    study: Study, series: _Series, images: list[Path], task: str | None, run: int
) -> list[str]:
    """Give converted images their BIDS names, which are returned, and take them into bids/."""
    root = images[0].parent
    folder = root.joinpath(*series.place, "func" if task else "anat")
    stem = "_".join([*series.place, *([f"task-{task}"] if task else []), f"run-{run}"])
    names = [image.name.replace(UNNAMED, stem, 1) for image in images]
    for image, name in zip(images, names, strict=True):
        fields = read_sidecar(_sidecar_of(image)) | ({"TaskName": task} if task else {})
        write_text(_sidecar_of(folder / name), json.dumps(fields, indent=2) + "\n")
        _sidecar_of(image).unlink()
        image.rename(folder / name)
    for verdict in add_bids(study, root):
        if verdict.outcome == "refused":
            raise StudyError(verdict.detail)
    return names
