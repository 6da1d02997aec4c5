"""Gathers the stages' results, writes them aside, then puts them in place in one swap."""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from flows.engine.current import (
    LEAVES_RESULTS_TRUE,
    Inputs,
    input_digests,
    source_digests,
    stage_changes,
)
from flows.engine.record import RECORD_FILE, RunIdentity, RunRecord, StageRecord, now, read_record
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


class Draft:
    """The results that a run is putting together, with what each stage's were made from."""

    def __init__(self, study: Study, runner: Runner, inputs: Mapping[str, Inputs | None]) -> None:
        self.results: dict[str, StageResult] = {}
        self.records: dict[str, StageRecord] = {}
        self._study, self._runner, self._inputs = study, runner, inputs
        self._earlier = read_record(study)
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

    def begin(self, stage: str) -> None:
        """Note the stage's data just before it reads them. Scans are too large to note in vain."""
        self._sources[stage] |= self._digests((self._inputs[stage] or Inputs()).data)
        self._runner.machine_faults.clear()

    def add(self, stage: str, result: StageResult) -> None:
        """Take in the new results of a stage."""
        self.results[stage] = result
        self.records[stage] = StageRecord(
            finished=now(),
            sources=self._digests(result.also_read) | self._sources[stage],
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
        record = self._earlier.stages.get(stage) if self._earlier else None
        if record is None:
            return False
        published, inputs = self.records | {stage: record}, self._inputs[stage]
        changes = stage_changes(stage, self._study, inputs, published, self._runner.file_digest)
        if any(change.code not in LEAVES_RESULTS_TRUE for change in changes):
            return False
        tables = {table: self._study.results / f"{table}.parquet" for table in record.tables}
        files = {file: self._study.results / file for file in record.files}
        if not all(path.is_file() for path in (*tables.values(), *files.values())):
            return False
        frames = {table: pd.read_parquet(path) for table, path in tables.items()}
        self.results[stage], self.records[stage] = StageResult(frames, files), record
        return True

    def _digests(self, paths: Iterable[Path]) -> dict[str, str]:
        return source_digests(self._study, paths, self._runner.file_digest)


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
    swap_folder(folder, study.results)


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
