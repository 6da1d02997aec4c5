"""Writes results/ aside, then puts it in place in one swap."""

import json
import shutil
from collections.abc import Mapping
from importlib.metadata import version

from flows.report.page import render_report
from flows.stages.record import RECORD_FILE, Part, RunRecord, now
from flows.study.files import swap_folder
from flows.study.folder import Study
from flows.study.tables.csv import as_csv
from flows.study.tables.datapackage import data_package

RECORDED_PACKAGES = (
    *("rodent-pheno", "antspyx", "nibabel", "nilearn", "numba", "numpy", "pandas", "prefect"),
    *("scikit-image", "scikit-learn", "scipy", "statsmodels"),
)


def publish(study: Study, parts: Mapping[str, Part]) -> RunRecord:
    record = RunRecord(
        study=study.name,
        finished=now(),
        versions={package: version(package) for package in RECORDED_PACKAGES},
        settings=study.settings.model_dump(mode="json"),
        stages={name: part.record() for name, part in parts.items()},
    )
    tables = {name: frame for part in parts.values() for name, frame in part.result.tables.items()}
    folder = study.scratch / "results"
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
