"""Writes results/ aside, then puts it in place in one swap."""

import json
import shutil
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from flows.engine.record import RECORD_FILE, Part, RunIdentity, RunRecord, now
from flows.report.page import render_report
from flows.study.files import swap_folder
from flows.study.folder import Study
from flows.study.tables.csv import as_csv
from flows.study.tables.datapackage import data_package

RECORDED_PACKAGES = (
    *("rodent-pheno", "antspyx", "nibabel", "nilearn", "numba", "numpy", "nutpie", "pandas"),
    *("prefect", "scikit-image", "scikit-learn", "scipy", "statsmodels"),
)


def publish(study: Study, parts: Mapping[str, Part], run: RunIdentity) -> RunRecord:
    record = RunRecord(
        study=study.name,
        run=run,
        finished=now(),
        versions={package: version(package) for package in RECORDED_PACKAGES},
        settings=study.settings.model_dump(mode="json"),
        stages={name: part.record() for name, part in parts.items()},
    )
    tables = {name: frame for part in parts.values() for name, frame in part.result.tables.items()}
    folder = _staged(study)
    folder.mkdir()
    for part in parts.values():
        for name, source in part.result.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
    for name, frame in tables.items():
        frame.to_parquet(folder / f"{name}.parquet", index=False)
        (folder / f"{name}.csv").write_bytes(as_csv(frame).encode())
    texts = {
        "datapackage.json": json.dumps(data_package(study.name, tables), indent=2),
        RECORD_FILE: record.model_dump_json(indent=2),
        "report.html": render_report(record, tables, folder),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    swap_folder(folder, study.results)
    return record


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
