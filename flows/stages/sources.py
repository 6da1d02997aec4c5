"""What a stage's results were made from, and whether an earlier run's can be kept."""

from pathlib import Path

from flows.stages.record import tables_digest
from flows.stages.stage import Run
from flows.study.animals import FILE_NAMES
from flows.study.files import sha256_of, visible_files
from flows.study.folder import SETTINGS_FILE, Study
from flows.study.targets import known_targets


def small_sources(study: Study) -> dict[str, str]:
    """The SHA-256 of the files that people edit, by their path in the study."""
    names = (SETTINGS_FILE, *FILE_NAMES, study.decisions.name, study.settings.sessions.factor_table)
    paths = [*(study.root / name for name in names if name), *study.protocols.glob("*.toml")]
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


def source_name(study: Study, path: Path) -> str:
    return (path.relative_to(study.root) if path.is_relative_to(study.root) else path).as_posix()


def inputs_digest(stage: str, run: Run, published: Study | None) -> str:
    """What must be unchanged for a stage's results, new or `published`, to be kept."""
    if stage == "statistics":
        return tables_digest(run.tables)
    if stage != "imaging":
        return ""
    scans = published.result_table("scans") if published else run.tables.get("scans")
    if scans is None or scans.empty:
        return ""
    # An animal that was excluded since must not reach the statistics through its old scans.
    targets, decisions = known_targets({"scans": scans}), run.decisions
    decided = sorted(targets & decisions.excluded.keys()), sorted(targets & decisions.included)
    return repr(decided)
