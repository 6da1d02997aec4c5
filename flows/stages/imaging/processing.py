"""Plans the steps for a study's scans, and gathers what they give."""

import json
from collections import defaultdict
from collections.abc import Iterable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from atlases.atlas import DESCRIPTION, Atlas, load_atlas
from atlases.errors import AtlasError
from atlases.nifti import read_header
from atlases.regions import region_names, whole_atlas_labels
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.errors import StudyError
from flows.stages.imaging import anatomical_steps, functional_steps
from flows.stages.imaging.maps import make_maps
from flows.stages.imaging.methods import methods
from flows.stages.imaging.pages import add_pages
from flows.stages.imaging.register import Entry, list_scans, refuse_real_scans
from flows.stages.imaging.report import add_sections
from flows.stages.imaging.tables import imaging_tables
from flows.stages.imaging.template_steps import BRAIN_MASK
from flows.stages.imaging.templates import REGISTRATION_GB, Space, prepare_space, space_label
from flows.study.files import write_text
from flows.study.folder import Study
from rodent_mri.quality.verdict import Finding

MASK_FILE = f"{BRAIN_MASK}.nii.gz"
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
    entries, problems = list_scans(run)
    atlas = study_atlas(run.study)
    seeds = _seeds(run, atlas)
    if atlas.is_phantom:
        refuse_real_scans(entries)
    if run.study.settings.imaging.functional.ica_denoising and not find_spec("tedana"):
        raise StudyError("`ica_denoising` needs tedana. In a clone: pip install '.[tedana]'")
    _describe_derivatives(run.study)
    anatomicals = [entry for entry in entries if not entry.scan.is_functional]
    spaces = _spaces(run, atlas, entries)
    _register_anatomicals(run, _usable(anatomicals), spaces)
    chosen = _one_per_timepoint(anatomicals)
    _measure_volumes(run, chosen, spaces)
    runs = _usable(entry for entry in entries if entry.scan.is_functional)
    _process_runs(run, runs, _usable(chosen), spaces, seeds)
    for entry, space in spaces.items():
        entry.findings += space.findings
    verdicts = {entry.scan.name: entry.verdict for entry in entries}
    problems += [Problem(name, v.reason) for name, v in verdicts.items() if v.status == "failed"]
    result = StageResult(imaging_tables(entries), problems=problems)
    add_sections(run, result, atlas, entries, spaces, seeds)
    add_pages(run, result, entries, spaces)
    result.methods += methods(run.study.settings.imaging, atlas, _usable(entries), spaces)
    analysed = {entry: spaces[entry] for entry in _usable([*chosen, *runs])}
    result.extend(make_maps(run, atlas, analysed, seeds))
    return result


def _usable(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.is_usable]


def study_atlas(study: Study) -> Atlas:
    if not (study.atlas / DESCRIPTION).is_file():
        raise StudyError(
            "The study has scans but no atlas. Set one with: rodent-pheno atlas fetch STUDY "
            "sigma-v2 (rats), or for your own: rodent-pheno atlas add STUDY "
            "--template TEMPLATE.nii.gz --labels LABELS.nii.gz --table NAMES.txt"
        )
    return load_atlas(study.atlas)


def _seeds(run: Run, atlas: Atlas) -> list[str]:
    settings = run.study.settings.imaging
    seeds, regions = settings.seeds, region_names(atlas, settings.regions)
    every = whole_atlas_labels(atlas) if settings.whole_atlas != "off" else {}
    if unknown := [seed for seed in seeds or () if seed not in regions and seed not in every]:
        raise StudyError(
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


def _spaces(run: Run, atlas: Atlas, entries: list[Entry]) -> dict[Entry, Space]:
    """The space of each scan that is still in the running."""
    by_label = defaultdict(list)
    for entry in _usable(entries):
        by_label[space_label(run, entry)].append(entry)
    spaces = {}
    for label, members in by_label.items():
        anatomicals = [entry for entry in members if not entry.scan.is_functional]
        try:
            space = prepare_space(run, atlas, label, anatomicals)
        except StudyError as error:
            for entry in members:
                entry.fail(str(error))
            continue
        for entry in members:
            spaces[entry], entry.figures["space"] = space, space.reference.label
    return spaces


def _run_steps(run: Run, title: str, steps: dict[Entry, Step]) -> None:
    for entry, done in zip(steps, run.runner.run(title, list(steps.values())), strict=True):
        entry.take(done)


def _register_anatomicals(run: Run, entries: list[Entry], spaces: dict[Entry, Space]) -> None:
    options = run.study.settings.imaging.registration
    steps = {
        entry: Step(
            f"register {entry.scan.name}",
            anatomical_steps.register_anatomical,
            {"scan": entry.scan, "reference": spaces[entry].reference, "options": options},
            writes_to=run.study.derivatives,
            isolated=True,
            memory_gb=REGISTRATION_GB,
        )
        for entry in entries
    }
    _run_steps(run, "register anatomicals", steps)


def _one_per_timepoint(anatomicals: list[Entry]) -> list[Entry]:
    """Where an animal's anatomical was repeated, the one that aligns best."""
    best: dict[tuple[str, str], Entry] = {}
    for entry in sorted(_usable(anatomicals), key=lambda entry: -entry.figures["alignment"]):
        chosen = best.setdefault((entry.animal, entry.timepoint), entry)
        if chosen is not entry:
            entry.findings.append(Finding("ok", f"{chosen.scan.name} aligns better and is used."))
    return [entry for entry in anatomicals if entry in best.values()]


def _anatomy(entry: Entry) -> functional_steps.Anatomy:
    return functional_steps.Anatomy(
        entry.files[f"{anatomical_steps.corrected_name(entry.scan)}.nii.gz"],
        entry.files[MASK_FILE],
        entry.files[anatomical_steps.warp_name(entry.scan, entry.figures["space"])],
    )


def _measure_volumes(run: Run, entries: list[Entry], spaces: dict[Entry, Space]) -> None:
    steps = {}
    for entry in entries:
        anatomy, regions = _anatomy(entry), spaces[entry].regions
        arguments = {
            "scan": entry.scan,
            "warp": anatomy.warp,
            "mask": anatomy.mask,
            "regions": regions,
        }
        name = f"measure {entry.scan.name}"
        steps[entry] = Step(
            name, anatomical_steps.measure_volumes, arguments, run.study.derivatives
        )
    _run_steps(run, "measure volumes", steps)


def _anatomical_for(entry: Entry, anatomicals: list[Entry]) -> Entry | None:
    """The session's own, or else the same animal's from another; the run's row says which."""
    space = entry.figures["space"]
    own = [a for a in anatomicals if a.animal == entry.animal and a.figures["space"] == space]
    chosen = min(own, key=lambda other: other.timepoint != entry.timepoint, default=None)
    if chosen is None:
        reason = "It has no usable anatomical, so it was registered straight to the template."
        entry.findings.append(Finding("flagged", f"{reason} Look at its overlay."))
        return None
    entry.figures["anatomical"] = chosen.scan.name
    if chosen.timepoint != entry.timepoint:
        reason = f"Its session has no usable anatomical, so {chosen.scan.name} was used."
        entry.findings.append(Finding("flagged", reason))
    elif chosen.verdict.status == "flagged":
        entry.findings.append(Finding("flagged", "Its anatomical is flagged."))
    return chosen


def _process_runs(
    run: Run,
    entries: list[Entry],
    anatomicals: list[Entry],
    spaces: dict[Entry, Space],
    seeds: list[str],
) -> None:
    settings, steps = run.study.settings.imaging, {}
    for entry in entries:
        try:
            values = np.prod(read_header(entry.scan.files[0]).shape, dtype=float)
        except AtlasError as error:
            entry.fail(str(error))
            continue
        anatomical = _anatomical_for(entry, anatomicals)
        arguments = {
            "scan": entry.scan,
            "reference": spaces[entry].reference,
            "regions": spaces[entry].regions,
            "anatomy": _anatomy(anatomical) if anatomical else None,
            "registration": settings.registration,
            "options": settings.functional,
            "seeds": seeds,
        }
        steps[entry] = Step(
            f"process {entry.scan.name}",
            functional_steps.process_run,
            arguments,
            writes_to=run.study.derivatives,
            isolated=True,
            memory_gb=0.5 + BYTES_PER_VALUE * values / 1e9,
        )
    _run_steps(run, "process functional runs", steps)
