"""Taking a BIDS folder into a study."""

import filecmp
from pathlib import Path

from flows.study.files import copy_file, visible_files
from flows.study.folder import Study
from flows.study.verdict import Verdict

# These describe a data set and no scan, so a second data set's need not agree with the first's.
DESCRIPTIONS = (
    "dataset_description.json",
    "participants.json",
    "participants.tsv",
    "README",
    "CHANGES",
    "LICENSE",
)


def is_bids(folder: Path) -> bool:
    """A data set, or one subject's folder from one."""
    return bool(_subjects(folder))


def add_bids(study: Study, folder: Path) -> list[Verdict]:
    """Copy a data set's subjects and top-level sidecars into bids/. Nothing is ever replaced."""
    if study.settings.bids_folder:
        detail = "This study reads its scans from `bids_folder` in study.toml. Put them there."
        return [Verdict(str(folder), "refused", detail)]
    subjects = _subjects(folder.resolve())
    root = subjects[0].parent
    sidecars = [path for path in sorted(root.glob("[!.]*.json")) if path.name not in DESCRIPTIONS]
    if clash := _clash(study, root, sidecars) or _new_inheritance(study, root):
        return [Verdict(str(folder), "refused", clash)]
    verdicts = [_add_subject(study, subject) for subject in subjects]
    if any(verdict.outcome != "refused" for verdict in verdicts):
        _copy_new(study, root, [*sidecars, *(root / name for name in DESCRIPTIONS)])
    return verdicts


def _subjects(folder: Path) -> list[Path]:
    if folder.name.startswith("sub-") and _images(folder):
        return [folder]
    return sorted(path for path in folder.glob("sub-*") if path.is_dir())


def _images(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if path.name.endswith((".nii", ".nii.gz"))]


def _add_subject(study: Study, subject: Path) -> Verdict:
    if not _images(subject):
        return Verdict(subject.name, "refused", "It holds no .nii or .nii.gz image.")
    files = visible_files(subject)
    try:
        if clash := _clash(study, subject.parent, files):
            return Verdict(subject.name, "refused", clash)
        copied = _copy_new(study, subject.parent, files)
    except OSError as error:
        return Verdict(subject.name, "refused", str(error))
    if not copied:
        return Verdict(subject.name, "already here")
    return Verdict(subject.name, "accepted", f"Files copied into bids/: {copied}.")


def _clash(study: Study, root: Path, files: list[Path]) -> str | None:
    for file in files:
        name = file.relative_to(root)
        if (study.bids / name).exists() and not filecmp.cmp(file, study.bids / name, shallow=False):
            return (
                f"bids/{name.as_posix()} is already here with other content. Give the new scan "
                "another session or run, or remove the old file if it was wrong."
            )
    return None


def _new_inheritance(study: Study, root: Path) -> str | None:
    """A top-level sidecar applies to every subject, so one data set's must not reach another's."""
    from rodent_mri.inputs.bids import inherited_changes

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
