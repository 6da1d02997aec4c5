"""A page for each scan, and one that ranks them, in results/scans/."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from flows.engine.stage import Run, StageResult
from flows.report.content import MAX_TABLE_ROWS, Figure, listing
from flows.stages.figures import Plot, draw
from flows.stages.imaging import drawings
from flows.stages.imaging.functional_steps import CARPETS, CONFOUNDS, TSNR
from flows.stages.imaging.register import Entry
from flows.stages.imaging.report import OUTLINES, image_in_template
from flows.stages.imaging.template_steps import BRAIN_MASK
from flows.stages.imaging.templates import Space
from flows.study.tables.imaging import SCANS
from rodent_mri.quality.verdict import STATUSES

RANKED_COLUMNS = [
    "scan",
    "status",
    "alignment",
    "coverage",
    "censored_frames",
    "mean_fd_mm",
    "tsnr",
    "reason",
]


def add_pages(
    run: Run, result: StageResult, entries: list[Entry], spaces: dict[Entry, Space]
) -> None:
    plots = {entry.scan.name: _plots(entry, spaces.get(entry)) for entry in entries}
    flat = [plot for own in plots.values() for plot in own]
    drawn = dict(
        zip((p.name for p in flat), draw(run, result, "draw scan pages", flat), strict=True)
    )
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True).from_string(source)

    def publish(name: str, **content: Any) -> None:
        path = result.files[f"scans/{name}.html"] = run.study.scratch / f"{name}.html"
        path.write_text(template.render(study=run.study.name, **content), encoding="utf-8")

    scans = SCANS.conform(result.tables["scans"])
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
        publish(
            name,
            title=name,
            scan=row.dropna(),
            figures=figures,
            tables=[listing(facts, "Measures")],
        )


def _plots(entry: Entry, space: Space | None) -> list[Plot]:
    if space is None or (image := image_in_template(entry)) is None:
        return []
    name, label = entry.scan.name, space.reference.label
    arguments = {"images": {name: image}, "reference": space.reference, "regions": space.regions}
    plots = [Plot(f"{name}-alignment", OUTLINES, drawings.overlay, arguments)]
    if entry.scan.is_functional:
        maps = {"tSNR": (entry.files[f"space-{label}_{TSNR}.nii.gz"], 1.0)}
        if t2star := entry.files.get(f"space-{label}_T2starmap.nii.gz"):
            maps["T2* (ms)"] = (t2star, 1000.0)
        arguments = {
            "confounds": entry.files[f"{CONFOUNDS}.tsv"],
            "carpets": entry.files[CARPETS],
            "maps": maps,
            "mask": entry.files[f"space-{label}_{BRAIN_MASK}.nii.gz"],
            "tr_seconds": entry.figures["tr_seconds"],
        }
        caption = "Signal quality, motion, and a sample of voxels from left to right."
        plots.append(Plot(f"{name}-signal", caption, drawings.run_quality, arguments))
    return plots
