"""The `scans`, `volumes` and `connectivity` tables. Only analysed scans reach the last two."""

from typing import Any

import pandas as pd

from flows.stages.imaging.anatomical_steps import VOLUMES
from flows.stages.imaging.functional_steps import CONNECTIVITY
from flows.stages.imaging.register import Entry
from flows.study.tables.imaging import SCANS
from rodent_mri.derivatives import read_tsv


def imaging_tables(entries: list[Entry]) -> dict[str, pd.DataFrame]:
    rows = [_keys(entry) | _outcome(entry) | entry.figures for entry in entries]
    volumes = _gathered(entries, VOLUMES).drop(columns="run", errors="ignore")
    tables = {"volumes": volumes, "connectivity": _gathered(entries, CONNECTIVITY)}
    scans = pd.DataFrame(rows, columns=[column.name for column in SCANS.columns])
    return {"scans": scans} | {name: table for name, table in tables.items() if len(table)}


def _keys(entry: Entry) -> dict[str, Any]:
    run = entry.scan.entities.get("run", "1")
    return {
        "scan": entry.scan.name,
        "animal": entry.animal,
        "timepoint": entry.timepoint,
        "run": int(run) if run.isdigit() else None,
    }


def _outcome(entry: Entry) -> dict[str, Any]:
    status, reason = entry.verdict
    kind = "functional" if entry.scan.is_functional else "anatomical"
    return {"kind": kind, "status": status, "reason": reason or None}


def _gathered(entries: list[Entry], name: str) -> pd.DataFrame:
    tables = [
        read_tsv(path).assign(**_keys(entry))
        for entry in entries
        if entry.is_usable and (path := entry.files.get(f"{name}.tsv"))
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
