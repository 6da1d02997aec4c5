"""A whole run: take in the inbox, go through the stages, publish the results."""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from behaviour.readers.folders import visible_files
from flows.engine.cluster import ClusterWorkers
from flows.engine.current import (
    describe_changes,
    note_outputs,
    out_of_date,
    source_name,
)
from flows.engine.manifest import Manifest
from flows.engine.publish import Draft, finish_swap, publish, run_record
from flows.engine.record import (
    RunIdentity,
    RunRecord,
)
from flows.engine.runner import AnyWorkers, Dispatch, Postponed, Runner, dispatch_in_threads
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import failure_of
from flows.engine.workers import Workers
from flows.errors import SettingError, StudyError, describe
from flows.report.page import render_report
from flows.report.planted import planted_section
from flows.stages.fits import stage as fits
from flows.stages.hierarchical import stage as hierarchical
from flows.stages.imaging import stage as imaging
from flows.stages.inputs import STAGE_INPUTS, StageName, design_inputs
from flows.stages.sessions import stage as sessions
from flows.stages.setting_faults import check_edited_analyses, check_factors, check_fits_survive
from flows.stages.statistics import stage as statistics
from flows.stages.voxelwise import stage as voxelwise
from flows.study.animals import animals_file, read_animals
from flows.study.decisions import read_decisions
from flows.study.files import files_below
from flows.study.folder import Study, open_study, run_lock
from flows.study.intake import take_inbox
from flows.study.planted import read_planted
from flows.study.settings.study import Settings
from flows.study.tables.catalogue import TABLES
from flows.study.targets import explain_target, known_targets

STAGES: dict[StageName, tuple[Callable[[Run], StageResult], ...]] = {
    "behaviour": (sessions.run_stage, fits.run_stage, hierarchical.run_stage),
    "imaging": (imaging.run_stage,),
    "statistics": (statistics.run_stage, voxelwise.run_stage),
}
# A quick run keeps what these made only while it is up to date.
SLOW: dict[Callable[[Run], StageResult], str] = {
    hierarchical.run_stage: "hierarchical fits",
    imaging.run_stage: "scans",
    voxelwise.run_stage: "voxel-wise tests",
}
# Slow to import, so the fork server does it once for all the scans' processes.
IMAGING_LIBRARIES = (
    *("ants", "numba", "matplotlib.figure"),
    *("flows.stages.imaging.steps", "flows.stages.imaging.drawings"),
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
        run.runner.note_failure(name, failure_of(error))
        result.problems.append(Problem(name, describe(error)))
        result.error = error
    return result


def _run_slow(function: Callable[[Run], StageResult], run: Run) -> StageResult:
    try:
        with run.runner.slow_work():
            return function(run)
    except Postponed:
        return StageResult(postponed=[SLOW[function]])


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

    With `only`, the other stages keep their results for as long as those are still true. An
    `unattended` run can start while a file is being copied in, so it leaves the inbox's newest
    files alone.
    """
    study, identity = open_study(folder), identity or RunIdentity()
    wanted = set(STAGES if only is None else [only] if isinstance(only, str) else only)
    if unknown := wanted - STAGES.keys():
        raise StudyError(f"There is no stage {min(unknown)!r}. Choose from {', '.join(STAGES)}.")
    in_use = replace(study, settings=study.settings.quick()) if identity.quick else study
    with run_lock(study), _runner(in_use, dispatch) as runner:
        runner.quick = identity.quick
        refused = _empty_inbox(study, unattended)
        # Inputs are noted before they are read, so that an edit during the run shows afterwards.
        inputs = {name: declare(study) for name, declare in STAGE_INPUTS.items()}
        inputs["study"] = replace(design_inputs(study), data=list(refused))
        draft = Draft(study, runner, inputs)
        run = Run(in_use, runner, read_decisions(study), design_tables(study))
        draft.begin("study")
        draft.add("study", StageResult(dict(run.tables), problems=list(refused.values())))
        for name in STAGES:
            # Behaviour is quick, and statistics would be wrong without an exclusion made since.
            is_needed = name in wanted or (name == "behaviour" and "statistics" in wanted)
            if name not in wanted and draft.keep(name):
                run.tables.update(draft.results[name].tables)
            elif is_needed:
                _redo_stage(name, run, draft, call_stage, study.settings)
            elif identity.quick or ((last := draft.published(name)) and last.is_old):
                draft.keep_as_old(name)
            if name == "behaviour":
                check_factors(run)
        if all(
            name in draft.records and not draft.records[name].is_old
            for name in STAGES
            if inputs[name]
        ):
            draft.records["study"].problems += _idle_decisions(run)
        if (planted := read_planted(study)) is not None:
            draft.records["study"].sections.append(planted_section(planted, run.tables))
        record = run_record(in_use, draft.records, identity)
        check_fits_survive(draft.earlier, record)
        check_edited_analyses(run, draft.earlier, record)
        reasons = describe_changes(out_of_date(study, STAGE_INPUTS, record))
        report = partial(render_report, record, draft.tables, reasons)
        publish(study, record, draft.tables, draft.files, report)
        if wanted == STAGES.keys():
            note_outputs(study)
    return RunSummary(record, study.results / "report.html", runner.computed, runner.reused)


def _redo_stage(
    name: StageName,
    run: Run,
    draft: Draft,
    call_stage: Callable[[StageName, Run], StageResult],
    settings: Settings,
) -> None:
    """Add a stage's new results to the draft or, if it cannot make them, its last ones.

    `settings` are the study's own, of which a quick run uses only part.
    """
    behaviour = draft.records.get("behaviour")
    if name == "statistics" and behaviour and behaviour.is_old and draft.keep_as_old(name):
        return
    draft.begin(name)
    result = call_stage(name, run)
    if isinstance(result.error, SettingError):
        raise result.error
    if name == "behaviour" and run.study.settings.fitting != settings.fitting:
        result.postponed.append("model recovery")
    if name == "imaging":  # It builds the template that it then uses.
        result.also_wrote += files_below(run.study.template)
    last = draft.published(name)
    loses_tables = last and set(last.tables) - result.tables.keys()
    has_failed = result.error or (run.runner.machine_faults and loses_tables)
    if has_failed and draft.keep_as_old(name, result):
        for table in result.tables:
            del run.tables[table]
    else:
        draft.add(name, result)


def _empty_inbox(study: Study, unattended: bool) -> dict[Path, Problem]:
    """Take in the inbox, and return the files that were refused."""
    verdicts = take_inbox(study, study.settings.service.inbox_wait_seconds if unattended else None)
    reasons = {each.name: each.detail for each in verdicts if each.outcome == "refused"}
    return {
        path: Problem(source_name(study, path), reasons[path.name])
        for path in visible_files(study.inbox)
        if path.name in reasons
    }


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
        manifest = stack.enter_context(closing(Manifest(study.manifest, study.root)))
        cluster, how = study.settings.cluster, (study.settings.workers, study.scratch, preload)
        workers: AnyWorkers = ClusterWorkers(cluster, *how) if cluster.dask else Workers(*how)
        stack.callback(workers.close)
        yield Runner(manifest, workers, error_log, dispatch)
