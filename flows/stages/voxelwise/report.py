"""The report's account of the voxel-wise tests."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from atlases.nifti import read_volume
from atlases.volume import grid_around, mask_on
from flows.engine.report_content import Block, ReportSection, Text, listing
from flows.engine.stage import Run, StageResult
from flows.engine.step import StepResult
from flows.stages.figures import Plot, draw
from flows.stages.voxelwise import steps
from flows.stages.voxelwise.plan import TermTest
from rodent_mri.measures.registry import map_measures
from rodent_mri.plots.overlays import plot_test

PIXELS_PER_VOXEL = 2
TEST_COLUMNS = {
    **{name: name for name in ("analysis", "timepoint", "term", "permuted")},
    **{"n.animals": "animals", "voxels": "voxels", "adj.p.value": "smallest corrected p"},
    "clusters": "clusters",
}
CLUSTER_COLUMNS = {
    **{name: name for name in ("analysis", "timepoint", "term", "side", "voxels")},
    **{"volume_mm3": "mm³", "statistic.min": "lowest t or F", "statistic.max": "highest"},
    **{"adj.p.value": "corrected p", "regions": "regions"},
}
METHODS = (
    "Voxel-wise linear models were tested by Freedman-Lane permutation (Winkler et al., 2014; up "
    "to {permutations} permutations) with threshold-free cluster enhancement (Smith and Nichols, "
    "2009; exact integral, E = 0.5, H = 2, 6 neighbours), controlling the family-wise error over "
    "the voxels of each test. An animal's runs were averaged first. Where litters or cages were "
    "known, terms that vary mainly within them were permuted within them, and others, including "
    "interactions with a factor of the litter or cage, across them."
)


def describe_tests(
    run: Run, result: StageResult, finished: Mapping[str, tuple[TermTest, StepResult]]
) -> None:
    """Adds a section, its figures and a methods paragraph to `result`."""
    if not finished:
        return
    tests, clusters = result.tables["voxelwise"], result.tables["clusters"]
    caption = "Each test is corrected over its own voxels, and not for the other tests here."
    blocks: list[Block] = [listing(tests[list(TEST_COLUMNS)].rename(columns=TEST_COLUMNS), caption)]
    for row in tests.dropna(subset="reason").itertuples():
        text = f"{row.analysis}, {row.timepoint}, {row.term}: {row.reason}"
        blocks.append(Text(text=text, warning=True))
    if len(clusters):
        shown = clusters[list(CLUSTER_COLUMNS)].rename(columns=CLUSTER_COLUMNS)
        blocks.append(listing(shown, "Significant clusters"))
    plots = [_plot(name, test, done) for name, (test, done) in finished.items()]
    blocks += draw(run, result, "draw the voxel-wise tests", plots)
    result.sections.append(ReportSection(title="Voxel-wise tests", blocks=blocks, leading=True))
    counts = sorted({test.asked.permutations for test, _ in finished.values()})
    text = METHODS.format(permutations=" or ".join(f"{n:,}" for n in counts))
    if any(test.design.blocks is None for test, _ in finished.values()):
        text += " For a mean, and for groups of unlike size, the residuals' signs were flipped."
    if any(test.protocols for test, _ in finished.values()):
        text += " Where the scans' voxel size or contrast differed, that was a nuisance covariate."
    result.methods.append(text)


def _plot(name: str, test: TermTest, done: StepResult) -> Plot:
    summary, _ = done.value
    asked, kind, found = test.asked, summary["test"], summary["clusters"]
    what = f"{map_measures()[asked.maps].label} maps" + (f" of {asked.of}" if asked.of else "")
    meaning = f" Red is positive: {test.design.direction}." if kind == "t" else ""
    outcome = (
        f"Yellow outlines corrected p ≤ {asked.alpha}." if found else "Nothing is significant."
    )
    return Plot(
        f"voxelwise-{name.replace('/', '.')}",
        f"{asked.name}: {test.term} in the {what}, {test.timepoint}.{meaning} {outcome}",
        draw_test,
        {
            "statistic": done.files[steps.STATISTIC],
            "p_fwe": done.files[steps.CORRECTED_P],
            "template": test.space.image,
            "alpha": asked.alpha,
            "label": kind,
        },
        folded=not found,
    )


def draw_test(statistic: Path, p_fwe: Path, template: Path, alpha: float, label: str) -> Figure:
    values, p = read_volume(statistic), read_volume(p_fwe)
    voxel_mm = float(values.voxel_mm.min())
    canvas = grid_around(values.points_inside(), voxel_mm / PIXELS_PER_VOXEL, 2 * voxel_mm)
    significant = mask_on(p.with_data(p.data <= np.float32(alpha)), canvas)
    background = read_volume(template).on(canvas).data
    return plot_test(values.on(canvas, order=0), significant.data, background, label)
