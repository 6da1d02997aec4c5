import json

import numpy as np
import pytest

from atlases.nifti import write_volume
from atlases.volume import Volume
from rodent_mri.errors import ScanError
from rodent_mri.inputs.acquisition import read_acquisition
from rodent_mri.inputs.bids import find_scans

FUNC = "sub-007/ses-pre/func/sub-007_ses-pre_task-rest"


def put(root, name, fields=None, *, slices=4, seconds=2.0):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".json"):
        (root / name).write_text(json.dumps(fields))
    else:
        image = Volume(np.zeros((8, 8, slices, 20), np.int16), np.eye(4))
        write_volume(root / name, image, frame_seconds=seconds)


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
    (first, second), misnamed = find_scans(tmp_path)
    assert (first.name, first.subject) == ("sub-007_ses-pre_task-rest_run-1_bold", "007")
    assert first.metadata() == [{"RepetitionTime": 2, "EchoTime": t} for t in (0.01, 0.03)]
    assert (len(second.files), misnamed) == (1, {})


def test_a_misnamed_image_is_reported_and_not_passed_over(tmp_path):
    put(tmp_path, "sub-1/anat/rat one.nii.gz")
    put(tmp_path, "sub-1/anat/sub-2_T2w.nii.gz")
    scans, misnamed = find_scans(tmp_path)
    assert not scans
    assert [why.split()[1] for why in misnamed.values()] == ["needs", "its"]


def test_echo_times_in_milliseconds_are_converted_openly(tmp_path):
    found = run_with(tmp_path, {"EchoTime": 5.5}, {"EchoTime": 16.5})
    assert found.echo_seconds == pytest.approx([0.0055, 0.0165])
    assert "milliseconds" in found.findings[0].reason


@pytest.mark.parametrize(
    ("sidecars", "words"),
    [
        ([{"EchoTime": 0.005}, {"EchoTime": 16.5}], "in seconds"),
        ([{"EchoTime": 0.005}, {}], "its own EchoTime"),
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
