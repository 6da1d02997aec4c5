"""Taking a BIDS folder into a study. No image is ever replaced, and nothing is left out unsaid."""

import csv
import filecmp
import glob
from collections.abc import Iterator
from pathlib import Path

from flows.study.files import copy_file, write_text
from flows.study.folder import Study
from flows.study.verdict import Verdict
from rodent_mri.inputs.bids import Scan, find_scans, inherited_changes, is_image, walk_files
from rodent_mri.quality.findings import worst_status
from rodent_mri.quality.wording import explain

# These describe a data set and no scan, so a second data set's need not agree with the first's.
DESCRIPTIONS = (
    *("dataset_description.json", "participants.json", "participants.tsv"),
    *("README", "README.md", "CHANGES", "LICENSE"),
)
# A subject's lists of its visits and scans grow with each visit.
LISTS = ("_sessions.tsv", "_scans.tsv")
READ_IN_PLACE = "This study reads its scans from `bids_folder` in study.toml. Put them there."


def is_bids(folder: Path) -> bool:
    """Whether `folder` is a data set, or one subject's folder from one."""
    return bool(_subjects(folder))


def add_bids(study: Study, folder: Path) -> list[Verdict]:
    """Copy a data set's subjects and top-level sidecars into bids/."""
    if study.settings.bids_folder:
        return [Verdict(str(folder), "refused", READ_IN_PLACE)]
    subjects = _subjects(folder.resolve())
    root = subjects[0].parent
    shared = [
        path
        for path in sorted([*root.glob("[!.]*.json"), *root.glob("task-*.tsv")])
        if path.name not in DESCRIPTIONS and path.is_file()
    ]
    if clash := _clash(study, root, shared) or _new_inheritance(study, root):
        return [Verdict(str(folder), "refused", clash)]
    verdicts = [verdict for subject in subjects for verdict in _add_subject(study, subject)]
    if any(verdict.outcome in ("accepted", "already here") for verdict in verdicts):
        _copy_new(study, root, [*shared, *(root / name for name in DESCRIPTIONS)])
        if root == folder.resolve():
            verdicts += _left_at_the_top(study, root, subjects)
    return verdicts


def merged_lists(kept: str, new: str) -> tuple[str, list[str]]:
    """Two TSV lists as one, by their first column, and the keys of the rows that disagree.

    Where both give a value, the one that was kept stays.
    """
    tables = [
        csv.DictReader(text.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
        for text in (kept, new)
    ]
    columns = list(dict.fromkeys(name for table in tables for name in table.fieldnames or ()))
    rows: dict[str, dict[str, str]] = {}
    conflicts = []
    for row in (row for table in tables for row in table):
        given = {name: row[name] for name in columns if row.get(name) not in (None, "", "n/a")}
        key = given.get(columns[0], "")
        known = rows.setdefault(key, {})
        if any(known.get(name, value) != value for name, value in given.items()):
            conflicts.append(key)
        rows[key] = given | known
    lines = [columns, *([row.get(name, "n/a") for name in columns] for row in rows.values())]
    return "".join("\t".join(cells) + "\n" for cells in lines), conflicts


def _subjects(folder: Path) -> list[Path]:
    if folder.name.startswith("sub-") and folder.is_dir():
        inside = [path for path in folder.glob("sub-*") if path.is_dir()]
        if not inside and any(map(is_image, walk_files(folder))):
            return [folder]
    found = sorted(path for path in folder.glob("sub-*") if not path.is_file())
    return found if any(path.is_dir() for path in found) else []


def _add_subject(study: Study, subject: Path) -> Iterator[Verdict]:
    root, files = subject.parent, list(walk_files(subject))
    if not any(map(is_image, files)):
        yield Verdict(subject.name, "refused", "It holds no .nii or .nii.gz image.")
        return
    scans, misplaced = find_scans(root, glob.escape(subject.name))
    # A run that was copied without one of its echoes would look whole.
    broken = [scan for scan in scans if worst_status(scan.findings) == "failed"]
    held_back = {file for scan in broken for file in _own_files(scan)}
    unreadable = [file for file in files if not file.is_file() and file not in held_back]
    files = [file for file in files if file.is_file() and file not in held_back]
    lists = [f for f in files if f.name.endswith(LISTS) and _differs(study, root, f)]
    try:
        if clash := _clash(study, root, [file for file in files if file not in lists]):
            yield Verdict(subject.name, "refused", clash)
            return
        if copied := _copy_new(study, root, files):
            yield Verdict(subject.name, "accepted", f"Files copied into bids/: {copied}.")
        elif files:
            yield Verdict(subject.name, "already here")
        for file in lists:
            yield from _extend_list(study, root, file)
    except OSError as error:
        yield Verdict(subject.name, "refused", str(error))
        return
    for scan in broken:
        yield Verdict(scan.name, "refused", explain(scan.findings))
    for file in unreadable:
        detail = "It is a link to nothing, or you may not read it."
        yield Verdict(file.relative_to(root).as_posix(), "refused", detail)
    unused = {scan.name: explain(scan.findings) for scan in scans if not scan.is_analysable}
    unused |= {path.name: why for path, why in misplaced.items() if path not in unreadable}
    for name, why in unused.items():
        yield Verdict(name, "passed over", f"It is kept in bids/, but not analysed. {why}")


def _own_files(scan: Scan) -> Iterator[Path]:
    for file in scan.files:
        yield file
        yield file.with_name(f"{file.name.partition('.')[0]}.json")


def _extend_list(study: Study, root: Path, file: Path) -> Iterator[Verdict]:
    kept = study.bids / file.relative_to(root)
    texts = (path.read_text(encoding="utf-8-sig", errors="replace") for path in (kept, file))
    merged, conflicts = merged_lists(*texts)
    write_text(kept, merged)
    if conflicts:
        detail = f"Its rows for {', '.join(conflicts)} differ from those in bids/, which stay."
        yield Verdict(file.name, "passed over", detail)


def _left_at_the_top(study: Study, root: Path, subjects: list[Path]) -> list[Verdict]:
    left = [
        path.name
        for path in sorted(root.glob("[!.]*"))
        if path not in subjects
        and not (path.is_file() and (study.bids / path.name).is_file())
        and not study.root.is_relative_to(path)
    ]
    verdicts = []
    if left:
        detail = "Only sub- folders and their sidecars are taken from a BIDS folder."
        verdicts.append(Verdict(", ".join(left), "passed over", detail))
    if (table := root / "participants.tsv").is_file() and _differs(study, root, table):
        detail = "bids/ keeps the one that it has. Animals are described by the animals table."
        verdicts.append(Verdict(table.name, "passed over", detail))
    return verdicts


def _differs(study: Study, root: Path, file: Path) -> bool:
    kept = study.bids / file.relative_to(root)
    return kept.exists() and not filecmp.cmp(file, kept, shallow=False)


def _clash(study: Study, root: Path, files: list[Path]) -> str | None:
    for file in files:
        if _differs(study, root, file):
            return (
                f"bids/{file.relative_to(root).as_posix()} is already here with other content. "
                "Give the new scan another session or run, or remove the old file if it was wrong."
            )
    return None


def _new_inheritance(study: Study, root: Path) -> str | None:
    """A top-level sidecar applies to every subject, so one data set's must not reach another's."""
    if changed := inherited_changes(study.bids, root) or inherited_changes(root, study.bids):
        return (
            f"The top-level sidecar {changed[0]} would change the description of {changed[1]}, "
            "which is from another data set. Put its fields in the sidecars of its own scans."
        )
    return None


def _copy_new(study: Study, root: Path, files: list[Path]) -> int:
    new = [f for f in files if f.is_file() and not (study.bids / f.relative_to(root)).exists()]
    # Sidecars first, so that a run never finds an image without its description.
    for file in sorted(new, key=lambda path: path.suffix != ".json"):
        copy_file(file, study.bids / file.relative_to(root))
    return len(new)
