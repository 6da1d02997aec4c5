"""`run` may stop early only if nothing that a run reads or writes was touched."""

import os
import shutil

import pytest

from flows.engine.seal import inputs_stamp, is_sealed, seal
from flows.engine.sources import small_sources
from flows.study.folder import open_study

FILES = [
    *("study/animals.csv", "study/raw/a/day.csv", "study/.mine/scores.csv", "study/template/t.nii"),
    *("study/derivatives/x.png", "study/results/fits.csv"),
    *("scans/sub-1/anat/t.nii", "doses.csv", "mine.py", "linked/labels.nii"),
]
SETTINGS = 'bids_folder = "../scans"\n[sessions]\nfactor_table = "../doses.csv"\n'
SETTINGS += '[fitting]\nmodels = ["../mine.py:LEAKY"]\n'


@pytest.fixture
def study(tmp_path):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("1")
    (tmp_path / "study/atlas").symlink_to(tmp_path / "linked")
    (tmp_path / "study/study.toml").write_text(SETTINGS)
    study = open_study(tmp_path / "study")
    seal(study, inputs_stamp(study))
    assert holds(study)
    return study


def holds(study):
    return is_sealed(study, inputs_stamp(study))


@pytest.mark.parametrize("name", FILES)
def test_an_edit_breaks_it_even_with_the_old_size_and_time(study, name):
    path = study.root.parent / name
    before = path.stat()
    path.write_text("2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not holds(study)


@pytest.mark.parametrize("folder", ["template", "derivatives", "results", "raw", ".state"])
def test_a_deleted_folder_breaks_it(study, folder):
    shutil.rmtree(study.root / folder)
    assert not holds(study)


def test_an_edit_during_the_run_breaks_it(study):
    before = inputs_stamp(study)
    study.decisions.write_text("target,action\n")
    seal(study, before)
    assert not holds(study)


def test_a_new_library_breaks_it(study, tmp_path, monkeypatch):
    (tmp_path / "numpy-9.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert not holds(study)


def test_it_never_holds_with_a_link_to_a_folder_above(study):
    (study.root / "bids").symlink_to(study.root.parent)
    seal(study, inputs_stamp(study))
    assert not holds(study)


def test_status_and_the_seal_watch_the_same_files_of_ones_own(study):
    assert {"../mine.py", "../doses.csv"} <= small_sources(study).keys()
