"""The work of one analysis: its tables, and its exact input rows with an R script for them."""

from pathlib import Path

import pandas as pd

from behaviour.statistics.analysis import Analysis, MixedModels, analyse
from behaviour.statistics.correlations import CorrelationMethod, correlate
from behaviour.statistics.formula import Formula
from behaviour.statistics.r_script import DATA_FILE, correlation_script, exported_rows, model_script
from flows.study.tables.csv import as_csv

SCRIPT_FILE = "analysis.R"


def run_models(rows: pd.DataFrame, analysis: Analysis, out: Path) -> MixedModels:
    """Fit each outcome, and write into `out` what R needs to repeat the fits."""
    results = analyse(rows, analysis)
    if results.formulas:
        used = results.rows[rows.columns]
        used = exported_rows(used, analysis.formula)
        _export(used, model_script(used, analysis, results.formulas), out)
    return results


def run_correlations(
    x: pd.DataFrame,
    y: pd.DataFrame | None,
    method: CorrelationMethod,
    control: Formula,
    animals: pd.DataFrame,
    clusters: list[str],
    out: Path,
) -> pd.DataFrame:
    """Correlate each pair, and write into `out` what R needs to repeat the tests."""
    table = correlate(x, y, method=method, control=control, animals=animals, clusters=clusters)
    # The same outcome can be on both sides, at two time points.
    left, right = x.add_prefix("x: "), x[[]] if y is None else y.add_prefix("y: ")
    rows = exported_rows(animals, control).join(left).join(right).reset_index()
    _export(rows, correlation_script(rows, list(left), list(right), method, control, clusters), out)
    return table


def _export(rows: pd.DataFrame, script: str, out: Path) -> None:
    (out / DATA_FILE).write_bytes(as_csv(rows).encode())
    (out / SCRIPT_FILE).write_bytes(script.encode())
