"""What counts as out of date, and when `run` may stop early. The stages here do no real work."""

import os
import shutil

import pandas as pd
import pytest

from flows.engine import current
from flows.engine.stage import StageResult
from flows.stages import inputs
from flows.stages import run as runs
from flows.stages.status import study_status
from flows.study.folder import open_study
from flows.study.settings.study import Settings

FILES = {
    "study/raw/a/day.csv": {"behaviour", "statistics"},
    "study/protocols/ours.toml": {"behaviour", "statistics"},
    "study/.mine/scores.csv": {"statistics"},
    "study/template/t.nii": {"imaging", "statistics"},
    "scans/sub-1/anat/t.nii": {"imaging", "statistics"},
    "scans/T2w.json": {"imaging", "statistics"},
    "linked/labels.nii": {"imaging", "statistics"},
    "doses.csv": {"behaviour", "statistics"},
    "mine.py": {"behaviour", "statistics"},
    "imported.py": {"behaviour", "statistics"},
}
OUTPUTS = ["study/derivatives/x.png", "study/results/animals.csv"]
SETTINGS = """bids_folder = "../scans"
[sessions]
factor_table = "../doses.csv"
[fitting]
models = ["../mine.py:LEAKY"]
[[statistics.analyses]]
name = "own"
table = ".mine/scores.csv"
formula = "sex"
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    def behaviour(run):
        return StageResult({"files": pd.DataFrame()}, also_read=[tmp_path / "imported.py"])

    monkeypatch.setitem(runs.STAGES, "behaviour", (behaviour,))
    monkeypatch.setitem(runs.STAGES, "imaging", (lambda _: StageResult({"scans": pd.DataFrame()}),))
    monkeypatch.setitem(runs.STAGES, "statistics", (lambda _: StageResult(),))
    monkeypatch.setattr(runs, "take_inbox", lambda *_: [])
    for name in (*FILES, *OUTPUTS):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("1")
    (tmp_path / "study/atlas").symlink_to(tmp_path / "linked")
    (tmp_path / "study/study.toml").write_text(SETTINGS)
    (tmp_path / "study/animals.csv").write_text("animal,weight\n1,300\n2,310\n")
    runs.run_study(tmp_path / "study")
    study = open_study(tmp_path / "study")
    assert may_stop_early(study)
    return study


def may_stop_early(study):
    return current.needs_no_run(open_study(study.root), inputs.STAGE_INPUTS)


def behind(study):
    return {change.stage for change in study_status(open_study(study.root)).changes}


def edit_unseen(path):
    """An edit that keeps the file's size and time."""
    before = path.stat()
    path.write_text("2" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", FILES)
def test_an_edit_outdates_just_the_stages_that_rest_on_the_file(study, name):
    edit_unseen(study.root.parent / name)
    assert behind(study) == FILES[name]
    assert not may_stop_early(study)


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_altered_output_needs_a_run(study, name):
    edit_unseen(study.root.parent / name)
    assert not may_stop_early(study)


@pytest.mark.parametrize("folder", ["template", "derivatives", "results", "raw", ".state"])
def test_a_deleted_folder_needs_a_run(study, folder):
    shutil.rmtree(study.root / folder)
    assert not may_stop_early(study)


def test_a_touch_a_comment_or_the_schedule_outdates_nothing(study):
    (study.root / "animals.csv").touch()
    (study.root / "study.toml").write_text(f'# Ours\n{SETTINGS}[service]\nschedule = ""\n')
    assert may_stop_early(study)


def test_an_edit_during_the_run_shows_after_it(study, monkeypatch):
    def statistics(run):
        (study.root / "animals.csv").write_text("animal\n1\n")
        return StageResult()

    monkeypatch.setitem(runs.STAGES, "statistics", (statistics,))
    report = runs.run_study(study.root).report.read_text(encoding="utf-8")
    assert behind(study) == {"study", "behaviour", "statistics"}
    assert "out of date: animals.csv was edited" in report


def test_another_version_of_the_program_outdates_all_but_drops_nothing(study, monkeypatch):
    monkeypatch.setattr(current, "program_digest", lambda: "newer")
    assert behind(study) == set(inputs.STAGE_INPUTS)
    assert "imaging" in runs.run_study(study.root, "behaviour").record.stages
    assert "imaging" in behind(study)


def test_new_scans_stay_in_view_through_runs_of_the_other_stages(study):
    (study.bids / "sub-2").mkdir()
    (study.bids / "sub-2/t.nii").write_text("1")
    for only in ("behaviour", "statistics"):
        assert "imaging" in runs.run_study(study.root, only).record.stages
        assert study_status(study).reasons == ["scan files not yet read: 1"]
        assert behind(study) == {"imaging", "statistics"}


def test_statistics_never_see_the_scans_of_another_atlas(study):
    edit_unseen(study.atlas / "labels.nii")
    assert "imaging" not in runs.run_study(study.root, "statistics").record.stages
    assert behind(study) == {"imaging", "statistics"}


def test_a_new_weight_leaves_the_scans_current_but_a_lost_animal_does_not(study):
    (study.root / "animals.csv").write_text("animal,weight\n1,305\n2,310\n")
    assert "imaging" not in behind(study)
    (study.root / "animals.csv").write_text("animal,weight\n2,310\n")
    assert "imaging" in behind(study)


def test_a_link_to_a_folder_above_ends_the_walk(study):
    (study.bids / "sub-1/up").symlink_to(study.bids)
    assert may_stop_early(study)


def test_every_setting_is_an_input_of_a_stage_or_cannot_change_a_result(study):
    declared = {key for each in inputs.STAGE_INPUTS.values() for key in each(study).settings}
    assert set(Settings.model_fields) - declared == {"format", "workers", "service", "cluster"}
