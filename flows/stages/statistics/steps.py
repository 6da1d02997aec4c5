"""The work of one analysis: its tables, its exact input rows and its R script."""

from pathlib import Path

import pandas as pd

from behaviour.statistics.analysis import Analysis, analyse
from behaviour.statistics.correlations import CorrelationMethod, correlate
from behaviour.statistics.formula import Formula
from behaviour.statistics.r_script import DATA_FILE, correlation_script, exported_rows, model_script
from flows.study.tables.csv import as_csv

SCRIPT_FILE = "analysis.R"


def run_models(rows: pd.DataFrame, analysis: Analysis, out: Path) -> None:
    results = analyse(rows, analysis)
    for name, table in (results.tables | {"rows": results.rows, "cells": results.cells}).items():
        table.to_parquet(out / f"{name}.parquet", index=False)
    if results.formulas:
        used = results.rows.drop(columns=[".outcome", ".fitted", ".resid"])
        used = exported_rows(used, analysis.formula)
        _export(used, model_script(used, analysis, results.formulas), out)


def run_correlations(
    x: pd.DataFrame,
    y: pd.DataFrame | None,
    method: CorrelationMethod,
    control: Formula,
    animals: pd.DataFrame,
    out: Path,
) -> None:
    table = correlate(x, y, method=method, control=control, animals=animals)
    table.to_parquet(out / "correlations.parquet", index=False)
    # The same outcome can be on both sides, at two time points.
    left, right = x.add_prefix("x: "), x[[]] if y is None else y.add_prefix("y: ")
    rows = exported_rows(animals, control).join(left).join(right).reset_index()
    _export(rows, correlation_script(rows, list(left), list(right), method, control), out)


def _export(rows: pd.DataFrame, script: str, out: Path) -> None:
    (out / DATA_FILE).write_bytes(as_csv(rows).encode())
    (out / SCRIPT_FILE).write_bytes(script.encode())
