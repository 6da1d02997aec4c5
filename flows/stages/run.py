"""A whole run: take in the inbox, go through the stages, publish the results."""

import shutil
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from flows.engine.cluster import ClusterWorkers
from flows.engine.manifest import Manifest
from flows.engine.publish import finish_swap, publish
from flows.engine.record import (
    Part,
    RunIdentity,
    RunRecord,
    carry_over,
    now,
    read_record,
)
from flows.engine.runner import AnyWorkers, Dispatch, Postponed, Runner, dispatch_in_threads
from flows.engine.sources import data_sources, inputs_digest, small_sources
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.workers import Workers
from flows.errors import USER_ERRORS, describe
from flows.report.content import Section, Text
from flows.report.planted import planted_section
from flows.stages.fits import stage as fits
from flows.stages.hierarchical import stage as hierarchical
from flows.stages.imaging import stage as imaging
from flows.stages.sessions import stage as sessions
from flows.stages.statistics import stage as statistics
from flows.stages.voxelwise import stage as voxelwise
from flows.study.animals import animals_file, read_animals
from flows.study.decisions import read_decisions
from flows.study.folder import Study, open_study, run_lock
from flows.study.intake import take_inbox
from flows.study.planted import read_planted
from flows.study.tables.catalogue import TABLES
from flows.study.targets import explain_target, known_targets

StageName = Literal["behaviour", "imaging", "statistics"]
STAGES: dict[StageName, tuple[Callable[[Run], StageResult], ...]] = {
    "behaviour": (sessions.run_stage, fits.run_stage, hierarchical.run_stage),
    "imaging": (imaging.run_stage,),
    "statistics": (statistics.run_stage, voxelwise.run_stage),
}
# A quick run keeps what these made only while it is up to date.
SLOW: dict[Callable[[Run], StageResult], str] = {
    hierarchical.run_stage: "Hierarchical fits",
    imaging.run_stage: "Scans",
    voxelwise.run_stage: "Voxel-wise tests",
}
# Slow to import, so the fork server does it once for all the scans' processes.
IMAGING_LIBRARIES = (
    *("ants", "numba", "matplotlib.figure"),
    *("flows.stages.imaging.functional_steps", "flows.stages.imaging.anatomical_steps"),
)


@dataclass(frozen=True)
class RunSummary:
    record: RunRecord
    report: Path
    computed: list[str]
    """The steps that had to be run."""
    reused: int


def run_stage(name: StageName, run: Run) -> StageResult:
    """Run one stage and add its tables to `run`. If it fails, the other stages still run."""
    result = StageResult()
    try:
        for function in STAGES[name]:
            part = _run_slow(function, run) if function in SLOW else function(run)
            part.tables = {key: TABLES[key].conform(frame) for key, frame in part.tables.items()}
            run.tables.update(part.tables)
            result.extend(part)
    except Exception as error:
        if not isinstance(error, USER_ERRORS):
            run.runner.log_traceback(name, traceback.format_exc())
        result.problems.append(Problem(name, describe(error)))
    return result


def _run_slow(function: Callable[[Run], StageResult], run: Run) -> StageResult:
    try:
        with run.runner.slow_work():
            return function(run)
    except Postponed:
        note = Text(text="These are out of date, and wait for the next whole run.", warning=True)
        return StageResult(sections=[Section(title=SLOW[function], blocks=[note])])


def run_study(
    folder: str | Path,
    only: StageName | Collection[StageName] | None = None,
    *,
    identity: RunIdentity | None = None,
    unattended: bool = False,
    dispatch: Dispatch = dispatch_in_threads,
    call_stage: Callable[[StageName, Run], StageResult] = run_stage,
) -> RunSummary:
    """Bring a study's results up to date. The Prefect flow passes `dispatch` and `call_stage`.

    With `only`, the other stages' results are kept from the run that made them, unless their
    settings, decisions or tables have since changed. An `unattended` run can start while a file
    is being copied in, so it leaves the inbox's newest files alone.
    """
    study, identity = open_study(folder), identity or RunIdentity()
    if identity.quick:
        study = replace(study, settings=study.settings.quick())
    wanted = set(STAGES if only is None else [only] if isinstance(only, str) else only)
    edited = small_sources(study)
    with open_run(study, dispatch) as run:
        run.runner.quick = identity.quick
        taken = take_inbox(study, study.settings.service.inbox_wait_seconds if unattended else None)
        problems = [Problem(f"inbox/{v.name}", v.detail) for v in taken if v.outcome == "refused"]
        parts = {"study": Part.new(StageResult(dict(run.tables), problems=problems))}
        earlier = read_record(study) if only else None
        for name in STAGES:
            inputs = inputs_digest(name, run, None if name in wanted else study)
            kept = None if name in wanted else carry_over(study, earlier, name, inputs)
            # Behaviour is quick, and statistics would be wrong without an exclusion made since.
            is_outdated = name == "behaviour" and not kept and "statistics" in wanted
            if name in wanted or is_outdated:
                result = call_stage(name, run)
                if name == "imaging":
                    inputs = inputs_digest(name, run, None)
                parts[name] = Part(result, now(), inputs, edited | data_sources(name, run))
            elif kept:
                parts[name] = kept
                run.tables.update(kept.result.tables)
        if parts.keys() >= STAGES.keys():
            parts["study"].result.problems += _idle_decisions(run)
        if (planted := read_planted(study)) is not None:
            parts["study"].result.sections.append(planted_section(planted, run.tables))
        record = publish(study, parts, identity)
    return RunSummary(record, study.results / "report.html", run.runner.computed, run.runner.reused)


def design_tables(study: Study) -> dict[str, pd.DataFrame]:
    """The `animals` and `timepoints` tables."""
    timepoints = [{"timepoint": t.name, **t.factors} for t in study.settings.timepoints]
    tables = {
        "animals": read_animals(animals_file(study), study.settings),
        "timepoints": pd.DataFrame(timepoints),
    }
    return {name: TABLES[name].conform(frame) for name, frame in tables.items()}


def _idle_decisions(run: Run) -> list[Problem]:
    """A decision whose target is gone no longer keeps anything out, and must not pass unseen."""
    known = known_targets(run.tables)
    idle = sorted(run.decisions.targets - known)
    advice = " Decide again under its present name, and lift this one with `rodent-pheno include`."
    return [Problem("decisions.csv", explain_target(target, known) + advice) for target in idle]


@contextmanager
def open_run(study: Study, dispatch: Dispatch = dispatch_in_threads) -> Iterator[Run]:
    """Lock the study, and read the inputs that hold for the whole run."""
    with run_lock(study), _runner(study, dispatch) as runner:
        yield Run(study, runner, read_decisions(study), design_tables(study))


@contextmanager
def _runner(study: Study, dispatch: Dispatch) -> Iterator[Runner]:
    finish_swap(study)
    shutil.rmtree(study.scratch, ignore_errors=True)
    study.scratch.mkdir(parents=True)
    error_log = study.state / "errors.log"
    error_log.unlink(missing_ok=True)
    preload = IMAGING_LIBRARIES if any(study.bids.glob("sub-*")) else ()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, study.scratch, ignore_errors=True)
        stack.callback(finish_swap, study)
        manifest = stack.enter_context(closing(Manifest(study.state / "manifest.db", study.root)))
        cluster, how = study.settings.cluster, (study.settings.workers, study.scratch, preload)
        workers: AnyWorkers = ClusterWorkers(cluster, *how) if cluster.dask else Workers(*how)
        stack.callback(workers.close)
        yield Runner(manifest, workers, error_log, dispatch)
