"""Gathers the stages' results, writes them aside, then puts them in place in one swap."""

import json
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from flows.console import console
from flows.engine.current import (
    LEAVES_RESULTS_TRUE,
    Inputs,
    input_digests,
    source_digests,
    stage_changes,
)
from flows.engine.record import RECORD_FILE, RunIdentity, RunRecord, StageRecord, now, read_record
from flows.engine.report_content import ReportSection, Text
from flows.engine.runner import Runner
from flows.engine.stage import StageResult
from flows.study.files import swap_folder
from flows.study.folder import Study
from flows.study.tables.csv import as_csv
from flows.study.tables.datapackage import data_package

RECORDED_PACKAGES = (
    *("rodent-pheno", "antspyx", "nibabel", "nilearn", "numba", "numpy", "nutpie", "pandas"),
    *("prefect", "scikit-image", "scikit-learn", "scipy", "statsmodels"),
)
OWN_FILES_FOLDER = "moved-from-results"
SYSTEM_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")
OLD = Text(text="This is from an earlier run, and is out of date.", warning=True)


class Draft:
    """The results that a run is putting together, with what each stage's were made from."""

    def __init__(self, study: Study, runner: Runner, inputs: Mapping[str, Inputs | None]) -> None:
        self.results: dict[str, StageResult] = {}
        self.records: dict[str, StageRecord] = {}
        self._study, self._runner, self._inputs = study, runner, inputs
        self.earlier, self._began = read_record(study), time.time()
        self._sources = {
            name: self._digests(path for path in each.files if path.exists()) if each else {}
            for name, each in inputs.items()
        }

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: frame for r in self.results.values() for name, frame in r.tables.items()}

    @property
    def files(self) -> dict[str, Path]:
        return {name: path for r in self.results.values() for name, path in r.files.items()}

    def published(self, stage: str) -> StageRecord | None:
        """The record of the stage's results that are in results/ now."""
        return self.earlier.stages.get(stage) if self.earlier else None

    def begin(self, stage: str) -> None:
        """Note the stage's data just before it reads them. Scans are too large to note in vain."""
        self._sources[stage] |= self._digests((self._inputs[stage] or Inputs()).data)
        self._runner.machine_faults.clear()
        self._began = time.time()

    def add(self, stage: str, result: StageResult) -> None:
        """Take in the new results of a stage."""
        if result.postponed:
            self._keep_slow_work(stage, result)
        self.results[stage] = result
        self.records[stage] = StageRecord(
            finished=now(),
            sources=self._digests_as_read(result.also_read)
            | self._digests(result.also_wrote)
            | self._sources[stage],
            made_from=input_digests(self._study, self._inputs[stage] or Inputs(), self.records),
            postponed=result.postponed,
            machine_faults=sorted(set(self._runner.machine_faults)),
            tables=list(result.tables),
            files=list(result.files),
            sections=result.sections,
            methods=result.methods,
            problems=result.problems,
        )

    def keep(self, stage: str) -> bool:
        """Take in a stage's published results, if they are still true and still all there."""
        record = self.published(stage)
        if record is None:
            return False
        published, inputs = self.records | {stage: record}, self._inputs[stage]
        changes = stage_changes(stage, self._study, inputs, published, self._runner.file_digest)
        if any(change.code not in LEAVES_RESULTS_TRUE for change in changes):
            return False
        return self._take_published(stage, record)

    def keep_as_old(self, stage: str, failure: StageResult | None = None) -> bool:
        """Take in a stage's published results, marked as old, for want of new ones."""
        record = self.published(stage)
        if record is None or not record.tables:
            return False
        old = record.model_copy(update={"is_old": True, "sections": _marked_old(record.sections)})
        if failure is not None:
            old.problems, old.postponed = failure.problems, failure.postponed
            old.machine_faults = sorted(set(self._runner.machine_faults))
        return self._take_published(stage, old)

    def _take_published(self, stage: str, record: StageRecord) -> bool:
        if result := _read_published(self._study, record.tables, record.files):
            self.results[stage], self.records[stage] = result, record
        return result is not None

    def _keep_slow_work(self, stage: str, result: StageResult) -> None:
        """Add to a quick run's results what only the last whole run has."""
        if (record := self.published(stage)) is None:
            return
        tables = [name for name in record.tables if name not in result.tables]
        files = [name for name in record.files if name not in result.files]
        if tables and (old := _read_published(self._study, tables, files)):
            titles = {section.title for section in result.sections}
            old.sections = _marked_old([s for s in record.sections if s.title not in titles])
            result.extend(old)

    def _digests_as_read(self, paths: list[Path]) -> dict[str, str]:
        """A file that was touched while the stage ran may no longer hold what was read."""
        touched = [path for path in paths if path.exists() and path.stat().st_ctime > self._began]
        return self._digests(paths) | dict.fromkeys(self._digests(touched), "unknown")

    def _digests(self, paths: Iterable[Path]) -> dict[str, str]:
        return source_digests(self._study, paths, self._runner.file_digest)


def _read_published(study: Study, tables: list[str], files: list[str]) -> StageResult | None:
    """These tables and files of results/, or None if any of them is gone."""
    parquet = {name: study.results / f"{name}.parquet" for name in tables}
    paths = {name: study.results / name for name in files}
    if not all(path.is_file() for path in (*parquet.values(), *paths.values())):
        return None
    return StageResult({name: pd.read_parquet(path) for name, path in parquet.items()}, paths)


def _marked_old(sections: list[ReportSection]) -> list[ReportSection]:
    return [
        section.model_copy(update={"blocks": [OLD, *(b for b in section.blocks if b != OLD)]})
        for section in sections
    ]


def run_record(study: Study, stages: Mapping[str, StageRecord], run: RunIdentity) -> RunRecord:
    return RunRecord(
        study=study.name,
        run=run,
        finished=now(),
        versions={package: version(package) for package in RECORDED_PACKAGES},
        settings=study.settings.model_dump(mode="json"),
        stages=dict(stages),
    )


def publish(
    study: Study,
    record: RunRecord,
    tables: Mapping[str, pd.DataFrame],
    files: Mapping[str, Path],
    render_report: Callable[[Path], str],
) -> None:
    """Replace results/. `render_report` is given the folder that holds the new `files`."""
    folder = _staged(study)
    folder.mkdir()
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    for name, frame in tables.items():
        frame.to_parquet(folder / f"{name}.parquet", index=False)
        (folder / f"{name}.csv").write_bytes(as_csv(frame).encode())
    texts = {
        "datapackage.json": json.dumps(data_package(study.name, tables), indent=2),
        RECORD_FILE: record.model_dump_json(indent=2),
        "report.html": render_report(folder),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    _move_own_files_aside(study, folder)
    swap_folder(folder, study.results)


def _move_own_files_aside(study: Study, new: Path) -> None:
    """results/ is replaced whole, and what a user saved there must not go with it."""
    earlier, ours = read_record(study), {"datapackage.json", RECORD_FILE, "report.html"}
    for stage in earlier.stages.values() if earlier else ():
        ours.update(stage.files, (f"{t}.{end}" for t in stage.tables for end in ("csv", "parquet")))
    aside = study.root / OWN_FILES_FOLDER / f"{now():%Y-%m-%dT%H%M%S}"
    for path in sorted(study.results.rglob("*")):
        name = path.relative_to(study.results)
        is_ours = name.as_posix() in ours if earlier else (new / name).exists()
        is_folder = path.is_dir() and not path.is_symlink()
        if not (is_ours or is_folder or name.name in SYSTEM_FILES):
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(aside / name)
    if aside.exists():
        console.print(f"Your own files in results/ were moved to {aside}", style="yellow")


def published_folder(study: Study) -> Path:
    """results/, or between the swap's two renames the whole set that is about to become it."""
    staged = _staged(study)
    is_swapping = not study.results.exists() and staged.with_name("results-replaced").exists()
    return staged if is_swapping else study.results


def finish_swap(study: Study) -> None:
    """Complete a swap that a kill cut in two. The caller holds the run lock."""
    if (folder := published_folder(study)) != study.results and folder.exists():
        folder.rename(study.results)


def _staged(study: Study) -> Path:
    return study.scratch / "results"
