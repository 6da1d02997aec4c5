"""The order of the imaging stage's work: templates, anatomicals, runs, measures and report."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from atlases.atlas import Atlas
from atlases.errors import AtlasError
from atlases.nifti import read_header
from atlases.regions import region_names, whole_atlas_labels
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.errors import SettingError, StudyError
from flows.stages.imaging import steps
from flows.stages.imaging.cohort import flag_outliers, judge_together, poses_table
from flows.stages.imaging.measuring import measure_calls, saved_anatomical, take_measures
from flows.stages.imaging.methods import methods
from flows.stages.imaging.morphometry import fit_animals
from flows.stages.imaging.pages import add_pages
from flows.stages.imaging.report import add_sections
from flows.stages.imaging.scans import (
    StudyScan,
    anatomical_for,
    list_scans,
    one_per_timepoint,
    record_protocols,
    refuse_real_scans,
    scans_table,
    usable,
)
from flows.stages.imaging.templates import REGISTRATION_GB, assign_templates, study_atlas
from flows.study.files import write_text
from flows.study.folder import Study
from flows.study.settings.imaging import ImagingSettings
from rodent_mri.measures.measure import MeasureOptions

# The first echo as it is read, its cropped and combined copies, and the series in template space.
BYTES_PER_VALUE = 14
BIDS_IGNORED = (
    "*_xfm.*",
    "*_boldref.*",
    "*_boldmap.*",
    "*_timeseries.*",
    "*_morph.*",
    "*_connectivity.*",
    "*.npz",
    "figures/",
)


def process_scans(run: Run) -> StageResult:
    settings = run.study.settings.imaging
    scans, problems = list_scans(run)
    atlas = study_atlas(run.study)
    options = MeasureOptions(_seeds(settings, atlas), settings.functional.voxel_mm)
    if atlas.is_phantom:
        refuse_real_scans(scans)
    if settings.functional.ica_denoising and not find_spec("tedana"):
        raise StudyError("`ica_denoising` needs tedana. In a clone: pip install '.[tedana]'")
    _describe_derivatives(run.study)
    assign_templates(run, atlas, scans)
    anatomicals = [each for each in usable(scans) if each.scan.is_anatomical]
    runs = [each for each in usable(scans) if each.scan.is_functional]
    _register_anatomicals(run, anatomicals)
    judge_together(anatomicals)
    record_protocols(anatomicals, settings.protocol_tolerance)
    flag_outliers(anatomicals)
    chosen = one_per_timepoint(anatomicals)
    _preprocess_runs(run, runs, chosen, options, any(s.scan.is_anatomical for s in scans))
    judge_together(runs, [each for each in scans if each.scan.is_anatomical])
    morphometry = fit_animals(run, usable(chosen))
    record_protocols(scans, settings.protocol_tolerance)
    flag_outliers(runs)
    for each in scans:
        each.findings += each.template.findings if each.template else ()
    problems += [Problem(each.name, each.reason) for each in scans if each.status == "failed"]
    for name in sorted(settings.orientations.keys() - {each.name for each in scans}):
        problems.append(Problem("study.toml", f"`imaging.orientations`: no scan is called {name}."))
    tables = {"scans": scans_table(scans), "poses": poses_table(scans)}
    result = StageResult(tables, problems=problems)
    result.extend(morphometry)
    networks = take_measures(run, result, usable([*chosen, *runs]), options)
    add_sections(run, result, atlas, scans, options.seeds, networks)
    add_pages(run, result, scans)
    result.methods += methods(run.study, atlas, usable(scans), networks)
    return result


def _register_anatomicals(run: Run, scans: Sequence[StudyScan]) -> None:
    settings = run.study.settings.imaging
    jobs = {
        each: Step(
            f"register {each.name}",
            steps.process_anatomical,
            {
                "scan": each.scan,
                "template": each.template.without_atlas(),
                "options": settings.registration_of(each.name),
            },
            writes_to=run.study.derivatives,
            isolated=True,
            memory_gb=REGISTRATION_GB,
        )
        for each in scans
        if each.template
    }
    _run_steps(run, "register anatomicals", jobs)


def _preprocess_runs(
    run: Run,
    scans: Sequence[StudyScan],
    anatomicals: Sequence[StudyScan],
    options: MeasureOptions,
    has_anatomicals: bool,
) -> None:
    settings, jobs = run.study.settings.imaging, {}
    for each in scans:
        try:
            values = np.prod(read_header(each.scan.files[0]).shape, dtype=float)
        except AtlasError as error:
            each.fail(str(error))
            continue
        anatomical = anatomical_for(each, anatomicals, study_has_any=has_anatomicals)
        arguments = {
            "scan": each.scan,
            "target": saved_anatomical(anatomical) if anatomical else each.template,
            "options": settings.functional,
            "registration": settings.registration_of(each.name),
            "same_session": anatomical is None or anatomical.timepoint == each.timepoint,
            "measures": measure_calls("run", each),
            "measure_options": options,
        }
        jobs[each] = Step(
            f"process {each.name}",
            steps.process_run,
            arguments,
            writes_to=run.study.derivatives,
            isolated=True,
            memory_gb=0.5 + BYTES_PER_VALUE * values / 1e9,
        )
    _run_steps(run, "process functional runs", jobs)


def _run_steps(run: Run, title: str, jobs: Mapping[StudyScan, Step]) -> None:
    for each, done in zip(jobs, run.runner.run(title, list(jobs.values())), strict=True):
        each.record(done)


def _seeds(settings: ImagingSettings, atlas: Atlas) -> list[str]:
    seeds, regions = settings.seeds, region_names(atlas, settings.regions)
    every = whole_atlas_labels(atlas) if settings.whole_atlas != "off" else {}
    if unknown := [seed for seed in seeds or () if seed not in regions and seed not in every]:
        raise SettingError(
            f"study.toml: `imaging.seeds` names {unknown[0]!r}, which the atlas lacks. "
            f"Its regions are {', '.join(regions) or 'none'}."
        )
    return regions if seeds is None else list(dict.fromkeys(seeds))


def _describe_derivatives(study: Study) -> None:
    description = {
        "Name": study.name,
        "BIDSVersion": "1.11.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "rodent-pheno", "Version": version("rodent-pheno")}],
        "DatasetLinks": {"raw": Path("..", study.settings.bids_folder or "bids").as_posix()},
    }
    texts = {
        "dataset_description.json": json.dumps(description, indent=2),
        ".bidsignore": "\n".join(BIDS_IGNORED),
    }
    for name, text in texts.items():
        path = study.derivatives / name
        if not path.is_file() or path.read_text(encoding="utf-8") != text + "\n":
            write_text(path, text + "\n")
