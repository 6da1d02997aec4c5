import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atlases.errors import ImageError
from atlases.nifti import read_array, read_header, read_volume, write_series, write_volume
from atlases.volume import Volume, grid_around

AFFINE = np.array([[-0.5, 0, 0, 4], [0, 0, 0.7, -3], [0, 0.6, 0, 1], [0, 0, 0, 1]])
DATA = np.arange(30 * 8 * 6, dtype=np.int16).reshape(30, 8, 6)


def save(path, factor=1, unit="mm", data=DATA):
    image = nib.Nifti1Image(data, np.diag([factor] * 3 + [1]) @ AFFINE)
    image.header.set_xyzt_units(unit, "msec")
    image.header["pixdim"][4] = 1832
    image.to_filename(path)
    return path


@pytest.mark.parametrize(
    ("factor", "unit", "scale"),
    [(1, "mm", 1), (10, "unknown", 10), (1000, "micron", 1), (0.001, "meter", 1)],
)
def test_every_header_gives_true_millimetres(tmp_path, factor, unit, scale):
    header = read_header(save(tmp_path / "a.nii.gz", factor, unit))
    assert header.affine == pytest.approx(AFFINE, abs=1e-5)
    assert header.voxel_scale == scale


def test_the_time_unit_is_honoured_and_nan_is_zero(tmp_path):
    path = save(tmp_path / "a.nii", data=np.full((30, 8, 6, 2), np.nan, np.float32))
    assert read_header(path).frame_seconds == pytest.approx(1.832)
    assert not read_array(path).any()
    with pytest.raises(ImageError, match="one 3D image"):
        read_volume(path)


def test_headers_that_cannot_be_believed_are_refused(tmp_path):
    with pytest.raises(ImageError, match="fits no rodent head"):
        read_header(save(tmp_path / "a.nii", 1000))
    nib.Nifti1Image(DATA, None).to_filename(tmp_path / "b.nii")
    with pytest.raises(ImageError, match="left cannot be told from right"):
        read_header(tmp_path / "b.nii")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("length", [0, 100, 600])
def test_a_cut_file_is_named(tmp_path, name, length):
    path = save(tmp_path / name)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ImageError, match=name):
        read_volume(path)


def test_nibabel_reads_what_is_written(tmp_path):
    write_volume(tmp_path / "a.nii.gz", Volume(DATA, AFFINE))
    image = nib.load(tmp_path / "a.nii.gz")
    assert np.array_equal(image.dataobj, DATA)
    assert image.get_qform() == pytest.approx(AFFINE, abs=1e-5)
    mask = Volume(DATA % 3 == 0, AFFINE)
    series = np.random.default_rng(0).normal(size=(5, mask.data.sum()))
    write_series(tmp_path / "b.nii.gz", mask, series, frame_seconds=2)
    assert (
        pytest.approx(series, abs=1e-3) == nib.load(tmp_path / "b.nii.gz").get_fdata()[mask.data].T
    )
    assert pytest.approx(series, abs=1e-3) == read_array(tmp_path / "b.nii.gz")[mask.data].T


@given(st.floats(0.4, 1.5), st.floats(0, 3))
def test_resampling_onto_a_grid_equals_sampling_at_its_points(voxel_mm, margin_mm):
    volume = Volume(DATA.astype(float), AFFINE)
    grid = grid_around(volume.corners() + 0.0137, voxel_mm, margin_mm)
    assert np.isclose(volume.on(grid).data, volume.at(grid.points()), atol=1e-2).mean() > 0.99


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_nifti_2_is_read(tmp_path, name, byte_order):
    header = nib.Nifti2Header(endianness=byte_order)
    nib.Nifti2Image(DATA, AFFINE, header, dtype=np.int16).to_filename(tmp_path / name)
    volume = read_volume(tmp_path / name)
    assert np.array_equal(volume.data, DATA)
    assert volume.affine == pytest.approx(AFFINE)


@pytest.mark.parametrize(("code", "seconds"), [(7, None), (2 + 56, None), (5 + 8, 2), (138, 2)])
def test_an_undefined_unit_code_counts_as_no_unit(tmp_path, code, seconds):
    image = nib.Nifti1Image(np.stack([DATA] * 2, axis=-1), AFFINE)
    image.header["xyzt_units"], image.header["pixdim"][4] = code, 2
    image.to_filename(tmp_path / "a.nii")
    header = read_header(tmp_path / "a.nii")
    assert header.affine == pytest.approx(AFFINE)
    assert header.frame_seconds == seconds


def test_a_qform_that_mirrors_the_sform_is_noticed():
    image = Volume(DATA, AFFINE).to_image()
    assert not read_header(image).forms_are_mirrored
    image.header.set_qform(np.diag([-1, 1, 1, 1]) @ AFFINE, code=1)
    assert read_header(image).forms_are_mirrored


@given(seed=st.integers(0, 1000))
def test_an_image_in_memory_gives_the_numbers_of_its_file(tmp_path_factory, seed):
    random, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "same.nii.gz"
    affine = AFFINE + np.r_[random.normal(0, 0.05, (3, 4)), np.zeros((1, 4))]
    volume = Volume(random.normal(size=DATA.shape).astype(np.float32), affine)
    write_volume(path, volume)
    for source in (volume.to_image(), nib.load(path), str(path)):
        assert np.array_equal(read_volume(source).affine, read_volume(path).affine)
        assert np.array_equal(read_volume(source).data, volume.data)
