"""The maps that voxel-wise tests read, and each run's specificity class."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from atlases.atlas import Atlas
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step, StepResult
from flows.report.content import Block, Section, Text, listing
from flows.stages.figures import Plot, draw
from flows.stages.imaging import map_steps as steps
from flows.stages.imaging.anatomical_steps import warp_name
from flows.stages.imaging.functional_steps import seed_map_name
from flows.stages.imaging.register import Entry
from flows.stages.imaging.template_steps import ATLAS_WARP, BRAIN_MASK, LABELS
from flows.stages.imaging.templates import ATLAS, Space
from rodent_mri.connectivity.specificity import CLASSES, PUBLISHED_SPECIFIC, classify, place_cubes
from rodent_mri.derivatives import Derivatives
from rodent_mri.registration.transform import Transform, read_warp

SERIES_GB = 1.0


def make_maps(
    run: Run, atlas: Atlas, spaces: Mapping[Entry, Space], seeds: Sequence[str]
) -> StageResult:
    """`spaces` holds the scans that are analysed."""
    result, specificity, blocks = StageResult(), [], list[Block]()
    by_label = {space.reference.label: space for space in spaces.values()}
    for label, space in by_label.items():
        entries = [entry for entry in spaces if spaces[entry].reference.label == label]
        runs = [entry for entry in entries if entry.scan.is_functional]
        _map_jacobians(run, result, [entry for entry in entries if entry not in runs], space)
        specificity += _regress_seeds(run, result, atlas, runs, space, seeds)
        if run.study.settings.imaging.networks and runs:
            blocks += _regress_networks(run, result, runs, space)
    result.tables["spaces"] = pd.DataFrame([_space_row(run, space) for space in by_label.values()])
    result.tables["maps"] = pd.DataFrame([row for e in spaces for row in _map_rows(run, e, seeds)])
    if specificity:
        result.tables["specificity"] = pd.DataFrame(specificity)
        blocks = [*_describe_specificity(result.tables["specificity"]), *blocks]
    if blocks:
        result.sections.append(Section(title="Networks", blocks=blocks))
    return result


def _run_steps(
    run: Run, result: StageResult, title: str, jobs: Mapping[Entry, Step]
) -> dict[Entry, StepResult]:
    """Those that succeed. A scan that lacks a map is still good for everything else."""
    finished = {}
    for entry, done in zip(jobs, run.runner.run(title, list(jobs.values())), strict=True):
        if done.error:
            result.problems.append(Problem(jobs[entry].name, done.error))
        else:
            entry.take(StepResult(files=done.files))
            finished[entry] = done
    return finished


def _map_jacobians(run: Run, result: StageResult, entries: list[Entry], space: Space) -> None:
    jobs = {
        entry: Step(
            f"map the Jacobian of {entry.scan.name}",
            steps.map_jacobian,
            {
                "scan": entry.scan,
                "warp": entry.files[warp_name(entry.scan, space.reference.label)],
                "view": entry.files[f"{BRAIN_MASK}.nii.gz"],
                "reference": space.reference,
                "options": run.study.settings.imaging.functional,
            },
            run.study.derivatives,
        )
        for entry in entries
    }
    _run_steps(run, result, "map Jacobians", jobs)


def _regress_seeds(
    run: Run,
    result: StageResult,
    atlas: Atlas,
    entries: list[Entry],
    space: Space,
    seeds: Sequence[str],
) -> list[dict[str, object]]:
    """The rows of the specificity table."""
    label = space.reference.label
    warp = _template_files(run, label).path(f"from-{label}_{ATLAS_WARP}")
    shared = {
        "reference": space.reference,
        "options": run.study.settings.imaging.functional,
        "regions": space.regions,
        "seeds": seeds,
        "cubes": place_cubes(atlas, Transform(np.eye(4)) if label == ATLAS else read_warp(warp)),
    }
    jobs = {e: _series_step(run, e, "seeds", steps.regress_seeds, shared) for e in entries}
    return [
        _keys(entry)
        | {"homotopic_r": done.value[0], "cingulate_r": done.value[1]}
        | {"class": classify(*done.value)}
        for entry, done in _run_steps(run, result, "regress seeds", jobs).items()
        if done.value
    ]


def _regress_networks(
    run: Run, result: StageResult, entries: list[Entry], space: Space
) -> list[Block]:
    label, count = space.reference.label, run.study.settings.imaging.networks
    arguments = {"runs": [_cleaned(entry) for entry in entries], "count": count, "label": label}
    name = f"find networks in {label}"
    step = Step(name, steps.find_networks, arguments, run.study.derivatives, True, 2 * SERIES_GB)
    if (found := run.runner.run_one(step)).error:
        result.problems.append(Problem(name, str(found.error)))
        return []
    shared = {"reference": space.reference, "networks": next(iter(found.files.values()))}
    jobs = {e: _series_step(run, e, "networks", steps.regress_networks, shared) for e in entries}
    _run_steps(run, result, "regress networks", jobs)
    result.methods.append(
        f"{count} networks were found by spatial ICA (FastICA) of {len(entries)} variance-"
        "normalised runs, concatenated in time, and fitted to each run by dual regression."
    )
    caption = (
        f"The group ICA's networks on the template {label}. Their numbers can change when scans "
        "are added, so check any `of` in study.toml against this figure."
    )
    plot = Plot(f"networks-{label}", caption, steps.draw_networks, shared)
    return draw(run, result, "draw networks", [plot])


def _series_step(
    run: Run, entry: Entry, what: str, function: Callable[..., Any], shared: Mapping[str, Any]
) -> Step:
    arguments = {"scan": entry.scan, "run": _cleaned(entry), **shared}
    name = f"regress the {what} of {entry.scan.name}"
    return Step(name, function, arguments, run.study.derivatives, memory_gb=SERIES_GB)


def _cleaned(entry: Entry) -> steps.Cleaned:
    space = f"space-{entry.figures['space']}"
    return steps.Cleaned(
        entry.files[f"{space}_desc-denoised_bold.nii.gz"],
        entry.files[f"{space}_{BRAIN_MASK}.nii.gz"],
    )


def _template_files(run: Run, label: str) -> Derivatives:
    return Derivatives.of_template(label, run.study.derivatives)


def _keys(entry: Entry) -> dict[str, object]:
    return {"scan": entry.scan.name, "animal": entry.animal, "timepoint": entry.timepoint}


def _in_study(run: Run, path: Path) -> str:
    return path.relative_to(run.study.root).as_posix()


def _space_row(run: Run, space: Space) -> dict[str, str]:
    label = space.reference.label
    own = _template_files(run, label).path(f"{LABELS}.nii.gz")
    labels = run.study.atlas / "labels.nii.gz" if label == ATLAS else own
    paths = {"image": space.reference.image, "mask": space.reference.mask, "labels": labels}
    return {"space": label} | {name: _in_study(run, path) for name, path in paths.items()}


def _map_rows(run: Run, entry: Entry, seeds: Sequence[str]) -> Iterator[dict[str, object]]:
    space, networks = entry.figures["space"], range(1, run.study.settings.imaging.networks + 1)
    names = [
        ("jacobian", None, steps.jacobian_name(space)),
        *(("seed", seed, seed_map_name(space, seed)) for seed in seeds),
        *(("dual_regression", seed, steps.regression_name(space, seed)) for seed in seeds),
        *(("network", str(number), steps.network_name(space, number)) for number in networks),
    ]
    for kind, of, name in names:
        if path := entry.files.get(f"{name}.nii.gz"):
            file = {"file": _in_study(run, path), "sha256": run.runner.file_digest(path)}
            yield _keys(entry) | {"kind": kind, "of": of, "space": space} | file


def _describe_specificity(table: pd.DataFrame) -> list[Block]:
    counts = table["class"].value_counts().reindex(CLASSES, fill_value=0)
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
