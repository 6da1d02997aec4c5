"""ParaVision folders to BIDS."""

import shutil
from datetime import datetime

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rodent_mri.errors import ScanError
from rodent_mri.inputs import bruker
from rodent_mri.inputs.acquisition import read_acquisition
from rodent_mri.inputs.bids import find_scans
from rodent_mri.inputs.bruker import (
    NotAnalysed,
    SeriesHeader,
    read_scan,
    read_series_header,
    slice_order,
    write_bids,
)
from tests.rodent_mri.bruker_folders import jcamp, write_scan


def frames(*shape):
    """Every frame has a scale of its own, so a slope applied to the wrong one shows."""
    random = np.random.default_rng(1)
    return random.uniform(0.5, 1, shape) * random.uniform(100, 1000, shape[2:])


def with_made_up_pixels(source, target, count):
    """Real headers with no image. Frame n of the file holds the value n + 1."""
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder in (target, *target.rglob("*/")):
        folder.chmod(0o755)
    np.repeat(np.arange(1, count[0] + 1), count[1]).astype("<i2").tofile(target / "pdata/1/2dseq")
    return target / "pdata/1/2dseq"


def test_a_multi_echo_run_keeps_its_values_echoes_and_timing(tmp_path):
    data = frames(16, 12, 5, 3, 24)
    scan = read_scan(write_scan(tmp_path / "7", data, echo_ms=(5.5, 16.5, 27), tr_ms=2000))
    images = write_bids(
        scan, tmp_path / "bids/sub-007/ses-pre/func", "sub-007_ses-pre_task-rest_run-7"
    )
    for echo, path in enumerate(images):
        assert nib.load(path).get_fdata() == pytest.approx(data[:, :, :, echo], rel=1e-4)
    assert nib.load(images[0]).header.get_zooms() == pytest.approx((0.5, 0.5, 1.0, 2.0))
    (found,), misnamed = find_scans(tmp_path / "bids")
    acquisition = read_acquisition(found)
    assert (found.name, misnamed) == ("sub-007_ses-pre_task-rest_run-7_bold", {})
    assert list(acquisition.echo_seconds) == [0.0055, 0.0165, 0.027]
    assert list(acquisition.slice_seconds) == pytest.approx([0, 1.2, 0.4, 1.6, 0.8])


@pytest.mark.parametrize(
    ("sequence", "echo_ms", "tr_ms", "suffix"),
    [("Bruker:RARE", 36, 3000, "T2w"), ("Bruker:RARE", 7, 800, "T1w"), ("RARE", 7, 4000, "PDw")],
)
def test_an_anatomical_is_named_for_its_contrast(tmp_path, sequence, echo_ms, tr_ms, suffix):
    how = {"sequence": sequence, "echo_ms": (echo_ms,), "tr_ms": tr_ms}
    assert read_scan(write_scan(tmp_path / "3", frames(16, 12, 6, 1, 1), **how)).suffix == suffix


def test_a_localiser_is_passed_over_and_a_cut_file_is_refused(tmp_path):
    with pytest.raises(NotAnalysed, match="localiser"):
        read_scan(write_scan(tmp_path / "1", frames(16, 12, 3, 1, 1), sequence="Bruker:FLASH"))
    path = write_scan(tmp_path / "2", frames(16, 12, 5, 1, 24))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ScanError, match="Copy the whole scan folder again"):
        read_scan(path)


def test_the_real_mouse_lies_as_its_header_says(shared):
    anatomical, single_epi = sorted((shared / "data/mri/bruker-pv360-mouse").rglob("2dseq"))
    header = read_series_header(anatomical)
    assert (header.subject, header.visit_began) == ("Animal", datetime(2026, 3, 13, 13, 59, 1))
    scan = read_scan(anatomical)
    # In the file, row 0 is dorsal, and the slices run from the cerebellum to the striatum.
    assert (scan.suffix, nib.aff2axcodes(scan.affine)) == ("T2w", ("R", "I", "A"))
    stored = np.fromfile(anatomical, "<i2").reshape(18, 100, 160).T
    assert np.corrcoef(stored.ravel(), scan.data.ravel())[0, 1] == pytest.approx(1)
    with pytest.raises(NotAnalysed, match="frames"):
        read_scan(single_epi)


def test_paravision_5_headers_give_the_subject_and_the_phase_axis(shared, monkeypatch):
    """The method file has 46 of 64 phase steps along the second axis."""
    monkeypatch.setattr(bruker, "MIN_FRAMES", 1)  # The banana has one frame.
    (path,) = (shared / "data/mri/bruker-pv5-banana").rglob("2dseq")
    header = read_series_header(path)
    assert header.subject == "APMFruits_20111130"
    assert header.visit_began == datetime(2011, 11, 30, 10, 17, 36)
    assert read_scan(path).sidecar["PhaseEncodingAxis"] == "j"


def test_paravision_5s_other_phase_direction(tmp_path):
    rows = {"VisuAcqImagePhaseEncDir": np.array(["row_dir"] * 5)}
    path = write_scan(tmp_path / "3", frames(16, 12, 5, 1, 20), **rows)
    assert read_scan(path).sidecar["PhaseEncodingAxis"] == "i"


def test_the_real_order_of_slices_with_eleven_echoes_gives_slice_times(shared, tmp_path):
    """Its method file lists the slices as 0 2 4 1 3."""
    source = shared / "data/mri/bruker-pv360-headers/T2map_MSME"
    listed = (source / "acqp").read_text().split("##$ACQ_obj_order=( 55 )")[1].split("##")[0]
    path = write_scan(tmp_path / "4", frames(16, 12, 5, 11, 20), echo_ms=range(8, 96, 8))
    jcamp(tmp_path / "4/acqp", {"NR": 20, "ACQ_obj_order": np.array(listed.split(), int)})
    assert read_scan(path).sidecar["SliceTiming"] == pytest.approx([0, 0.6, 0.2, 0.8, 0.4])


@given(st.permutations(range(6)), st.integers(1, 4))
def test_any_order_of_slices_comes_back_whatever_the_number_of_echoes(order, echoes):
    objects = np.array([echoes * number + echo for number in order for echo in range(echoes)])
    assert slice_order(objects, 6).tolist() == order
    assert slice_order(objects[1:], 6) is None


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("acq-EPI_task-forepaw (E7)", "forepaw"),
        ("rsfMRI_GE", "rest"),
        ("EPI resting", "rest"),
        ("EPI_rest_then_stim", None),
        ("first_EPI restraint", None),
    ],
)
def test_a_task_is_taken_only_from_a_name_that_says_it(name, task):
    assert SeriesHeader("bold", "007", datetime(2026, 1, 1), name).named_task == task


def test_a_scan_that_was_added_to_an_old_paravision_study_has_its_own_day(tmp_path):
    later = {"VisuAcqDate": "<2026-06-01T09:00:00,000+0900>"}
    path = write_scan(tmp_path / "3", frames(16, 12, 5, 1, 20), **later)
    assert read_series_header(path).visit_began == datetime(2026, 6, 1, 9)


def test_real_headers_with_the_echo_varying_fastest(shared, tmp_path):
    source = shared / "data/mri/bruker-pv360-headers/T2map_MSME"
    scan = read_scan(with_made_up_pixels(source, tmp_path / "4", (55, 192 * 192)))
    assert scan.data.shape == (192, 192, 5, 11, 1)
    values = scan.data[0, 0, :, :, 0]
    assert values / values[0, 0] == pytest.approx(np.arange(1, 56).reshape(5, 11))
    assert np.diff(scan.echo_seconds) == pytest.approx(scan.echo_seconds[0])


def test_real_3d_headers(shared, tmp_path):
    source = shared / "data/mri/bruker-pv360-headers/T1_FLASH_3D_iso"
    scan = read_scan(with_made_up_pixels(source, tmp_path / "4", (96, 160 * 160)))
    assert (scan.suffix, scan.data.shape) == ("T1w", (160, 160, 96, 1, 1))


def test_real_paravision_6_time_series_headers(shared, tmp_path):
    source, folder = shared / "data/mri/bruker-pv6-headers/7", tmp_path / "7"
    (folder / "pdata/1").mkdir(parents=True)
    shutil.copyfile(source / "acqp", folder / "acqp")
    shutil.copyfile(source / "visu_pars", folder / "pdata/1/visu_pars")
    np.ones(64 * 32 * 14 * 1440, "<i2").tofile(folder / "pdata/1/2dseq")
    scan = read_scan(folder / "pdata/1/2dseq")
    assert (scan.suffix, scan.data.shape) == ("bold", (64, 32, 14, 1, 1440))
    assert scan.sidecar["RepetitionTime"] == 1
    assert scan.sidecar["SliceTiming"][:3] == pytest.approx([0, 7 / 14, 1 / 14], abs=1e-6)
    assert read_series_header(folder / "pdata/1/2dseq").named_task == "JogB"
