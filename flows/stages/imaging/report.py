"""What the report says about the scans."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from atlases.atlas import Atlas
from atlases.labels import WHOLE_ATLAS_PREFIX
from atlases.regions import NAMED_REGIONS, region_names
from flows.engine.report_content import Block, ReportSection, Text, listing
from flows.engine.stage import Run, StageResult
from flows.stages.figures import Plot, draw
from flows.stages.imaging import drawings
from flows.stages.imaging.morphometry import sensitivity_blocks
from flows.stages.imaging.scans import StudyScan
from flows.stages.imaging.templates import by_template, is_frozen, template_members
from flows.study.tables.schema import ANALYSED
from rodent_mri.anatomy.template import ATLAS, Template
from rodent_mri.measures.seed_maps import SEED
from rodent_mri.measures.specificity import CLASSES, PUBLISHED_SPECIFIC
from rodent_mri.plots.summaries import plot_group_matrices, plot_quality
from rodent_mri.quality.findings import STATUSES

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
    study_scans: list[StudyScan],
    seeds: Sequence[str],
    networks: Mapping[str, Path],
) -> None:
    """`networks` holds the image of the group's networks, by the label of its template."""
    table = result.tables["scans"]
    scans, unused = table.query("status != 'unused'"), table.query("status == 'unused'")
    checks, maps = [*_quality_plot(scans), *_motion_plot(study_scans)], _matrix_plot(result.tables)
    notes, network_plots = [_summary(scans), *_protocol_notes(scans), _atlas_note(run, atlas)], []
    for template, inside in by_template(study_scans):
        notes.append(_template_note(run, template, inside))
        checks += _overlays(template, inside)
        maps += _seed_plot(template, inside, seeds)
        if template.label in networks:
            network_plots.append(_network_plot(template, networks[template.label]))
    figures = draw(run, result, "draw scans", [*checks, *maps])
    noted = scans.loc[scans["reason"].notna(), ["scan", "status", "reason"]]
    noted = noted.sort_values("status", key=lambda s: s.map(STATUSES[::-1].index), kind="stable")
    if len(noted):
        notes.append(listing(noted, "Scans with something to note"))
    shown = ["scan", "status", "alignment", "coverage", "censored_frames", "mean_fd_mm", "tsnr"]
    lists = [listing(scans[shown].dropna(axis="columns", how="all"), "Every scan", folded=True)]
    if len(unused):
        caption = f"Images that are not used: {len(unused)}"
        lists.append(listing(unused[["scan", "reason"]], caption, folded=True))
    sections = {
        "Scans": [*notes, *figures[: len(checks)], *lists],
        "Connectivity and volumes": [
            *figures[len(checks) :],
            *_volume_listing(result.tables),
            *sensitivity_blocks(result.tables),
        ],
        "Networks": [
            *_specificity_blocks(result.tables),
            *draw(run, result, "draw networks", network_plots),
        ],
    }
    result.sections += [
        ReportSection(title=t, blocks=blocks) for t, blocks in sections.items() if blocks
    ]


def _summary(scans: pd.DataFrame) -> Block:
    counts = ", ".join(f"{n} {status}" for status, n in scans["status"].value_counts().items())
    kinds = scans["kind"].value_counts()
    text = (
        f"Animals: {scans['animal'].nunique()}. Anatomicals: {kinds.get('anatomical', 0)}. "
        f"Functional runs: {kinds.get('functional', 0)}. Of these scans: {counts}. "
        "Beside this report, scans/index.html ranks them and leads to a page for each."
    )
    left_out = not scans["status"].isin(ANALYSED).all()
    if left_out:
        text += (
            " Excluded and failed scans are in no other table. To accept an excluded scan after a "
            "look at it, use `rodent-pheno include`."
        )
    return Text(text=text, warning=left_out)


def _protocol_notes(scans: pd.DataFrame) -> list[Block]:
    counts = scans.groupby(["kind", "scan_protocol"]).size().rename("scans").reset_index()
    if not counts["kind"].duplicated().any():
        return []
    text = (
        "Not all scans were acquired in the same way, which can move a volume or a correlation. "
        "The statistics allow for that, and refuse a comparison that it confounds."
    )
    return [Text(text=text, warning=True), listing(counts, "Scan protocols")]


def _atlas_note(run: Run, atlas: Atlas) -> Block:
    regions = region_names(atlas, run.study.settings.imaging.regions)
    text = f"The atlas is {atlas.name}, with {len(regions)} regions in use."
    if atlas.is_phantom:
        text += " It is drawn from ellipsoids for simulated scans, and shows no real anatomy."
    if missing := [name.replace("_", " ") for name in NAMED_REGIONS if name not in regions]:
        text += f" It lacks these named regions, which have no results: {', '.join(missing)}."
    return Text(text=text, warning=not regions)


def _template_note(run: Run, template: Template, scans: list[StudyScan]) -> Block:
    settings = run.study.settings.imaging
    if template.label == ATLAS:
        text = "Scans were registered straight to the atlas."
        if settings.template != ATLAS:
            text += " A study template is built once two anatomicals align well."
        return Text(text=text)
    members = template_members(run.study, template.label)
    text = (
        f"The template {template.label} was built from {len(members)} anatomicals. "
        f"The atlas aligns to it with a score of {template.alignment:.2f}."
    )
    available = {each.name for each in scans if each.is_usable and each.scan.is_anatomical}
    faults = []
    if gone := sorted(set(members) - available):
        faults.append(f"It still holds scans that are not analysed: {', '.join(gone)}.")
    if is_frozen(run.study, template.label):
        if 2 * len(members) <= min(len(available), settings.template_scans):
            faults.append(f"The study now has {len(available)} anatomicals.")
        text += " It is frozen: delete template/ to build it again."
    elif gone:
        faults.append("Take them out of it with `rodent-pheno exclude`.")
    return Text(text=" ".join([text, *faults]), warning=bool(faults or template.findings))


def _overlays(template: Template, scans: list[StudyScan]) -> list[Plot]:
    """The worst of the sound scans, and every scan that was flagged or excluded."""
    label, registered = template.label, [each for each in scans if "in_template" in each.files]
    registered.sort(key=lambda each: each.quality["alignment"])
    sound = [each for each in registered if each.status == "ok"]
    worst = {each.scan.is_functional: each for each in reversed(sound)}
    doubtful = [each for each in registered if each.status != "ok"]

    def plot(name: str, caption: str, shown: list[StudyScan], folded: bool) -> Plot:
        images = {
            f"{s.name}: {s.status}, score {s.quality['alignment']:.2f}": s.files["in_template"]
            for s in shown
        }
        arguments = {"images": images, "template": template}
        return Plot(name, f"{caption} {OUTLINES}", drawings.overlay, arguments, folded=folded)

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


def _motion_plot(scans: list[StudyScan]) -> list[Plot]:
    runs = [each for each in scans if each.is_usable and "mean_fd_mm" in each.quality]
    if not runs:
        return []
    worst = max(runs, key=lambda each: each.quality["mean_fd_mm"])
    arguments = {"confounds": worst.files["confounds"], "tr_seconds": worst.quality["tr_seconds"]}
    caption = f"Head motion in the analysed run that moved most, {worst.name}."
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


def _seed_plot(template: Template, scans: list[StudyScan], seeds: Sequence[str]) -> list[Plot]:
    label, maps = template.label, {}
    for seed in seeds[:MAX_SEEDS_SHOWN]:
        key = (SEED.name, seed)
        if paths := [each.maps[key] for each in scans if each.is_usable and key in each.maps]:
            maps[seed] = paths
    caption = f"Mean seed maps on the template {label}, in coronal slices from back to front."
    arguments = {"maps": maps, "template": template.without_atlas()}
    return [Plot(f"seed-maps-{label}", caption, drawings.mean_seed_maps, arguments)] if maps else []


def _network_plot(template: Template, image: Path) -> Plot:
    caption = (
        f"The group ICA's networks on the template {template.label}. Their numbers can change when "
        "scans are added, so check any `of` in study.toml against this figure."
    )
    arguments = {"image": image, "template": template.without_atlas()}
    return Plot(f"networks-{template.label}", caption, drawings.networks, arguments)


def _specificity_blocks(tables: dict[str, pd.DataFrame]) -> list[Block]:
    if "specificity" not in tables:
        return []
    counts = tables["specificity"]["class"].value_counts().reindex(CLASSES, fill_value=0)
    if not counts.sum():
        return [Text(text="No run covers both barrel fields and the cingulate, to be classed.")]
    published = " and ".join(f"{share:.1%} in {name}" for name, share in PUBLISHED_SPECIFIC.items())
    text = (
        f"{counts['specific'] / counts.sum():.1%} of {counts.sum()} runs show specific "
        "connectivity (the barrel fields are coupled, and not to the cingulate), against "
        f"{published} (Grandjean et al., 2023). Those figures compare best with "
        '`imaging.preset = "standardrat"`.'
    )
    return [Text(text=text), listing(counts.rename("runs").reset_index(), "Runs by specificity")]


def _volume_listing(tables: dict[str, pd.DataFrame]) -> list[Block]:
    if "volumes" not in tables:
        return []
    whole = tables["volumes"].query("side == 'both'").groupby("region", sort=False)["volume_mm3"]
    table = whole.agg(["count", "mean", "std"]).reset_index()
    table.columns = pd.Index(["region", "scans", "mean (mm³)", "SD (mm³)"])
    return [listing(table, "Region volumes, both sides together")]
