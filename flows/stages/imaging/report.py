"""What the report says about the scans."""

from pathlib import Path

import pandas as pd

from atlases.atlas import Atlas
from atlases.labels import WHOLE_ATLAS_PREFIX
from atlases.regions import NAMED_REGIONS, region_names
from flows.engine.stage import Run, StageResult
from flows.report.content import Block, Section, Text, listing
from flows.stages.figures import Plot, draw
from flows.stages.imaging import drawings
from flows.stages.imaging.anatomical_steps import corrected_name
from flows.stages.imaging.functional_steps import CONFOUNDS, boldref_name, seed_map_name
from flows.stages.imaging.register import Entry
from flows.stages.imaging.templates import ATLAS, Space
from flows.study.tables.schema import ANALYSED
from rodent_mri.plots.summaries import plot_group_matrices, plot_quality
from rodent_mri.quality.verdict import STATUSES

SCANS_PER_OVERLAY = 6
MAX_SEEDS_SHOWN = 12
OUTLINES = "Orange outlines the atlas's brain and blue its regions."
QUALITY = {
    "Alignment of anatomicals": ("anatomical", "alignment"),
    "Alignment of runs": ("functional", "alignment"),
    "Mean displacement (mm)": ("functional", "mean_fd_mm"),
    "Temporal SNR": ("functional", "tsnr"),
}


def add_sections(
    run: Run,
    result: StageResult,
    atlas: Atlas,
    entries: list[Entry],
    spaces: dict[Entry, Space],
    seeds: list[str],
) -> None:
    scans = result.tables["scans"]
    checks, maps = [*_quality_plot(scans), *_motion_plot(entries)], _matrix_plot(result.tables)
    notes = [_summary(scans), _atlas_note(run, atlas)]
    for space in {space.reference.label: space for space in spaces.values()}.values():
        inside = [e for e in spaces if e.figures["space"] == space.reference.label]
        notes.append(_template_note(run, space, inside))
        checks += _overlays(space, inside)
        maps += _seed_plot(space, inside, seeds)
    figures = draw(run, result, "draw scans", [*checks, *maps])
    noted = scans.loc[scans["reason"].notna(), ["scan", "status", "reason"]]
    noted = noted.sort_values("status", key=lambda s: s.map(STATUSES[::-1].index), kind="stable")
    if len(noted):
        notes.append(listing(noted, "Scans with something to note"))
    shown = ["scan", "status", "alignment", "coverage", "censored_frames", "mean_fd_mm", "tsnr"]
    every = listing(scans[shown].dropna(axis="columns", how="all"), "Every scan", folded=True)
    result.sections.append(Section(title="Scans", blocks=[*notes, *figures[: len(checks)], every]))
    if blocks := [*figures[len(checks) :], *_volume_listing(result.tables)]:
        result.sections.append(Section(title="Connectivity and volumes", blocks=blocks))


def _summary(scans: pd.DataFrame) -> Block:
    counts = ", ".join(f"{n} {status}" for status, n in scans["status"].value_counts().items())
    kinds = scans["kind"].value_counts()
    text = (
        f"Animals: {scans['animal'].nunique()}. Anatomicals: {kinds.get('anatomical', 0)}. "
        f"Functional runs: {kinds.get('functional', 0)}. Of these scans: {counts}. "
        "Beside this report, scans/index.html ranks them and leads to a page for each."
    )
    left_out = not scans["status"].isin(ANALYSED).all()
    advice = (
        " Excluded and failed scans are in no other table. To accept an excluded scan after a look "
        "at it, use `rodent-pheno include`."
    )
    return Text(text=text + advice * left_out, warning=left_out)


def _atlas_note(run: Run, atlas: Atlas) -> Block:
    regions = region_names(atlas, run.study.settings.imaging.regions)
    text = f"The atlas is {atlas.name}, with {len(regions)} regions in use."
    if atlas.is_phantom:
        text += " It is drawn from ellipsoids for simulated scans, and shows no real anatomy."
    if missing := [name.replace("_", " ") for name in NAMED_REGIONS if name not in regions]:
        text += f" It lacks these named regions, which have no results: {', '.join(missing)}."
    return Text(text=text, warning=not regions)


def _template_note(run: Run, space: Space, entries: list[Entry]) -> Block:
    settings, label = run.study.settings.imaging, space.reference.label
    if label == ATLAS:
        why = " A study template is built once two anatomicals align well."
        text = "Scans were registered straight to the atlas."
        return Text(text=text + why * (settings.template != ATLAS))
    available = sum(entry.is_usable and not entry.scan.is_functional for entry in entries)
    outgrown = 2 * len(space.members) <= min(available, settings.template_scans)
    text = (
        f"The template {label} was built from {len(space.members)} anatomicals and is frozen. "
        f"The atlas aligns to it with a score of {space.alignment:.2f}."
    )
    advice = f" The study now has {available}: delete template/ to build it from more of them."
    return Text(text=text + advice * outgrown, warning=outgrown or bool(space.findings))


def image_in_template(entry: Entry) -> Path | None:
    space = entry.figures["space"]
    name = boldref_name(space) if entry.scan.is_functional else corrected_name(entry.scan, space)
    return entry.files.get(f"{name}.nii.gz")


def _overlays(space: Space, entries: list[Entry]) -> list[Plot]:
    """The worst of the sound scans, and every scan that was flagged or excluded."""
    label = space.reference.label
    drawable = sorted(filter(image_in_template, entries), key=lambda e: e.figures["alignment"])
    sound = [entry for entry in drawable if entry.verdict.status == "ok"]
    worst = {entry.scan.is_functional: entry for entry in reversed(sound)}
    doubtful = [entry for entry in drawable if entry not in sound]

    def plot(name: str, caption: str, shown: list[Entry], folded: bool) -> Plot:
        images = {
            f"{e.scan.name}: {e.verdict.status}, score {e.figures['alignment']:.2f}": (
                image_in_template(e)
            )
            for e in shown
        }
        arguments = {"images": images, "reference": space.reference, "regions": space.regions}
        return Plot(name, f"{caption} {OUTLINES}", drawings.overlay, arguments, folded)

    caption = f"The template {label}, and the worst-aligned scan of each kind that passed."
    plots = [plot(f"alignment-{label}", caption, [worst[k] for k in sorted(worst)], False)]
    for page, start in enumerate(range(0, len(doubtful), SCANS_PER_OVERLAY), start=1):
        shown = doubtful[start : start + SCANS_PER_OVERLAY]
        caption = f"Flagged and excluded scans, worst first, part {page}."
        plots.append(plot(f"alignment-{label}-doubtful-{page}", caption, shown, page > 1))
    return plots


def _quality_plot(scans: pd.DataFrame) -> list[Plot]:
    panels = {}
    for label, (kind, column) in QUALITY.items():
        rows = scans[(scans["kind"] == kind) & (scans["status"] != "failed")]
        if len(rows := rows[["status"]].assign(value=rows[column].astype(float)).dropna()):
            panels[label] = rows
    caption = "The quality of every scan. Runs score lower for alignment, having less fine detail."
    return [Plot("scan-quality", caption, plot_quality, {"panels": panels})] if panels else []


def _motion_plot(entries: list[Entry]) -> list[Plot]:
    runs = [entry for entry in entries if entry.is_usable and "mean_fd_mm" in entry.figures]
    if not runs:
        return []
    worst = max(runs, key=lambda entry: entry.figures["mean_fd_mm"])
    confounds = worst.files[f"{CONFOUNDS}.tsv"]
    arguments = {"confounds": confounds, "tr_seconds": worst.figures["tr_seconds"]}
    caption = f"Head motion in the analysed run that moved most, {worst.scan.name}."
    return [Plot("head-motion", caption, drawings.motion, arguments)]


def _matrix_plot(tables: dict[str, pd.DataFrame]) -> list[Plot]:
    if "connectivity" not in tables:
        return []
    whole = tables["connectivity"].query("side_a == 'both'")
    whole = whole[~whole["region_a"].str.startswith(WHOLE_ATLAS_PREFIX)]
    caption = f"Connectivity between whole regions. Runs averaged: {whole['scan'].nunique()}."
    arguments = {"connectivity": whole[["kind", "region_a", "region_b", "z"]]}
    return (
        [Plot("connectivity-mean", caption, plot_group_matrices, arguments)] if len(whole) else []
    )


def _seed_plot(space: Space, entries: list[Entry], seeds: list[str]) -> list[Plot]:
    label, maps = space.reference.label, {}
    for seed in seeds[:MAX_SEEDS_SHOWN]:
        name = f"{seed_map_name(label, seed)}.nii.gz"
        if paths := [e.files[name] for e in entries if e.is_usable and name in e.files]:
            maps[seed] = paths
    caption = f"Mean seed maps on the template {label}, in coronal slices from back to front."
    arguments = {"maps": maps, "reference": space.reference}
    return [Plot(f"seed-maps-{label}", caption, drawings.mean_seed_maps, arguments)] if maps else []


def _volume_listing(tables: dict[str, pd.DataFrame]) -> list[Block]:
    if "volumes" not in tables:
        return []
    whole = tables["volumes"].query("side == 'both'").groupby("region", sort=False)["volume_mm3"]
    table = whole.agg(["count", "mean", "std"]).reset_index()
    table.columns = pd.Index(["region", "scans", "mean (mm³)", "SD (mm³)"])
    return [listing(table, "Region volumes, both sides together")]
