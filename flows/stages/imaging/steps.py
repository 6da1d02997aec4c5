"""The imaging stage's steps. Each calls `rodent_mri`, and saves what it gives."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from atlases.atlas import load_atlas
from atlases.nifti import write_image
from atlases.regions import Definitions
from rodent_mri.anatomy.regions import save_regions
from rodent_mri.anatomy.register import RegisteredAnatomical, register_anatomical
from rodent_mri.anatomy.template import (
    Template,
    TemplateMember,
    align_member,
    average_members,
    lay_atlas,
)
from rodent_mri.derivatives import (
    Derivatives,
    as_written,
    save_anatomical,
    save_run,
    save_template,
)
from rodent_mri.functional.preprocess import SavedRun, preprocess_run
from rodent_mri.inputs.bids import Scan
from rodent_mri.measures.measure import MeasureOptions
from rodent_mri.measures.networks import find_networks
from rodent_mri.options import FunctionalOptions, RegistrationOptions
from rodent_mri.quality.findings import Finding, ScanWarning
from rodent_mri.quality.pose import PoseEvidence

MEMBER_FILES = ("image.nii.gz", "weight.nii.gz", "shape.nii.gz")


@dataclass(frozen=True)
class MeasureCall:
    """A measure without its meanings and labels, so that rewording those computes nothing."""

    name: str
    compute: Callable[[Any, MeasureOptions], Any]
    file: str | None
    sidecar: dict[str, Any]


@dataclass(frozen=True)
class StepFindings:
    """What a step found out about a scan or a template. Files are named as in its `StepResult`."""

    quality: dict[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    files: dict[str, str] = field(default_factory=dict)  # by role
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by measure
    maps: dict[tuple[str, str | None], str] = field(default_factory=dict)  # by measure and `of`
    pose: PoseEvidence | None = None


def register_member(
    scan: Scan, template: Template, options: RegistrationOptions, accepted: bool, out: Path
) -> None:
    """Writes `MEMBER_FILES`, or nothing if the scan does not align."""
    if member := align_member(scan, template, options, accepted=accepted):
        images = (member.image, member.weight, member.shape)
        for name, image in zip(MEMBER_FILES, images, strict=True):
            write_image(out / scan.name / name, image)


def average_template(members: Sequence[TemplateMember], template: Template, out: Path) -> None:
    average = average_members(members, template)
    write_image(out / "template.nii.gz", average.image)
    write_image(out / "mask.nii.gz", average.mask)


def fit_atlas(
    atlas: Path, image: Path, label: str, options: RegistrationOptions, out: Path
) -> StepFindings:
    template = lay_atlas(load_atlas(atlas), image, label, options)
    quality = {"alignment": template.alignment}
    return StepFindings(quality, template.findings, save_template(template, out))


def lay_out_regions(template: Template, own: Definitions, whole_atlas: str, out: Path) -> None:
    path = Derivatives.of_template(template.label, out).new("desc-regions_points.npz")
    save_regions(path, template.with_regions(own, whole_atlas).regions)


def process_anatomical(
    scan: Scan, template: Template, options: RegistrationOptions, out: Path
) -> StepFindings:
    with warnings.catch_warnings(action="ignore", category=ScanWarning):
        anatomical = register_anatomical(scan, template, options)
    files = save_anatomical(anatomical, scan, out)
    return StepFindings(anatomical.quality, anatomical.findings, files, pose=anatomical.pose)


def process_run(
    scan: Scan,
    target: RegisteredAnatomical | Template,
    options: FunctionalOptions,
    registration: RegistrationOptions,
    same_session: bool,
    measures: Sequence[MeasureCall],
    measure_options: MeasureOptions,
    out: Path,
) -> StepFindings:
    """`measures` are those that need the run while it is in memory."""
    with warnings.catch_warnings(action="ignore", category=ScanWarning):
        run = preprocess_run(
            scan, target, options, registration=registration, same_session=same_session
        )
    quality = run.quality if run.through_anatomical else run.quality | {"anatomical": None}
    measured = measure_scan(scan, run, measures, measure_options, out)
    files = save_run(run, scan, out)
    return replace(measured, quality=quality, findings=run.findings, files=files, pose=run.pose)


def measure_scan(
    scan: Scan, source: Any, measures: Sequence[MeasureCall], options: MeasureOptions, out: Path
) -> StepFindings:
    """`source` is the registered anatomical or the run that the measures take."""
    files, found = Derivatives.of(scan, out), StepFindings()
    # What a copy reads from disk is let go with it, while a batch of steps keeps its arguments.
    source = replace(source)
    for measure in measures:
        result = measure.compute(source, options)
        if not isinstance(result, pd.DataFrame):
            for of, image in result.items():
                ending = str(measure.file).format(of=str(of).replace("_", "+"))
                fields = measure.sidecar | ({"Label": of} if of else {})
                found.maps[measure.name, of] = files.map(ending, image, source.template, **fields)
        elif measure.file:
            files.table(measure.file, result, measure.sidecar)
            found.tables[measure.name] = as_written(result)
        else:
            found.tables[measure.name] = result
    return found


def group_ica(runs: Sequence[SavedRun], count: int, label: str, out: Path) -> None:
    Derivatives.of_template(label, out).image("desc-ica_boldmap", find_networks(runs, count))
