import json
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atlases.nifti import write_volume
from atlases.volume import Volume
from rodent_mri.errors import ScanError
from rodent_mri.inputs.acquisition import read_acquisition
from rodent_mri.inputs.bids import (
    acquisition_day,
    choose_contrast,
    find_scans,
    is_rest,
    later_visits,
)

FUNC = "sub-007/ses-pre/func/sub-007_ses-pre_task-rest"


def put(root, name, fields=None, *, slices=4, seconds=2.0):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".json"):
        (root / name).write_text(json.dumps(fields))
    else:
        image = Volume(np.zeros((8, 8, slices, 20), np.int16), np.eye(4))
        write_volume(root / name, image, frame_seconds=seconds)


def codes(scan):
    return [finding.code for finding in scan.findings]


def run_with(root, *sidecars, **image):
    for number, fields in enumerate(sidecars, 1):
        put(root, f"{FUNC}_echo-{number}_bold.nii.gz", **image)
        put(root, f"{FUNC}_echo-{number}_bold.json", {"RepetitionTime": 2} | fields)
    return read_acquisition(find_scans(root)[0][0])


def test_echoes_are_grouped_by_run_and_nearer_sidecars_win(tmp_path):
    for ending in ("run-1_echo-2", "run-1_echo-10", "run-1_echo-2_part-phase", "run-2"):
        put(tmp_path, f"{FUNC}_{ending}_bold.nii.gz")
    put(tmp_path, "task-rest_bold.json", {"RepetitionTime": 9, "EchoTime": 0.01})
    put(tmp_path, "task-other_bold.json", {"Other": 1})
    put(tmp_path, "task-rest_echo-10_bold.json", {"EchoTime": 0.03})
    put(tmp_path, f"{FUNC}_bold.json", {"RepetitionTime": 2})
    (first, phase, second), misnamed = find_scans(tmp_path)
    assert (first.name, first.subject) == ("sub-007_ses-pre_task-rest_run-1_bold", "007")
    assert first.metadata() == [{"RepetitionTime": 2, "EchoTime": t} for t in (0.01, 0.03)]
    assert (len(second.files), misnamed) == (1, {})
    assert codes(phase) == ["not_magnitude"]


def test_a_misnamed_image_is_reported_and_not_passed_over(tmp_path):
    put(tmp_path, "sub-1/anat/rat one.nii.gz")
    put(tmp_path, "sub-1/anat/sub-2_T2w.nii.gz")
    scans, misnamed = find_scans(tmp_path)
    assert not scans
    assert [why.split()[1] for why in misnamed.values()] == ["needs", "its"]


def test_echo_times_in_milliseconds_are_converted_openly(tmp_path):
    found = run_with(tmp_path, {"EchoTime": 5.5}, {"EchoTime": 16.5})
    assert found.echo_seconds == pytest.approx([0.0055, 0.0165])
    assert codes(found) == ["echo_times_in_ms"]


@pytest.mark.parametrize(
    ("sidecars", "words"),
    [
        ([{"EchoTime": 0.005}, {"EchoTime": 16.5}], "in seconds"),
        ([{"EchoTime": 0.005}, {}], "its own EchoTime"),
        ([{"EchoTime": 0.005}, {"EchoTime": 0.005}], "its own EchoTime"),
        ([{"EchoTime": 0.005}, {"EchoTime": 0.01, "RepetitionTime": 3}], "disagree"),
        ([{"SliceEncodingDirection": "z"}], "i, j or k"),
        ([{"RepetitionTime": 2000}], "in seconds"),
        ([{"RepetitionTime": "2"}], "positive number"),
        ([{"RepetitionTime": 1.5}], "the header has 2 s"),
    ],
)
def test_timings_that_cannot_be_right_are_refused(tmp_path, sidecars, words):
    with pytest.raises(ScanError, match=words):
        run_with(tmp_path, *sidecars)


def test_slice_times_follow_their_direction(tmp_path):
    fields = {"SliceTiming": [0, 1, 0.5, 1.5], "SliceEncodingDirection": "k-"}
    assert run_with(tmp_path, fields).slice_seconds.tolist() == [1.5, 0.5, 1, 0]


def test_a_real_sidecars_impossible_slice_times_are_not_used(shared, tmp_path):
    (path,) = (shared / "data/mri/bids-sidecars/ds003646").glob("*_bold.json")
    fields = json.loads(path.read_text())
    found = run_with(tmp_path, fields, slices=len(fields["SliceTiming"]))
    assert found.slice_seconds is None
    assert found.findings[0].status == "flagged"


def test_echoes_are_put_in_order_of_time_whatever_their_numbers(tmp_path):
    found = run_with(tmp_path, *({"EchoTime": seconds} for seconds in (0.027, 0.005, 0.016)))
    assert found.echo_seconds.tolist() == [0.005, 0.016, 0.027]
    assert [path.name.split("_")[-2] for path in found.echoes] == ["echo-2", "echo-3", "echo-1"]


@pytest.mark.parametrize(
    ("removed", "linked", "expected"),
    [
        ([], None, []),
        (["3_bold.nii.gz"], "3_bold.nii.gz", ["dangling_link"]),
        (["1_bold.json"], "1_bold.json", ["dangling_link"]),
        (["3_bold.nii.gz"], None, ["echo_missing"]),
        (["2_bold.nii.gz", "2_bold.json"], None, ["echo_numbers_have_gaps"]),
    ],
)
def test_a_run_that_lacks_a_file_does_not_pass_for_whole(tmp_path, removed, linked, expected):
    run_with(tmp_path, *({"EchoTime": seconds} for seconds in (0.005, 0.016, 0.027)))
    for ending in removed:
        (tmp_path / f"{FUNC}_echo-{ending}").unlink()
    if linked:
        (tmp_path / f"{FUNC}_echo-{linked}").symlink_to(tmp_path / "nothing")
    (scan,), _ = find_scans(tmp_path)
    assert codes(scan) == expected


def test_linked_folders_are_followed_once_and_a_dangling_one_is_named(tmp_path):
    put(tmp_path, "elsewhere/anat/sub-1_ses-a_T2w.nii.gz")
    (tmp_path / "sub-1").mkdir()
    (tmp_path / "sub-1/ses-a").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "sub-1/ses-b").symlink_to(tmp_path / "nothing")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "sub-1")
    scans, misplaced = find_scans(tmp_path)
    assert [scan.name for scan in scans] == ["sub-1_ses-a_T2w"]
    assert [path.name for path in misplaced] == ["ses-b"]


FOLDERS = st.sampled_from(["anat", "func", "fmap", "dwi", "anat/old", "."])
ENDINGS = st.sampled_from(
    ["T2w", "FLAIR", "bold", "cbv", "echo-0_bold", "echo-1_bold", "part-phase_bold", "my scan"]
)


@given(images=st.sets(st.tuples(FOLDERS, ENDINGS), max_size=8))
def test_every_image_is_in_a_scan_or_is_named_with_a_reason(tmp_path_factory, images):
    root = tmp_path_factory.mktemp("bids")
    paths = {root / "sub-1" / folder / f"sub-1_{ending}.nii" for folder, ending in images}
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    scans, misplaced = find_scans(root)
    assert sorted([*misplaced, *(file for scan in scans for file in scan.files)]) == sorted(paths)
    assert len({scan.name for scan in scans}) == len(scans)
    assert all(scan.is_analysable or scan.findings for scan in scans)


def test_equally_near_sidecars_must_agree(tmp_path):
    put(tmp_path, f"{FUNC}_acq-a_bold.nii.gz")
    put(tmp_path, "task-rest_bold.json", {"RepetitionTime": 2})
    put(tmp_path, "acq-a_bold.json", {"RepetitionTime": 1})
    with pytest.raises(ScanError, match="disagree on RepetitionTime"):
        find_scans(tmp_path)[0][0].metadata()


@pytest.mark.parametrize(
    ("names", "wanted", "expected"),
    [
        (["1_flip-1_mt-off_MTS", "1_flip-1_mt-on_MTS"], None, "flip-1_mt-on_MTS"),
        (["1_acq-PDw_MPM", "1_acq-MTw_echo-1_MPM", "1_acq-T1w_MPM"], "MPM", "acq-MTw_MPM"),
        (["1_acq-PDw_MPM", "1_acq-MTw_MPM"], "acq-PDw_MPM", "acq-PDw_MPM"),
        (["1_ce-gad_T1w", "1_T1w", "2_T1w"], None, "T1w"),
        (["1_T2w", "1_FLAIR", "2_FLAIR"], None, "T2w"),
        (["1_echo-1_MEGRE", "1_echo-2_MEGRE"], None, "MEGRE"),
        (["1_T2w"], "T1w", None),
    ],
)
def test_one_contrast_is_chosen(tmp_path, names, wanted, expected):
    for name in names:
        put(tmp_path, f"sub-{name[0]}/anat/sub-{name}.nii.gz")
    assert choose_contrast(find_scans(tmp_path)[0], wanted) == expected


def test_which_task_labels_mean_rest():
    assert all(map(is_rest, ["rest", "Resting", "restEO", "rs", "rsfMRI"]))
    assert not any(map(is_rest, ["forepaw", "restraint", "rsvp", "arrest", "restStim"]))
    assert is_rest("Baseline", ["baseline"])
    assert not is_rest("rest", ["baseline"])


def test_a_scans_day_comes_from_its_sidecar_or_the_sessions_list(tmp_path):
    for run in (1, 2, 3):
        put(tmp_path, f"sub-1/anat/sub-1_run-{run}_T2w.nii.gz")
    put(tmp_path, "sub-1/anat/sub-1_run-1_T2w.json", {"AcquisitionDateTime": "2026-01-05T10:00"})
    (tmp_path / "sub-1/sub-1_scans.tsv").write_text(
        "filename\tacq_time\nanat/sub-1_run-2_T2w.nii.gz\t2026-04-05T09:00:00\n"
        "anat/sub-1_run-3_T2w.nii.gz\tn/a\n"
    )
    days = list(map(acquisition_day, find_scans(tmp_path)[0]))
    assert days == [date(2026, 1, 5), date(2026, 4, 5), None]
    later = later_visits({"b": days[1], "a": days[0], "c": date(2026, 1, 19)}, 14)
    assert later.keys() == {"b"}
    assert later["b"].fields == {"days": 90, "first": "a"}
