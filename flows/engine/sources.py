"""What a stage's results were made from, and whether an earlier run's can be kept."""

from collections.abc import Sequence
from pathlib import Path

from flows.engine.record import RunRecord, digest_of
from flows.engine.stage import Run
from flows.study.animals import FILE_NAMES
from flows.study.files import sha256_of, visible_files
from flows.study.folder import SETTINGS_FILE, Study
from flows.study.targets import known_targets

NEW, GONE = "new", "gone"


def small_sources(study: Study) -> dict[str, str]:
    """The SHA-256 of the files that people edit, by their path in the study."""
    names = (SETTINGS_FILE, *FILE_NAMES, study.decisions.name)
    paths = [*(study.root / name for name in names), *study.named_files()]
    paths += study.protocols.glob("*.toml")
    return {source_name(study, path): sha256_of(path) for path in sorted(paths) if path.is_file()}


def data_sources(stage: str, run: Run) -> dict[str, str]:
    """The SHA-256 of the session files or scans that a stage has just read."""
    study, paths = run.study, []
    if stage == "behaviour" and "files" in run.tables:
        paths = [study.root / file for file in run.tables["files"]["file"]]
    elif stage == "imaging" and "scans" in run.tables:
        folders = (*sorted(study.bids.glob("sub-*")), study.atlas, study.template)
        paths = [path for folder in folders for path in visible_files(folder)]
    return {source_name(study, path): run.runner.file_digest(path) for path in paths}


def changed_sources(
    study: Study, record: RunRecord | None, raw_files: Sequence[Path]
) -> dict[str, str]:
    """The edited files and session files that the results do not reflect.

    Each maps to NEW, GONE, or its present digest if it was edited.
    """
    stage = record.stages.get("behaviour") if record else None
    used = stage.sources if stage else {}
    edited = small_sources(study)
    raw = {source_name(study, path) for path in raw_files}
    return {
        **{name: digest for name, digest in edited.items() if used.get(name) != digest},
        **dict.fromkeys(raw - used.keys(), NEW),
        **dict.fromkeys(used.keys() - raw - edited.keys(), GONE),
    }


def source_name(study: Study, path: Path) -> str:
    # Several times faster than relative_to, over thousands of files.
    return path.as_posix().removeprefix(f"{study.root.as_posix()}/")


def inputs_digest(stage: str, run: Run, published: Study | None) -> str:
    """What must be unchanged for a stage's results, new or `published`, to be kept.

    New files and scans leave earlier results true, if incomplete; settings and decisions may not.
    """
    settings, decisions = run.study.settings.quick(), run.decisions
    if stage == "statistics":
        how = settings.design, settings.statistics, settings.voxelwise
        return digest_of((dict(sorted(run.tables.items())), how))
    if stage == "behaviour":
        edited = small_sources(run.study)
        del edited[SETTINGS_FILE]
        fitting = settings.tasks, settings.fitting, settings.hierarchical, settings.design
        return digest_of((edited, settings.timepoints, settings.sessions, fitting))
    scans = published.result_table("scans") if published else run.tables.get("scans")
    if scans is None or scans.empty:
        return ""
    targets = known_targets({"scans": scans})
    decided = targets & decisions.excluded.keys(), targets & decisions.included
    listed = targets & set(run.tables["animals"]["animal"])
    return digest_of((decided, listed, [t.name for t in settings.timepoints], settings.imaging))
