"""The scans in a BIDS folder, each with its echoes and its inherited sidecars.

Every image below a `sub-` folder is accounted for: it is part of a `Scan`, whose findings say
whether it can be used, or it is listed with what is wrong with its name.
"""

import csv
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from rodent_mri.errors import ScanError
from rodent_mri.quality.findings import Finding

# Best contrast first. MTw and MT are not in BIDS, but rodent data sets use them.
USUAL_SUFFIXES = ("MTw", "MT", "MTS", "MPM", "T2w", "T1w", "PDw", "PD", "T2starw")
# These show anatomy too, but are mostly acquired beside a usual contrast, for another purpose.
SPARE_SUFFIXES = ("MEGRE", "MESE", "FLAIR", "FLASH", "T2star", "UNIT1", "inplaneT1", "inplaneT2")
ANATOMICAL_SUFFIXES = (*USUAL_SUFFIXES, *SPARE_SUFFIXES)
FOLDER_OF_SUFFIX = {"bold": "func", **dict.fromkeys(ANATOMICAL_SUFFIXES, "anat")}
# Anatomicals that differ in one of these entities differ in contrast, and so are not repeats.
CONTRAST_ENTITIES = ("ce", "flip", "inv", "mt")
# With these suffixes `acq` names the contrast as well, as in acq-PDw_MPM.
COLLECTION_SUFFIXES = ("MTS", "MPM")
# BIDS recommends labels that begin with "rest", but restraint is a task.
REST_LABEL = re.compile(r"(?i)rest(?!rain|rict).*|rs(fmri|bold)?\d*")
STIMULUS_IN_NAME = re.compile(
    r"(?i)stim|task|opto|paw|whisk|visual|evoked|block|shock|odou?r|phmri|drug|challenge|dreadd"
)

_NAME = re.compile(r"((?:[a-z]+-[A-Za-z0-9+]+_)*)([A-Za-z0-9]+)\.(?:nii|nii\.gz|json)")
_IMAGE = re.compile(r"(?i)\.(nii|img|mnc|mgz|nrrd)(\.|$)")
_TIMING_FIELDS = {"RepetitionTime", "EchoTime", "SliceTiming", "Simulated"}
_NEEDS_A_NAME = "It needs a BIDS name, such as sub-07_ses-pre_task-rest_echo-1_bold.nii.gz."


@dataclass(frozen=True)
class Scan:
    """One acquisition, with a file for each echo."""

    entities: dict[str, str]  # in the file name's order, without `echo` and `part-mag`
    suffix: str
    files: tuple[Path, ...]  # by echo number
    sidecars: tuple[tuple[Path, ...], ...]  # for each file, from the most general to its own
    findings: tuple[Finding, ...] = ()  # what its files' names show

    @property
    def subject(self) -> str:
        return self.entities["sub"]

    @property
    def session(self) -> str | None:
        return self.entities.get("ses")

    @property
    def task(self) -> str | None:
        """The task label. A run whose name has none is taken to be at rest."""
        return self.entities.get("task", "rest" if self.is_functional else None)

    @property
    def is_functional(self) -> bool:
        return self.suffix == "bold"

    @property
    def is_anatomical(self) -> bool:
        return self.suffix in ANATOMICAL_SUFFIXES

    @property
    def is_analysable(self) -> bool:
        """Whether it is a magnitude image of a kind that is analysed."""
        return _why_unused(self.entities, self.suffix) is None

    @property
    def contrast(self) -> str:
        """The suffix, after any entities that change the contrast, as in flip-1_mt-on_MTS."""
        keys = set(CONTRAST_ENTITIES)
        if self.suffix in COLLECTION_SUFFIXES:
            keys.add("acq")
        return "_".join([*(f"{k}-{v}" for k, v in self.entities.items() if k in keys), self.suffix])

    @property
    def protocol(self) -> tuple[str | None, ...]:
        """The labels that say how it was acquired and reconstructed. Repeats share them."""
        return tuple(self.entities.get(key) for key in ("acq", "rec", "ce"))

    @property
    def stem(self) -> str:
        return "_".join(f"{key}-{label}" for key, label in self.entities.items())

    @property
    def name(self) -> str:
        return f"{self.stem}_{self.suffix}"

    @property
    def folder(self) -> str:
        """Where its files go in a BIDS tree."""
        session = f"ses-{self.session}/" if self.session else ""
        return f"sub-{self.subject}/{session}{'func' if self.is_functional else 'anat'}"

    def metadata(self) -> list[dict[str, Any]]:
        """The sidecar fields of each file; a nearer sidecar overrides a more general one."""
        return [_inherited(paths) for paths in self.sidecars]


def walk_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Everything below `folder` that is not hidden, through links, and with links to nothing.

    A folder that cannot be listed is given as if it were a file, so that it is not lost from view.
    """
    real = folder.resolve()
    if real in above:
        return
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208, as `iterdir` raises only when it is used
    except OSError:
        yield folder
        return
    for path in (folder / name for name in names if not name.startswith(".")):
        if path.is_dir():
            yield from walk_files(path, above | {real})
        else:
            yield path


def is_image(path: Path) -> bool:
    return _IMAGE.search(path.name) is not None


def find_scans(root: Path | str, subjects: str = "sub-*") -> tuple[list[Scan], dict[Path, str]]:
    """Find the scans of a BIDS data set.

    Parameters
    ----------
    root
        The folder that holds the `sub-` folders.
    subjects
        A pattern for the folders to look in.

    Returns
    -------
    scans : list of Scan
        A scan's `findings` say if it is of a kind that is not analysed, or lacks a file.
    misplaced : dict
        Why each other image, and each folder that cannot be opened, is not among them.

    Examples
    --------
    >>> scans, misplaced = find_scans("bids")  # doctest: +SKIP
    >>> runs = [scan for scan in scans if scan.is_functional]  # doctest: +SKIP
    """
    root, scans, misplaced = Path(root), [], {}
    echoes: dict[tuple[Any, ...], list[tuple[int, Path]]] = defaultdict(list)
    folders = [path for path in sorted(root.glob(subjects)) if not path.is_file()]
    for path in (file for folder in folders for file in walk_files(folder)):
        if not is_image(path):
            if not path.suffix and not path.is_file():
                misplaced[path] = "It is a link to nothing, or a folder that you may not read."
            continue
        entities, suffix = _parse(path.name)
        if fault := _naming_fault(path.relative_to(root), entities, suffix):
            if path.parent.name in FOLDER_OF_SUFFIX.values() or suffix in FOLDER_OF_SUFFIX:
                misplaced[path] = fault
            else:
                scans.append(_loose_image(root, path))
            continue
        if entities.get("part") == "mag":
            del entities["part"]
        echo = int(entities.pop("echo", "-1"))
        echoes[tuple(entities.items()), suffix].append((echo, path))
    for (pairs, suffix), numbered in echoes.items():
        numbers, files = zip(*sorted(numbered), strict=True)
        entities = dict(pairs)
        if finding := _why_unused(entities, suffix):
            scans.append(Scan(entities, suffix, files, (), (finding,)))
        elif len(set(numbers)) < len(files) or (-1 in numbers and len(files) > 1):
            for file, other in zip(files, (files[1], *files), strict=False):
                misplaced[file] = f"It clashes with {other.name}. Keep one file for each echo."
        else:
            sidecars = tuple(_sidecars(root, file) for file in files)
            findings = tuple(_missing_files(files, numbers, sidecars))
            scans.append(Scan(entities, suffix, files, sidecars, findings))
    return scans, misplaced


def is_rest(task: str | None, rest_tasks: Collection[str] | None = None) -> bool:
    """Whether a task label means rest: by the user's list, or else by the usual names."""
    if rest_tasks is None:
        return bool(task and REST_LABEL.fullmatch(task) and not STIMULUS_IN_NAME.search(task))
    return (task or "").casefold() in {label.casefold() for label in rest_tasks}


def choose_contrast(anatomicals: Iterable[Scan], wanted: str | None = None) -> str | None:
    """The contrast that most sessions have, as volumes from different ones are not comparable.

    `wanted` narrows the choice to one suffix or contrast. None is returned if nothing fits it.
    """
    sessions, examples = defaultdict(set), {}
    for scan in anatomicals:
        if wanted in (None, scan.suffix, scan.contrast):
            sessions[scan.contrast].add((scan.subject, scan.session))
            examples[scan.contrast] = scan

    def rank(contrast: str) -> tuple[float, int, bool, str]:
        scan = examples[contrast]
        # A spare contrast wins only if the usual ones are missing from most of its sessions.
        weight = 0.5 if scan.suffix in SPARE_SUFFIXES else 1
        has_transfer = scan.entities.get("mt") == "on" or scan.entities.get("acq") == "MTw"
        place = ANATOMICAL_SUFFIXES.index(scan.suffix)
        return -weight * len(sessions[contrast]), place, not has_transfer, scan.stem

    return min(sessions, key=rank, default=None)


def acquisition_day(scan: Scan) -> date | None:
    """The day that the scan's sidecar or its session's scans.tsv gives, if either does."""
    file = scan.files[0]
    fields = scan.metadata()[0]
    times = [fields.get("AcquisitionDateTime"), fields.get("AcquisitionDate")]
    for table in file.parents[1].glob("sub-*_scans.tsv"):
        if table.is_file():
            lines = table.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
            own = f"{file.parent.name}/{file.name}"
            times += [row.get("acq_time") for row in rows if row.get("filename") == own]
    for time in times:
        try:
            return date.fromisoformat(str(time)[:10])
        except ValueError:  # It is absent or "n/a".
            continue
    return None


def later_visits(days: Mapping[str, date], max_days: int) -> dict[str, Finding]:
    """Of one session's scans, by name, those that were acquired too long after its first."""
    if not days:
        return {}
    first = min(days, key=days.__getitem__)
    gaps = {name: (day - days[first]).days for name, day in days.items()}
    return {
        name: Finding("other_visit", days=gap, first=first)
        for name, gap in gaps.items()
        if gap > max_days
    }


def inherited_changes(root: Path, other: Path) -> tuple[str, str] | None:
    """A top-level sidecar of `other`, and a scan of `root` that would gain timings from it."""
    if not any(other.glob("*.json")):
        return None
    for scan in find_scans(root)[0]:
        for file, own in zip(scan.files, scan.sidecars, strict=False):
            if (other / file.relative_to(root)).exists():
                continue
            for sidecar in filter(Path.exists, _applying(other, file.name)):
                known = _inherited(filter(Path.exists, own)).keys()
                if _TIMING_FIELDS & read_sidecar(sidecar).keys() - known:
                    return sidecar.name, scan.name
    return None


def read_sidecar(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ScanError(f"{path.name} is not valid JSON ({error}). Mend it.") from error
    except OSError as error:
        raise ScanError(f"{path.name} cannot be read ({error.strerror}).") from error
    if not isinstance(fields, dict):
        raise ScanError(f"{path.name} must hold one JSON object, between braces.")
    return fields


def _parse(name: str) -> tuple[dict[str, str], str]:
    match = _NAME.fullmatch(name)
    if match is None:
        return {}, ""
    pairs = (pair.partition("-") for pair in match[1].split("_") if pair)
    return {key: label for key, _, label in pairs}, match[2]


def _naming_fault(path: Path, entities: dict[str, str], suffix: str) -> str | None:
    if "sub" not in entities or not entities.get("echo", "0").isdigit():
        return _NEEDS_A_NAME
    if path.parent.name == "func" and suffix.casefold() == "bold" and suffix != "bold":
        return _NEEDS_A_NAME
    expected = [f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities]
    expected.append(FOLDER_OF_SUFFIX.get(suffix, path.parent.name))
    if list(path.parent.parts) != expected:
        return f"By its name it belongs in {'/'.join(expected)}. Correct the name or the folder."
    return None


def _loose_image(root: Path, path: Path) -> Scan:
    """An image with no BIDS name, in a folder that is not analysed anyway."""
    subject, *rest = path.relative_to(root).parts
    entities = {"sub": subject.removeprefix("sub-")}
    if rest[0].startswith("ses-") and len(rest) > 1:
        entities["ses"] = rest.pop(0).removeprefix("ses-")
    place = "/".join(rest)
    return Scan(entities, place, (path,), (), (Finding("kind_not_analysed", suffix=place),))


def _why_unused(entities: dict[str, str], suffix: str) -> Finding | None:
    if suffix not in FOLDER_OF_SUFFIX:
        return Finding("kind_not_analysed", suffix=suffix)
    if "part" in entities:
        return Finding("not_magnitude", part=entities["part"])
    return None


def _missing_files(
    files: tuple[Path, ...], numbers: tuple[int, ...], sidecars: tuple[tuple[Path, ...], ...]
) -> Iterator[Finding]:
    for path in dict.fromkeys([*files, *(path for paths in sidecars for path in paths)]):
        if not path.exists():
            yield Finding("dangling_link", file=path.name)
    if numbers == (-1,):
        return
    own_name = re.escape(files[0].name.partition(".")[0])
    any_echo = re.sub(r"echo\\-\d+", lambda _: r"echo-(\d+)", own_name) + r"\.json"
    orphans = [
        path.name
        for path in sorted(files[0].parent.glob("*.json"))
        if (match := re.fullmatch(any_echo, path.name)) and int(match[1]) not in numbers
    ]
    if orphans:
        yield Finding("echo_missing", sidecar=orphans[0])
    elif numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers):
        yield Finding("echo_numbers_have_gaps", numbers=list(numbers))


def _sidecars(root: Path, image: Path) -> tuple[Path, ...]:
    folders = reversed(image.relative_to(root).parents)
    return tuple(path for folder in folders for path in _applying(root / folder, image.name))


def _applying(folder: Path, image: str) -> list[Path]:
    """By the inheritance principle: same suffix, and no entity that the image lacks."""
    entities, suffix = _parse(image)
    parsed = {path: _parse(path.name) for path in sorted(folder.glob(f"*{suffix}.json"))}
    applying = {
        path: len(own)
        for path, (own, own_suffix) in parsed.items()
        if own_suffix == suffix and own.items() <= entities.items()
    }
    return sorted(applying, key=applying.__getitem__)


def _inherited(sidecars: Iterable[Path]) -> dict[str, Any]:
    """The fields of sidecars that run from general to near. Equally near ones must agree."""
    fields: dict[str, Any] = {}
    given_by: dict[tuple[str, Path, int], Path] = {}
    for path in sidecars:
        for key, value in read_sidecar(path).items():
            rival = given_by.setdefault((key, path.parent, path.name.count("_")), path)
            if rival != path and key in _TIMING_FIELDS and fields[key] != value:
                raise ScanError(f"{rival.name} and {path.name} disagree on {key}. Correct one.")
            fields[key] = value
    return fields
