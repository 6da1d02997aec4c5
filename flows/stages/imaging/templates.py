"""The templates that a study's scans are brought to.

A study's own template is made by steps like any others, so it always is what today's scans give,
whatever came first. Only a frozen one is taken as it is found.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from atlases.atlas import DESCRIPTION, Atlas, check_upright, load_atlas
from flows.engine.stage import Run
from flows.engine.step import Step, StepResult
from flows.errors import StudyError
from flows.stages.imaging import steps
from flows.stages.imaging.scans import StudyScan, usable
from flows.study.files import copy_file, write_text
from flows.study.folder import Study
from rodent_mri.anatomy.template import ATLAS, Template, TemplateMember, order_of_choice, run_rounds
from rodent_mri.derivatives import Derivatives
from rodent_mri.options import RegistrationOptions

REGISTRATION_GB = 1.0
Built = tuple[Template, Sequence[StudyScan]]


def study_atlas(study: Study) -> Atlas:
    if not (study.atlas / DESCRIPTION).is_file():
        raise StudyError(
            "The study has scans but no atlas. Set one with: rodent-pheno atlas fetch STUDY "
            "sigma-v2 (rats), or for your own: rodent-pheno atlas add STUDY "
            "--template TEMPLATE.nii.gz --labels LABELS.nii.gz --table NAMES.txt"
        )
    atlas = load_atlas(study.atlas)
    check_upright(atlas)
    return atlas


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
    description = _description(Derivatives.of_template(label, study.template))
    return json.loads(description.read_bytes())["Members"] if description else []


def is_frozen(study: Study, label: str) -> bool:
    """By the setting, or by its description, which in older studies does not say."""
    description = _description(Derivatives.of_template(label, study.template))
    if description is None:
        return False
    fields = json.loads(description.read_bytes())
    return study.settings.imaging.freeze_template or fields.get("Frozen", True)


def _template(run: Run, atlas: Atlas, label: str, anatomicals: list[StudyScan]) -> Template:
    """The template `label`; or the atlas's own, while too few anatomicals are there to build it."""
    study, settings = run.study, run.study.settings.imaging
    image, mask, labels = (study.atlas / f"{n}.nii.gz" for n in ("template", "mask", "labels"))
    template = Template(ATLAS, image, mask, atlas.size, labels, study.atlas)
    kept = Derivatives.of_template(label, study.template)
    if label != ATLAS and not is_frozen(study, label):
        _store(kept, _build(run, template.without_atlas(), kept.stem, anatomicals))
    if label != ATLAS and (description := _description(kept)):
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


def _description(kept: Derivatives) -> Path | None:
    return next((kept.root / kept.folder).glob(f"{kept.stem}_*.json"), None)


def _done(run: Run, step: Step) -> StepResult:
    done = run.runner.run_one(step)
    if done.error:
        raise StudyError(f"Could not {step.name}: {done.error}")
    return done


def _build(run: Run, start: Template, stem: str, anatomicals: list[StudyScan]) -> Built | None:
    """The template and its members; None if too few of the anatomicals can be aligned."""
    settings, work = run.study.settings.imaging, run.study.state / "templates" / stem

    def align(
        number: int, scans: Sequence[StudyScan], template: Template, options: RegistrationOptions
    ) -> list[TemplateMember | None]:
        """A scan that fails here is left out, and gets its reason when it is itself registered."""
        title, folder = f"{stem}, round {number}", work / f"round-{number}"
        jobs = [
            Step(
                f"{title}: {each.name}",
                steps.register_member,
                {
                    "scan": each.scan,
                    "template": template,
                    "options": options.model_copy(
                        update={"orientation": settings.registration_of(each.name).orientation}
                    ),
                    "accepted": each.is_accepted,
                },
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
        name, folder = f"average {stem}, round {number}", work / f"round-{number}"
        arguments = {"members": members, "template": template}
        files = _done(run, Step(name, steps.average_template, arguments, folder)).files
        return replace(template, image=files["template.nii.gz"], mask=files["mask.nii.gz"])

    in_order = _in_order_of_choice(run, anatomicals)
    return run_rounds(
        in_order, start, settings.registration, align, average, settings.template_scans
    )


def _store(kept: Derivatives, built: Built | None) -> None:
    """Bring template/ up to date, and leave it untouched if it is."""
    stored = _description(kept)
    if built:
        template, members = built
        source, suffix = Path(str(template.image)), members[0].scan.suffix
        image, description = kept.path(f"{suffix}.nii.gz"), kept.path(f"{suffix}.json")
        names = sorted(member.name for member in members)
        fields = {"SkullStripped": False, "Frozen": False, "Members": names}
        is_stored = stored == description and json.loads(description.read_bytes()) == fields
        if is_stored and image.is_file() and image.read_bytes() == source.read_bytes():
            return
    # The description goes first and comes back last: without it there is no template.
    if stored:
        stored.unlink()
        stored.with_suffix(".nii.gz").unlink(missing_ok=True)
    if built:
        copy_file(source, image)
        write_text(description, json.dumps(fields, indent=2) + "\n")


def _in_order_of_choice(run: Run, anatomicals: list[StudyScan]) -> list[StudyScan]:
    animals = run.tables["animals"].set_index("animal")
    groups = animals[[name for name in run.study.settings.design.factors if name in animals]]
    by_name = {each.name: each for each in anatomicals}
    cells = {s.name: (*map(str, groups.loc[s.animal]), s.timepoint) for s in anatomicals}
    return [by_name[name] for name in order_of_choice(cells)]
