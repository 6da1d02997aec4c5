"""Finding the scans in a BIDS folder, each with its echoes and its inherited sidecars."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rodent_mri.errors import ScanError

# Best contrast first. MTw and MT are not in BIDS, but rodent data sets use them.
ANATOMICAL_SUFFIXES = ("MTw", "MT", "MTS", "MPM", "T2w", "T1w", "PDw", "PD", "T2starw")
_NAME = re.compile(r"((?:[a-z]+-[A-Za-z0-9+]+_)*)([A-Za-z0-9]+)\.(?:nii|nii\.gz|json)")
_TIMING_FIELDS = {"RepetitionTime", "EchoTime", "SliceTiming", "Simulated"}
_SUFFIXES = {"anat": ANATOMICAL_SUFFIXES, "func": ("bold",)}


@dataclass(frozen=True)
class Scan:
    """An anatomical or a functional run, with a file for each echo."""

    entities: dict[str, str]  # in the file name's order, without `echo` and `part`
    suffix: str
    files: tuple[Path, ...]
    sidecars: tuple[tuple[Path, ...], ...]  # for each file, from the most general to its own

    @property
    def subject(self) -> str:
        return self.entities["sub"]

    @property
    def session(self) -> str | None:
        return self.entities.get("ses")

    @property
    def is_functional(self) -> bool:
        return self.suffix == "bold"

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
        return [
            {key: value for path in paths for key, value in _read_sidecar(path).items()}
            for paths in self.sidecars
        ]


def find_scans(root: Path) -> tuple[list[Scan], dict[Path, str]]:
    """The anatomicals and BOLD runs below `root`, and why each misnamed image is not among them."""
    groups: dict[tuple[Any, ...], list[tuple[int, Path]]] = defaultdict(list)
    misnamed = {}
    for path in sorted([*root.glob("sub-*/*/*.nii*"), *root.glob("sub-*/ses-*/*/*.nii*")]):
        if path.parent.name not in _SUFFIXES or path.name.startswith("."):
            continue
        entities, suffix = _parse(path.name)
        if fault := _naming_fault(path.relative_to(root), entities):
            misnamed[path] = fault
        elif suffix in _SUFFIXES[path.parent.name] and entities.pop("part", "mag") == "mag":
            echo = int(entities.pop("echo", "0"))
            groups[tuple(entities.items()), suffix].append((echo, path))
    scans = []
    for (pairs, suffix), echoes in groups.items():
        files = tuple(path for _, path in sorted(echoes))
        numbers = {echo for echo, _ in echoes}
        if len(numbers) < len(files) or (0 in numbers and len(files) > 1):
            misnamed[files[0]] = f"It clashes with {files[1].name}. Keep one file for each echo."
        else:
            scans.append(Scan(dict(pairs), suffix, files, tuple(_sidecars(root, f) for f in files)))
    return scans, misnamed


def inherited_changes(root: Path, other: Path) -> tuple[str, str] | None:
    """A top-level sidecar of `other`, and a scan of `root` that would gain timings from it."""
    for scan in find_scans(root)[0]:
        for file, own in zip(scan.files, scan.sidecars, strict=True):
            if (other / file.relative_to(root)).exists():
                continue
            for sidecar in _applying(other, file.name):
                known = {key for path in own for key in _read_sidecar(path)}
                if _TIMING_FIELDS & _read_sidecar(sidecar).keys() - known:
                    return sidecar.name, scan.name
    return None


def _parse(name: str) -> tuple[dict[str, str], str]:
    match = _NAME.fullmatch(name)
    if match is None:
        return {}, ""
    pairs = (pair.partition("-") for pair in match[1].split("_") if pair)
    return {key: label for key, _, label in pairs}, match[2]


def _naming_fault(path: Path, entities: dict[str, str]) -> str | None:
    if "sub" not in entities or not entities.get("echo", "0").isdigit():
        return "It needs a BIDS name, such as sub-07_ses-pre_task-rest_echo-1_bold.nii.gz."
    expected = tuple(f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities)
    if path.parts[:-2] != expected:
        return f"By its name it belongs in {'/'.join(expected)}. Correct the name or the folder."
    return None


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


def _read_sidecar(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes())
    except ValueError as error:
        raise ScanError(f"{path.name} is not valid JSON ({error}). Mend it.") from error
    if not isinstance(fields, dict):
        raise ScanError(f"{path.name} must hold one JSON object, between braces.")
    return fields
