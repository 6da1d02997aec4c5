"""`add` with ParaVision folders."""

import json
import shutil

import numpy as np
import pytest

from behaviour.readers.folders import visible_files
from flows.cli.app import main
from flows.errors import StudyError
from flows.study.bruker_intake import ScanLabels, add_bruker
from tests.flows.studies import make_study
from tests.rodent_mri.bruker_folders import write_scan

TIMEPOINTS = '[[timepoints]]\nname = "pre"\nlast_day = 2026-03-31\n[[timepoints]]\nname = "post"\n'


def scanner_folder(folder, subject):
    data = np.random.default_rng(0).uniform(1, 100, (16, 12, 5, 2, 20))
    write_scan(folder / "1", data[:, :, :3, :1, :1], subject=subject, sequence="Bruker:FLASH")
    write_scan(folder / "4", data[..., :1, :1], subject=subject, sequence="RARE", echo_ms=(36,))
    write_scan(folder / "10", data, subject=subject, echo_ms=(8, 20))
    return str(folder)


def pixels(seed, repetitions=20):
    return np.random.default_rng(seed).uniform(1, 100, (16, 12, 5, 1, repetitions))


def add(study, path, *tasks, timepoint=None):
    verdicts = add_bruker(study, path, ScanLabels(None, timepoint, tasks))
    return {verdict.name.split("/", 1)[-1]: verdict for verdict in verdicts}


def outcomes(verdicts):
    return {name: verdict.outcome for name, verdict in verdicts.items()}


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


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "study")


def test_of_several_series_none_is_rest_until_the_user_says_so(study, tmp_path):
    for number, name in ((5, "EPI"), (6, "EPI"), (7, "EPI_opto_10Hz")):
        write_scan(tmp_path / f"rat/{number}", pixels(number), VisuAcquisitionProtocol=f"<{name}>")
    unnamed = add(study, tmp_path / "rat")
    assert set(outcomes(unnamed).values()) == {"refused"}
    assert "--task 6=rest" in unnamed["6"].detail
    slip = add(study, tmp_path / "rat", "rest", "8=paw", "*opto*=opto")
    assert list(outcomes(slip).values()) == ["refused", "refused", "refused", "accepted"]
    words = ["add", str(study.root), str(tmp_path / "rat"), "--task", "rest", "--task", "6=paw"]
    assert main([*words, "--task", "7=opto"]) == 0
    tasks = ["task-opto_run-7", "task-paw_run-6", "task-rest_run-5"]
    assert images(study) == [f"sub-007_{task}_bold.nii.gz" for task in tasks]
    sidecar = study.bids / "sub-007/func/sub-007_task-paw_run-6_bold.json"
    assert json.loads(sidecar.read_text())["TaskName"] == "paw"
    assert set(outcomes(add(study, tmp_path / "rat")).values()) == {"already here"}
    assert "already here as sub-007_task-paw" in add(study, tmp_path / "rat", "rest")["6"].detail
    assert len(images(study)) == 3


def test_a_lone_series_is_not_rest_if_its_name_or_an_earlier_one_casts_doubt(study, tmp_path):
    write_scan(tmp_path / "rat/5", pixels(5), VisuAcquisitionProtocol="<EPI_forepaw>")
    write_scan(tmp_path / "rat/6", pixels(6))
    write_scan(tmp_path / "rat/7", pixels(7))
    found = [add(study, tmp_path / "rat" / number)[number] for number in "567"]
    assert [verdict.outcome for verdict in found] == ["refused", "accepted", "refused"]
    assert "taken to be rest" in found[1].detail


@pytest.mark.parametrize("tasks", [("fore paw",), ("5=",), ("5",), ("5=a", "5=b"), ("a", "b")])
def test_a_task_that_cannot_be_meant_is_refused(tasks):
    with pytest.raises(StudyError, match="--task"):
        ScanLabels(tasks=tasks)


@pytest.mark.parametrize("timepoint", [None, "pre"])
def test_visits_months_apart_are_not_runs_of_one_session(study, tmp_path, timepoint):
    write_scan(tmp_path / "all/march/5", pixels(5))
    write_scan(tmp_path / "all/june/6", pixels(6), began="2026-06-13T10:00:00")
    together = add(study, tmp_path / "all", "rest", timepoint=timepoint)
    assert outcomes(together) == {"6": "refused", "5": "refused"}
    assert outcomes(add(study, tmp_path / "all/march", timepoint=timepoint)) == {"5": "accepted"}
    second = add(study, tmp_path / "all/june", "rest", timepoint=timepoint)["6"]
    assert second.outcome == "refused"
    assert "2026-06-13, and another scan of sub-007" in second.detail
    assert outcomes(add(study, tmp_path / "all/june", timepoint="post")) == {"6": "accepted"}


def test_a_second_study_on_one_day_may_use_the_same_scan_numbers(study, tmp_path):
    write_scan(tmp_path / "day/a/5", pixels(1))
    write_scan(tmp_path / "day/b/5", pixels(2), began="2026-03-13T16:00:00")
    for outcome in ("accepted", "already here"):
        verdicts = add_bruker(study, tmp_path / "day", ScanLabels(tasks=("rest",)))
        assert [verdict.outcome for verdict in verdicts] == [outcome] * 2
    assert images(study) == [f"sub-007_task-rest_run-{run}_bold.nii.gz" for run in (1005, 5)]


def test_adding_a_scan_again_completes_its_sidecar_and_changes_no_field(study, tmp_path):
    write_scan(tmp_path / "rat/5", pixels(5))
    add(study, tmp_path / "rat")
    (sidecar,) = study.bids.rglob("*_bold.json")
    sidecar.write_text('{"RepetitionTime": 1.001}')
    assert outcomes(add(study, tmp_path / "rat")) == {"5": "already here"}
    fields = json.loads(sidecar.read_text())
    assert (fields["RepetitionTime"], len(fields["SliceTiming"])) == (1.001, 5)


def test_every_series_reconstruction_and_stray_file_gets_a_verdict(study, tmp_path):
    rat, rare = tmp_path / "rat", {"sequence": "RARE", "echo_ms": (36,)}
    write_scan(rat / "2", pixels(2, 1), reconstruction=2, **rare)
    write_scan(rat / "3", pixels(3, 1), VisuCoreFrameType="PHASE_IMAGE", **rare)
    write_scan(rat / "3", pixels(4, 1), reconstruction=2, **rare)
    write_scan(rat / "3", pixels(5, 1), reconstruction=10, **rare)
    write_scan(rat / "4", pixels(6, 1), **rare).unlink()
    shutil.rmtree(write_scan(rat / "5", pixels(7, 1), **rare).parents[1])
    for name in ("subject", "sessions.csv"):
        (rat / name).write_text("text")
    assert outcomes(add(study, rat)) == {
        "2": "accepted",
        "3": "accepted",
        "3/pdata/1": "passed over",
        "3/pdata/10": "passed over",
        "4": "refused",
        "5": "passed over",
        "sessions.csv": "passed over",
    }


@pytest.mark.parametrize("top_folder", [".", "bruker-pv360-mouse"])
def test_a_real_archive_gives_the_files_that_its_folder_gives(shared, tmp_path, top_folder):
    folder = shared / "data/mri/bruker-pv360-mouse"
    root = folder if top_folder == "." else folder.parent
    archive = tmp_path / "mouse.PvDatasets"
    shutil.move(shutil.make_archive(str(tmp_path / "mouse"), "zip", root, top_folder), archive)
    contents = []
    for number, source in enumerate((folder, archive)):
        study = make_study(tmp_path / f"study{number}", animals="animal,sex\nAnimal,F\n")
        assert main(["add", str(study.root), str(source)]) == 0
        contents.append({path.name: path.read_bytes() for path in visible_files(study.bids)})
    assert "sub-Animal_run-5_T2w.nii.gz" in contents[0]
    assert contents[0] == contents[1]
    archive.write_bytes(archive.read_bytes()[:5000])
    assert "cannot be unpacked" in add(study, archive)["mouse.PvDatasets"].detail


def test_an_anatomical_may_be_of_the_day_before_but_a_repeat_may_not(study, tmp_path):
    write_scan(tmp_path / "a/3", pixels(3, 1), sequence="RARE", echo_ms=(36,))
    for name, day in (("b/5", 14), ("c/6", 15)):
        write_scan(tmp_path / name, pixels(day), began=f"2026-03-{day}T10:00:00")
    found = [verdict for name in "abc" for verdict in add(study, tmp_path / name, "rest").values()]
    assert [verdict.outcome for verdict in found] == ["accepted", "accepted", "refused"]


def test_a_renamed_scan_in_a_zip_keeps_its_number_and_a_table_beside_it_is_named(study, tmp_path):
    write_scan(tmp_path / "rat/my EPI", pixels(5), VisuExperimentNumber=9)
    for name in ("sessions.csv", "my EPI/fid"):
        (tmp_path / "rat" / name).write_text("text")
    shutil.make_archive(str(tmp_path / "rat"), "zip", tmp_path / "rat")
    found = outcomes(add(study, tmp_path / "rat.zip"))
    assert found == {"my EPI": "accepted", "sessions.csv": "passed over"}
    assert images(study) == ["sub-007_task-rest_run-9_bold.nii.gz"]
