"""Taking each registered measure of the analysed scans, and gathering them into tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.stages.imaging import steps
from flows.stages.imaging.scans import StudyScan
from flows.stages.imaging.templates import by_template
from flows.study.tables.imaging import maps_table, measure_table
from rodent_mri.anatomy.register import RegisteredAnatomical
from rodent_mri.anatomy.template import Template
from rodent_mri.functional.preprocess import SavedRun
from rodent_mri.measures.measure import MapMeasure, MeasuredOn, MeasureOptions, TableMeasure
from rodent_mri.measures.registry import MEASURES, table_measures

SERIES_GB = 1.0


def measure_calls(on: MeasuredOn, scan: StudyScan) -> list[steps.MeasureCall]:
    """The measures of one kind that apply to a scan."""
    return [
        steps.MeasureCall(measure.name, measure.compute, measure.file, _sidecar(measure))
        for measure in MEASURES.values()
        if measure.on == on and not (measure.needs_rest and scan.is_task_run)
    ]


def saved_anatomical(scan: StudyScan) -> RegisteredAnatomical:
    assert scan.template is not None
    files = scan.files
    return RegisteredAnatomical(files["image"], files["mask"], files["warp"], scan.template)


def _measurable(scan: StudyScan) -> SavedRun | RegisteredAnatomical | None:
    """None for an anatomical whose warp for volumes could not be fitted."""
    if scan.scan.is_functional:
        return _saved_run(scan)
    warp = scan.files.get("morphometry_warp")
    return replace(saved_anatomical(scan), morphometry_warp=warp) if warp else None


def take_measures(
    run: Run, result: StageResult, scans: Sequence[StudyScan], options: MeasureOptions
) -> dict[str, Path]:
    """Measure the analysed `scans` from their saved files, and add the tables to `result`.

    Returns the image of each template's group networks, where there is one.
    """
    networks, jobs = {}, {}
    for template, inside in by_template(scans):
        resting = [each for each in inside if each.scan.is_functional and not each.is_task_run]
        if found := _find_networks(run, result, template, resting):
            networks[template.label] = found
        for each in inside:
            if step := _measure_step(run, each, options, found):
                jobs[each] = step
    for each, done in zip(jobs, run.runner.run("measure scans", list(jobs.values())), strict=True):
        # The scan keeps its status, as it is still good for what was measured before.
        if done.error:
            result.problems.append(Problem(jobs[each].name, done.error))
        else:
            each.record(done)
    for measure in table_measures():
        if len(rows := _gathered(measure, scans)):
            result.tables[measure.name] = rows
    result.tables["spaces"] = pd.DataFrame([_space_row(run, t) for t, _ in by_template(scans)])
    result.tables["maps"] = _list_maps(run, scans)
    return networks


def _sidecar(measure: TableMeasure | MapMeasure) -> dict[str, Any]:
    if isinstance(measure, MapMeasure):
        return {"Units": measure.unit}
    return {column.name: {"Units": column.unit} for column in measure.columns if column.unit}


def _saved_run(scan: StudyScan) -> SavedRun:
    assert scan.template is not None
    return SavedRun(scan.files["bold"], scan.files["mask"], scan.template)


def _measure_step(
    run: Run, scan: StudyScan, options: MeasureOptions, networks: Path | None
) -> Step | None:
    is_run = scan.scan.is_functional
    measures = measure_calls("saved_run" if is_run else "anatomical", scan)
    if not (measures and (source := _measurable(scan))):
        return None
    arguments = {
        "scan": scan.scan,
        "source": source,
        "measures": measures,
        "options": replace(options, networks=networks) if is_run else replace(options, seeds=()),
    }
    return Step(
        f"measure {scan.name}",
        steps.measure_scan,
        arguments,
        writes_to=run.study.derivatives,
        memory_gb=SERIES_GB if is_run else 0.0,
    )


def _find_networks(
    run: Run, result: StageResult, template: Template, runs: list[StudyScan]
) -> Path | None:
    if not (runs and (count := run.study.settings.imaging.networks)):
        return None
    step = Step(
        f"find networks in {template.label}",
        steps.group_ica,
        {"runs": [_saved_run(each) for each in runs], "count": count, "label": template.label},
        writes_to=run.study.derivatives,
        isolated=True,
        memory_gb=2 * SERIES_GB,
    )
    if (done := run.runner.run_one(step)).error:
        result.problems.append(Problem(step.name, str(done.error)))
    return next(iter(done.files.values()), None)


def _gathered(measure: TableMeasure, scans: Sequence[StudyScan]) -> pd.DataFrame:
    declared = {column.name for column in measure_table(measure).columns}
    tables = [
        rows.assign(**{key: value for key, value in each.keys.items() if key in declared})
        for each in scans
        if (rows := each.tables.get(measure.name)) is not None and len(rows)
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _list_maps(run: Run, scans: Sequence[StudyScan]) -> pd.DataFrame:
    rows = [
        each.keys
        | {"kind": kind, "of": of, "space": each.quality["space"]}
        | {"file": _in_study(run, path), "sha256": run.runner.file_digest(path)}
        for each in scans
        for (kind, of), path in each.maps.items()
    ]
    return pd.DataFrame(rows, columns=[column.name for column in maps_table().columns])


def _space_row(run: Run, template: Template) -> dict[str, str]:
    paths = {"image": template.image, "mask": template.mask, "labels": template.labels}
    return {"space": template.label} | {name: _in_study(run, p) for name, p in paths.items()}


def _in_study(run: Run, path: Any) -> str:
    return Path(path).relative_to(run.study.root).as_posix()
