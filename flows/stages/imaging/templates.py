"""The templates that a study's scans are brought to. Its own is built once, and then frozen."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from atlases.atlas import DESCRIPTION, Atlas, load_atlas
from flows.engine.stage import Run
from flows.engine.step import Step, StepResult
from flows.errors import StudyError
from flows.stages.imaging import steps
from flows.stages.imaging.scans import StudyScan, usable
from flows.study.files import copy_file, write_text
from flows.study.folder import Study
from rodent_mri.anatomy.template import ATLAS, Template, TemplateMember, run_rounds, spread_evenly
from rodent_mri.derivatives import Derivatives
from rodent_mri.options import RegistrationOptions

REGISTRATION_GB = 1.0


def study_atlas(study: Study) -> Atlas:
    if not (study.atlas / DESCRIPTION).is_file():
        raise StudyError(
            "The study has scans but no atlas. Set one with: rodent-pheno atlas fetch STUDY "
            "sigma-v2 (rats), or for your own: rodent-pheno atlas add STUDY "
            "--template TEMPLATE.nii.gz --labels LABELS.nii.gz --table NAMES.txt"
        )
    return load_atlas(study.atlas)


def assign_templates(run: Run, atlas: Atlas, scans: Sequence[StudyScan]) -> None:
    """Give each usable scan its template, or fail it if that cannot be made."""
    kind, by_label = run.study.settings.imaging.template, dict[str, list[StudyScan]]()
    for each in usable(scans):
        label = f"study+{each.timepoint}" if kind == "timepoint" else kind
        by_label.setdefault(label, []).append(each)
    for label, members in by_label.items():
        try:
            template = _template(run, atlas, label, [m for m in members if m.scan.is_anatomical])
        except StudyError as error:
            for each in members:
                each.fail(str(error))
            continue
        for each in members:
            each.template, each.quality["space"] = template, template.label


def by_template(scans: Sequence[StudyScan]) -> list[tuple[Template, list[StudyScan]]]:
    """Each template that is in use, with its scans."""
    templates = {each.template.label: each.template for each in scans if each.template}
    return [
        (template, [each for each in scans if each.quality.get("space") == label])
        for label, template in templates.items()
    ]


def template_members(study: Study, label: str) -> list[str]:
    """The scans that a template was built from; none for the atlas's own."""
    description = _frozen_description(Derivatives.of_template(label, study.template))
    return json.loads(description.read_bytes())["Members"] if description else []


def _template(run: Run, atlas: Atlas, label: str, anatomicals: list[StudyScan]) -> Template:
    """The template `label`; or the atlas's own, while too few anatomicals are there to build it."""
    study, settings = run.study, run.study.settings.imaging
    image, mask, labels = (study.atlas / f"{n}.nii.gz" for n in ("template", "mask", "labels"))
    template = Template(ATLAS, image, mask, atlas.size, labels, study.atlas)
    frozen = Derivatives.of_template(label, study.template)
    if label != ATLAS and not _frozen_description(frozen):
        _build(run, template.without_atlas(), frozen, anatomicals)
    if label != ATLAS and (description := _frozen_description(frozen)):
        template = _with_atlas(run, atlas, label, description.with_suffix(".nii.gz"))
    arguments = {"template": template, "own": settings.regions, "whole_atlas": settings.whole_atlas}
    name = f"place the regions in {template.label}"
    placed = _done(run, Step(name, steps.lay_out_regions, arguments, study.derivatives))
    return replace(template, regions_source=next(iter(placed.files.values())))


def _with_atlas(run: Run, atlas: Atlas, label: str, image: Path) -> Template:
    study, options = run.study, run.study.settings.imaging.registration
    step = Step(
        f"lay the atlas on template {label}",
        steps.fit_atlas,
        {"atlas": study.atlas, "image": image, "label": label, "options": options},
        writes_to=study.derivatives,
        isolated=True,
        memory_gb=REGISTRATION_GB,
    )
    done = _done(run, step)
    files = {role: done.files[name] for role, name in done.value.files.items()}
    return Template(
        label,
        image,
        files["mask"],
        atlas.size,
        files["labels"],
        study.atlas,
        files["warp"],
        alignment=done.value.quality["alignment"],
        findings=done.value.findings,
    )


def _frozen_description(frozen: Derivatives) -> Path | None:
    return next((frozen.root / frozen.folder).glob(f"{frozen.stem}_*.json"), None)


def _done(run: Run, step: Step) -> StepResult:
    done = run.runner.run_one(step)
    if done.error:
        raise StudyError(f"Could not {step.name}: {done.error}")
    return done


def _build(run: Run, start: Template, frozen: Derivatives, anatomicals: list[StudyScan]) -> None:
    """Freeze a template, unless too few of the anatomicals can be aligned to make one."""
    settings, work = run.study.settings.imaging, run.study.state / frozen.stem

    def align(
        number: int, scans: Sequence[StudyScan], template: Template, options: RegistrationOptions
    ) -> list[TemplateMember | None]:
        """A scan that fails here is left out, and gets its reason when it is itself registered."""
        title, folder = f"{frozen.stem}, round {number}", work / f"round-{number}"
        jobs = [
            Step(
                f"{title}: {each.name}",
                steps.register_member,
                {"scan": each.scan, "template": template, "options": options},
                writes_to=folder,
                isolated=True,
                memory_gb=REGISTRATION_GB,
            )
            for each in scans
        ]
        return [
            TemplateMember(*(folder / each.name / name for name in steps.MEMBER_FILES))
            if done.files
            else None
            for each, done in zip(scans, run.runner.run(f"build {title}", jobs), strict=True)
        ]

    def average(number: int, members: Sequence[TemplateMember], template: Template) -> Template:
        name, folder = f"average {frozen.stem}, round {number}", work / f"round-{number}"
        arguments = {"members": members, "template": template}
        files = _done(run, Step(name, steps.average_template, arguments, folder)).files
        return replace(template, image=files["template.nii.gz"], mask=files["mask.nii.gz"])

    chosen = _spread_over_design(run, anatomicals, settings.template_scans)
    if built := run_rounds(chosen, start, settings.registration, align, average):
        template, members = built
        suffix = members[0].scan.suffix
        copy_file(Path(str(template.image)), frozen.path(f"{suffix}.nii.gz"))
        description = {"SkullStripped": False, "Members": [member.name for member in members]}
        write_text(frozen.path(f"{suffix}.json"), json.dumps(description, indent=2) + "\n")
        shutil.rmtree(work)


def _spread_over_design(run: Run, anatomicals: list[StudyScan], count: int) -> list[StudyScan]:
    """Chosen across the groups and time points, so that none shapes the template alone."""
    animals = run.tables["animals"].set_index("animal")
    groups = animals[[name for name in run.study.settings.design.factors if name in animals]]

    def place(each: StudyScan) -> tuple[str, ...]:
        return (*map(str, groups.loc[each.animal]), each.timepoint, each.name)

    return spread_evenly(sorted(anatomicals, key=place), count)
