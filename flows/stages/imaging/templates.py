"""The spaces that scans are brought to. A study template is built once, and then frozen."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from atlases.atlas import Atlas
from flows.engine.stage import Run
from flows.engine.step import Step, StepResult
from flows.errors import StudyError
from flows.stages.imaging import template_steps as steps
from flows.stages.imaging.register import Entry
from flows.stages.imaging.template_steps import Reference
from flows.study.files import copy_file, write_text
from rodent_mri.anatomy.template import round_options, spread_evenly
from rodent_mri.derivatives import Derivatives
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.verdict import Finding, verdict

ATLAS = "atlas"
MIN_MEMBERS = 2
REGISTRATION_GB = 1.0


@dataclass(frozen=True)
class Space:
    reference: Reference
    regions: Path
    members: list[str] = field(default_factory=list)  # the scans that it was built from
    findings: list[Finding] = field(default_factory=list)  # they hold for every scan in it
    alignment: float | None = None  # of the atlas to it


def space_label(run: Run, entry: Entry) -> str:
    kind = run.study.settings.imaging.template
    return f"study+{entry.timepoint}" if kind == "timepoint" else kind


def prepare_space(run: Run, atlas: Atlas, label: str, anatomicals: list[Entry]) -> Space:
    """The space `label`; or the atlas's own, while too few anatomicals are there to build it."""
    study = run.study
    start = Reference(
        ATLAS, study.atlas / "template.nii.gz", study.atlas / "mask.nii.gz", atlas.size
    )
    frozen = Derivatives.of_template(label, study.template)
    if label != ATLAS and not _frozen_description(frozen):
        _build(run, start, frozen, anatomicals)
    if label == ATLAS or not (description := _frozen_description(frozen)):
        return Space(start, _regions(run, ATLAS, None))
    image = description.with_suffix(".nii.gz")
    options = study.settings.imaging.registration
    arguments = {"atlas": study.atlas, "template": image, "label": label, "options": options}
    name = f"lay the atlas on template {label}"
    fit = _done(
        run, Step(name, steps.fit_atlas, arguments, study.derivatives, True, REGISTRATION_GB)
    )
    files = Derivatives.of_template(label, study.derivatives)
    return Space(
        Reference(label, image, files.path(f"{steps.BRAIN_MASK}.nii.gz"), atlas.size),
        _regions(run, label, files.path(f"from-{label}_{steps.ATLAS_WARP}")),
        json.loads(description.read_bytes())["Members"],
        [Finding(*found) for found in fit.value["findings"]],
        fit.value["alignment"],
    )


def _frozen_description(frozen: Derivatives) -> Path | None:
    return next((frozen.root / frozen.folder).glob(f"{frozen.stem}_*.json"), None)


def _regions(run: Run, label: str, warp: Path | None) -> Path:
    study = run.study
    wanted = {
        "own": study.settings.imaging.regions,
        "whole_atlas": study.settings.imaging.whole_atlas,
    }
    arguments = {"atlas": study.atlas, "warp": warp, "label": label, **wanted}
    step = Step(
        f"place the regions in {label}", steps.lay_out_regions, arguments, study.derivatives
    )
    (path,) = _done(run, step).files.values()
    return path


def _done(run: Run, step: Step) -> StepResult:
    done = run.runner.run_one(step)
    if done.error:
        raise StudyError(f"Could not {step.name}: {done.error}")
    return done


def _build(run: Run, reference: Reference, frozen: Derivatives, anatomicals: list[Entry]) -> None:
    """Freeze a template, unless too few of the anatomicals can be aligned to make one."""
    settings, work = run.study.settings.imaging, run.study.state / frozen.stem
    members = _chosen(run, anatomicals, settings.template_scans)
    for number, options in enumerate(round_options(settings.registration), start=1):
        title, folder = f"{frozen.stem}, round {number}", work / f"round-{number}"
        if len(members) >= MIN_MEMBERS:
            members = _aligned(run, title, members, reference, options, folder)
        if len(members) < MIN_MEMBERS:
            return
        arguments = {"folders": [folder / m.scan.name for m in members], "reference": reference}
        files = _done(run, Step(f"average {title}", steps.average_members, arguments, folder)).files
        reference = Reference(title, files["template.nii.gz"], files["mask.nii.gz"], reference.size)
    suffix = members[0].scan.suffix
    copy_file(reference.image, frozen.path(f"{suffix}.nii.gz"))
    description = {"SkullStripped": False, "Members": [member.scan.name for member in members]}
    write_text(frozen.path(f"{suffix}.json"), json.dumps(description, indent=2) + "\n")
    shutil.rmtree(work)


def _chosen(run: Run, anatomicals: list[Entry], count: int) -> list[Entry]:
    """Spread over the design's groups and time points, so that none shapes the template alone."""
    animals = run.tables["animals"].set_index("animal")
    groups = animals[[name for name in run.study.settings.design.factors if name in animals]]

    def place(entry: Entry) -> tuple[str, ...]:
        return (*map(str, groups.loc[entry.animal]), entry.timepoint, entry.scan.name)

    return spread_evenly(sorted(anatomicals, key=place), count)


def _aligned(
    run: Run,
    title: str,
    members: list[Entry],
    reference: Reference,
    options: RegistrationOptions,
    folder: Path,
) -> list[Entry]:
    """The members that align well. The others get their own verdict when they are registered."""
    jobs = [
        Step(
            f"{title}: {member.scan.name}",
            steps.register_member,
            {"scan": member.scan, "reference": reference, "options": options},
            writes_to=folder,
            isolated=True,
            memory_gb=REGISTRATION_GB,
        )
        for member in members
    ]
    return [
        member
        for member, done in zip(members, run.runner.run(f"build {title}", jobs), strict=True)
        if not done.error
        and verdict(Finding(*found) for found in done.value["findings"]).status != "excluded"
    ]
