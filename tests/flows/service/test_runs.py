"""What the service asks of a run: quick updates, recovery, and other machines."""

import errno
import os
import pickle
import shutil
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster

from flows.engine.cluster import ClusterWorkers, slurm_cluster
from flows.engine.record import RunIdentity, read_record
from flows.engine.stage import StageResult
from flows.engine.step import Step
from flows.engine.workers import DIED, usable_memory_gb
from flows.errors import StudyError
from flows.service.trigger import unpublished
from flows.stages import run as runs
from flows.stages.run import run_study
from flows.stages.status import study_status
from flows.study.decisions import record_decision
from flows.study.files import sha256_of
from flows.study.folder import open_study
from flows.study.settings.service import ClusterSettings
from flows.study.tables.catalogue import TABLES
from flows.web.results import open_result
from tests.flows import step_functions
from tests.flows.service.lab import small_study

ON_UPLOAD = ("behaviour", "statistics")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A study whose imaging is one scan with one slow step, and which has nothing else."""

    def imaging(run):
        run.runner.run("slow", [Step("slow", step_functions.process_id, {})])
        columns = [column.name for column in TABLES["scans"].columns if not column.optional]
        scans = pd.DataFrame([{"scan": "s1", "animal": "R01"}], columns=columns)
        return StageResult({"scans": scans})

    monkeypatch.setitem(runs.STAGES, "imaging", (imaging,))
    monkeypatch.setitem(runs.STAGES, "statistics", (lambda run: StageResult(),))
    monkeypatch.setitem(runs.SLOW, imaging, "scans")
    study = small_study(tmp_path / "study")
    (study.bids / "sub-R01").mkdir(parents=True)
    return study


def quick(study, stages=ON_UPLOAD):
    return run_study(study.root, stages, identity=RunIdentity(quick=True))


def test_a_quick_run_uses_slow_work_only_if_it_is_up_to_date(study):
    postponed = quick(study, None)
    assert postponed.computed == []
    assert "a quick update left out: scans" in postponed.report.read_text(encoding="utf-8")
    assert run_study(study.root).computed == ["slow"]
    assert quick(study, None).record.stages["imaging"].tables == ["scans"]


def test_scans_stay_current_until_a_decision_touches_them(study):
    run_study(study.root)
    record_decision(study, "exclude", "R02", "it has no scan")
    quick(study)
    assert study_status(study).is_current
    record_decision(study, "exclude", "R01", "it has one")
    assert quick(study).record.stages["imaging"].is_old
    assert "scans" in study_status(study).out_of_date_tables


def test_results_name_their_inputs_and_a_refused_file_starts_no_second_run(study):
    with (study.root / "study.toml").open("a") as settings:
        settings.write("inbox_wait_seconds = 0")
    (study.inbox / "junk.csv").write_text("junk")
    record = run_study(study.root, ON_UPLOAD).record
    sources = record.stages["statistics"].sources
    assert sources["animals.csv"] == sha256_of(study.root / "animals.csv")
    assert unpublished(open_study(study.root)) == set()


def test_a_kill_between_the_swaps_two_renames_loses_no_results(study):
    run_id = run_study(study.root).record.run.id
    shutil.copytree(study.results, study.scratch / "results")
    study.results.rename(study.scratch / "results-replaced")
    file, record = open_result(study, "scans.csv")
    with file:
        assert b"s1" in file.read() and record.run.id == run_id
    assert "imaging" in quick(study).record.stages


def test_a_full_disk_leaves_the_last_results_and_the_next_run_recovers(study, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    first = quick(study).record
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", full)
        quick(study)
    assert read_record(study) == first
    assert quick(study).record == read_record(study) != first


def test_steps_that_failed_for_want_of_disk_ask_for_another_run(study, monkeypatch):
    def full(run):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setitem(runs.STAGES, "statistics", (full,))
        quick(study)
    assert unpublished(study)
    quick(study)
    assert not unpublished(study)


def test_on_dask_a_step_that_dies_fails_alone_and_other_code_is_refused(tmp_path, monkeypatch):
    steps = [
        Step(fate, step_functions.meet_fate, {"fate": fate, "number": 4}, tmp_path / "out")
        for fate in ("live", "die")
    ]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        settings = ClusterSettings(dask=cluster.scheduler_address)
        with closing(ClusterWorkers(settings, 0, tmp_path, ())) as workers:
            assert workers.count == 1
            good, bad = workers.execute(steps)
            assert (pickle.loads(good.pickled_value), bad) == (4, DIED)
            monkeypatch.setattr("flows.engine.cluster.program_digest", lambda: "newer")
            with pytest.raises(StudyError, match="another version"):
                workers.execute(steps[:1])


def test_a_slurm_job_asks_for_what_the_study_says(tmp_path):
    options = {"queue": "short", "cores": 8, "scheduler_options": {}}
    settings = ClusterSettings(dask="slurm").model_copy(update={"slurm": options})
    options["scheduler_options"] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    (tmp_path / "scratch").mkdir()
    with slurm_cluster(settings, tmp_path / "scratch") as cluster:
        script = cluster.job_script()
    for wanted in (
        "#SBATCH -p short",
        "--cpus-per-task=8",
        "tls://127.0.0.1",
        "--tls-cert",
        "--lifetime 13680s",
    ):
        assert wanted in script


def test_a_job_that_slurm_refuses_ends_the_wait(tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 'invalid partition specified' >&2; exit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    local = {"scheduler_options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}}
    settings = ClusterSettings(dask="slurm").model_copy(update={"slurm": local})
    with (
        closing(ClusterWorkers(settings, 0, tmp_path, ())) as workers,
        pytest.raises(StudyError, match="invalid partition"),
    ):
        assert workers.count


def test_inside_a_slurm_job_memory_is_the_jobs(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert usable_memory_gb() == pytest.approx(0.1048576)
