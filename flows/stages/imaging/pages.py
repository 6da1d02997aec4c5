"""A page for each scan, and one that ranks them, in results/scans/."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from flows.engine.report_content import MAX_TABLE_ROWS, Figure, listing
from flows.engine.stage import Run, StageResult
from flows.stages.figures import Plot, draw
from flows.stages.imaging import drawings
from flows.stages.imaging.report import OUTLINES
from flows.stages.imaging.scans import StudyScan
from flows.study.tables.imaging import SCANS
from rodent_mri.quality.findings import STATUSES

RANKED_COLUMNS = [
    "scan",
    "status",
    "pose_lead",
    "alignment",
    "coverage",
    "censored_frames",
    "mean_fd_mm",
    "tsnr",
    "reason",
]


def add_pages(run: Run, result: StageResult, study_scans: list[StudyScan]) -> None:
    plots = {each.name: _plots(each) for each in study_scans}
    flat = [plot for own in plots.values() for plot in own]
    drawn = dict(
        zip((p.name for p in flat), draw(run, result, "draw scan pages", flat), strict=True)
    )
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True).from_string(source)

    def publish(name: str, **content: Any) -> None:
        path = result.files[f"scans/{name}.html"] = run.study.scratch / f"{name}.html"
        path.write_text(template.render(study=run.study.name, **content), encoding="utf-8")

    scans = SCANS.conform(result.tables["scans"]).query("status != 'unused'")
    ranked = scans.assign(rank=scans["status"].map(STATUSES[::-1].index)).sort_values(
        ["rank", "alignment"]
    )
    tables = [
        listing(
            rows[RANKED_COLUMNS][start : start + MAX_TABLE_ROWS].dropna(axis=1, how="all"),
            f"{kind.capitalize()} scans",
        )
        for kind, rows in ranked.groupby("kind")
        for start in range(0, len(rows), MAX_TABLE_ROWS)
    ]
    publish("index", title="Scans, worst first", tables=tables, is_index=True)
    for name, row in scans.set_index("scan").iterrows():
        known = [c for c in SCANS.columns[1:] if pd.notna(row[c.name])]
        facts = pd.DataFrame(
            [(c.name, row[c.name], c.description) for c in known],
            columns=["measure", "value", "meaning"],
        )
        blocks = [drawn[plot.name] for plot in plots[name]]
        figures = [block for block in blocks if isinstance(block, Figure)]
        tables = [listing(facts, "Measures")]
        if len(poses := result.tables["poses"].query("scan == @name")):
            caption = "The pose that was used, and its rivals"
            tables.append(listing(poses.drop(columns="scan"), caption))
        publish(
            name,
            title=name,
            scan=row.dropna(),
            figures=figures,
            tables=tables,
        )


def _plots(scan: StudyScan) -> list[Plot]:
    if "in_template" not in scan.files:
        return []
    arguments: dict[str, Any] = {
        "images": {scan.name: scan.files["in_template"]},
        "template": scan.template,
    }
    plots = [Plot(f"{scan.name}-alignment", OUTLINES, drawings.overlay, arguments)]
    if scan.scan.is_functional:
        maps = {"tSNR": (scan.files["tsnr"], 1.0)}
        if "t2star" in scan.files:
            maps["T2* (ms)"] = (scan.files["t2star"], 1000.0)
        arguments = {role: scan.files[role] for role in ("confounds", "carpets", "mask")}
        arguments |= {"maps": maps, "tr_seconds": scan.quality["tr_seconds"]}
        caption = "Signal quality, motion, and a sample of voxels from left to right."
        plots.append(Plot(f"{scan.name}-signal", caption, drawings.run_quality, arguments))
    return plots
