"""Fitting each animal's warps for volumes, and finding what changes the study could detect."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from atlases.labels import WHOLE_ATLAS_PREFIX
from flows.engine.report_content import Block, Text, listing
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.stages.imaging.measuring import saved_anatomical
from flows.stages.imaging.scans import StudyScan
from flows.stages.imaging.steps import StepFindings
from flows.stages.imaging.templates import by_template
from rodent_mri.anatomy.register import RegisteredAnatomical
from rodent_mri.anatomy.template import Template
from rodent_mri.derivatives import Derivatives
from rodent_mri.inputs.bids import Scan
from rodent_mri.morphometry.sensitivity import (
    PLANTED,
    ScanQuality,
    at_noise,
    scan_quality,
    typical_quality,
    volume_sensitivity,
)
from rodent_mri.morphometry.warps import fit_morphometry
from rodent_mri.options import MorphometryOptions

FIXED_GB, GB_PER_VISIT = 0.6, 0.3


def fit_animals(run: Run, anatomicals: Sequence[StudyScan]) -> StageResult:
    """Give each anatomical its file `morphometry_warp`. One that lacks it gets no volumes."""
    result, options, tables = StageResult(), run.study.settings.imaging.morphometry, []
    for template, inside in by_template(anatomicals):
        visits = defaultdict(list)
        for each in sorted(inside, key=lambda each: each.name):
            visits[each.animal].append(each)
        jobs = [_animal_step(run, template, own, options) for own in visits.values()]
        finished, qualities = run.runner.run("fit the warps for volumes", jobs), []
        for own, job, done in zip(visits.values(), jobs, finished, strict=True):
            if done.error:
                result.problems.append(Problem(job.name, done.error))
                continue
            for each, (found, quality) in zip(own, done.value, strict=True):
                each.record(replace(done, value=found))
                qualities.append(quality)
        if options.sensitivity and qualities:
            is_repeated = any(len(own) > 1 for own in visits.values())
            usual = typical_quality(qualities)
            step = _sensitivity_step(template, usual.rounded(), options, is_repeated)
            if (done := run.runner.run_one(step)).error:
                result.problems.append(Problem(step.name, done.error))
            else:
                tables.append(at_noise(done.value, usual).assign(space=template.label))
    if any(len(table) for table in tables):
        result.tables["volume_sensitivity"] = pd.concat(tables, ignore_index=True)
    return result


def fit_animal(
    scans: Sequence[Scan],
    visits: Sequence[RegisteredAnatomical],
    options: MorphometryOptions,
    out: Path,
) -> list[tuple[StepFindings, ScanQuality]]:
    found = []
    for scan, visit in zip(scans, fit_morphometry(visits, options), strict=True):
        assert visit.morphometry_warp is not None
        ending = f"from-{scan.suffix}_to-{visit.template.label}_mode-image_desc-morphometry_xfm"
        files = {
            "morphometry_warp": Derivatives.of(scan, out).image(ending, visit.morphometry_warp)
        }
        found.append((StepFindings(findings=visit.findings, files=files), scan_quality(visit)))
    return found


def plant_changes(
    template: Template, quality: ScanQuality, options: MorphometryOptions, designs: Sequence[str]
) -> pd.DataFrame:
    """In the named regions and the user's own. Each of an atlas's hundreds would take too long."""
    names = {r.name for r in template.regions if not r.name.startswith(WHOLE_ATLAS_PREFIX)}
    return volume_sensitivity(template, quality, options, regions=sorted(names), designs=designs)


def morphometry_methods(options: MorphometryOptions, anatomicals: Sequence[StudyScan]) -> str:
    how = (
        "an elastic warp at the scans' own resolution (a sum of sine and cosine waves, fitted by "
        "Gauss-Newton steps to local linear agreement in brightness)"
    )
    if options.method == "syn":
        how = f"SyN with local cross-correlation of radius 2 (ANTsPy {version('antspyx')})"
    elif options.stiffness != 1:
        how += f", at {options.stiffness:g} times its default stiffness"
    text = f"For volumes, the anatomicals were registered again from their affine fits, by {how}."
    animals = [(each.animal, each.quality["space"]) for each in anatomicals]
    if len(set(animals)) < len(animals):
        text += (
            " An animal's visits were first registered to their midpoint, and their mean then to "
            "the template."
        )
    return f"{text} Region volumes are integrals of the Jacobian determinant over the regions."


def sensitivity_blocks(tables: dict[str, pd.DataFrame]) -> list[Block]:
    if "volume_sensitivity" not in tables:
        return []
    rows = tables["volume_sensitivity"].query("side == 'both'")
    shown = pd.DataFrame(
        {
            "template": rows["space"],
            "region": rows["region"],
            "compared": rows["design"].map(
                {"within": "within an animal", "between": "between animals"}
            ),
            "comes back (%)": (100 * rows["recovered_share"]).round().astype(int),
            "rescan error (%)": rows["rescan_error_percent"].round(1),
            "smallest change (%)": rows["smallest_change_percent"].round(1),
        }
    )
    if rows["space"].nunique() == 1:
        shown = shown.drop(columns="template")
    text = (
        "A change in one region's volume is understated where its border has little contrast. "
        f"A growth of {PLANTED:.0%} was planted in each region of this study's template, and "
        "measured as the scans were. The smallest change is what one pair of scans would show "
        "four times in five if they differed only by noise. Real scans differ in more than that, "
        "so it is a best case."
    )
    return [Text(text=text), listing(shown, "What a change in volume would show, in whole regions")]


def _animal_step(
    run: Run, template: Template, visits: Sequence[StudyScan], options: MorphometryOptions
) -> Step:
    bare = [replace(saved_anatomical(each), template=template.without_atlas()) for each in visits]
    return Step(
        f"fit the volumes of sub-{visits[0].scan.subject} in {template.label}",
        fit_animal,
        {"scans": [each.scan for each in visits], "visits": bare, "options": _of_warps(options)},
        writes_to=run.study.derivatives,
        isolated=True,
        memory_gb=FIXED_GB + GB_PER_VISIT * len(visits),
    )


def _sensitivity_step(
    template: Template, quality: ScanQuality, options: MorphometryOptions, is_repeated: bool
) -> Step:
    designs = ("within", "between") if is_repeated else ("between",)
    arguments = {"template": template, "quality": quality, "options": options, "designs": designs}
    name = f"plant changes in {template.label}"
    return Step(name, plant_changes, arguments, isolated=True, memory_gb=2.0)


def _of_warps(options: MorphometryOptions) -> MorphometryOptions:
    """Without what the warps do not depend on, so that changing it fits none again."""
    return MorphometryOptions(method=options.method, stiffness=options.stiffness)
