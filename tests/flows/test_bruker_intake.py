"""`add` with ParaVision folders."""

import numpy as np

from flows.cli.app import main
from flows.study.files import visible_files
from tests.flows.studies import make_study
from tests.rodent_mri.bruker_folders import write_scan

TIMEPOINTS = '[[timepoints]]\nname = "pre"\nlast_day = 2026-03-31\n[[timepoints]]\nname = "post"\n'


def scanner_folder(folder, subject):
    pixels = np.random.default_rng(0).uniform(1, 100, (16, 12, 5, 2, 20))
    write_scan(folder / "1", pixels[:, :, :3, :1, :1], subject=subject, sequence="Bruker:FLASH")
    write_scan(folder / "4", pixels[..., :1, :1], subject=subject, sequence="RARE", echo_ms=(36,))
    write_scan(folder / "10", pixels, subject=subject, echo_ms=(8, 20))
    return str(folder)


def images(study):
    return [path.name for path in visible_files(study.bids) if path.suffix == ".gz"]


def test_scans_get_their_animal_and_time_point_from_the_headers_and_count_once(tmp_path, capsys):
    study = make_study(tmp_path / "study", TIMEPOINTS)
    folder = scanner_folder(tmp_path / "20260313_rat", "007")
    assert main(["add", str(study.root), folder]) == 0
    assert "20260313_rat/1: passed over" in capsys.readouterr().err
    assert images(study) == [
        "sub-007_ses-pre_run-4_T2w.nii.gz",
        "sub-007_ses-pre_task-rest_run-10_echo-1_bold.nii.gz",
        "sub-007_ses-pre_task-rest_run-10_echo-2_bold.nii.gz",
    ]
    assert main(["add", str(study.root), folder]) == 0
    assert capsys.readouterr().err.count("already here") == 2


def test_a_console_id_that_is_no_animal_is_refused_until_the_user_names_one(tmp_path, capsys):
    study = make_study(tmp_path / "study", TIMEPOINTS)
    folder = scanner_folder(tmp_path / "scans", "8")
    assert main(["add", str(study.root), folder]) == 1
    assert "The nearest ID is '008'" in capsys.readouterr().err
    assert images(study) == []
    assert main(["add", str(study.root), folder, "--animal", "008", "--timepoint", "Post"]) == 0
    assert images(study)[0] == "sub-008_ses-post_run-4_T2w.nii.gz"
