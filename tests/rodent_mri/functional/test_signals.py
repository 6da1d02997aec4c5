import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, ndimage

from atlases.nifti import Header
from atlases.volume import FWHM_PER_SIGMA, Volume
from rodent_mri.functional.cleaning import make_cleaner, real_motion, smooth_in_mask
from rodent_mri.functional.echoes import fit_echoes
from rodent_mri.functional.native import prepare_run, read_first_echo
from rodent_mri.functional.temporal import count_unsteady_frames, despike
from rodent_mri.inputs.acquisition import Acquisition
from rodent_mri.options import FunctionalOptions

ECHOES = np.array([0.0055, 0.0165, 0.027])


def test_echo_weights_follow_t2star_and_leave_out_echoes_without_signal():
    t2star = np.r_[np.full(8, 0.025), 0.004]
    means = 1000 * np.exp(-ECHOES[:, None] / t2star)
    means[2, 0] = 1
    fit = fit_echoes(means, ECHOES, np.ones(9, bool))
    best = ECHOES * np.exp(-ECHOES / 0.025)
    assert fit.t2star_seconds[:8] == pytest.approx(0.025)
    assert fit.weights[:, 1] == pytest.approx(best / best.sum())
    assert fit.weights[:, 0] == pytest.approx([*best[:2] / best[:2].sum(), 0])
    assert fit.weights[:, 8] == pytest.approx([1, 0, 0])
    assert fit.good_echoes.tolist() == [2, *[3] * 7, 1]


def test_t2star_of_real_echoes_equals_a_line_through_their_logarithms(shared):
    paths = sorted((shared / "data/mri/multiecho-human-tedana").glob("echo*"))
    means = np.stack([nib.load(path).get_fdata().mean(axis=3) for path in paths])
    seconds, brain = np.array([0.0145, 0.0385, 0.0625]), means[0] > means[0].mean()
    fit = fit_echoes(means, seconds, brain)
    usual = brain & (fit.good_echoes == 3) & (fit.t2star_seconds < 0.4)
    assert usual.sum() > 0.7 * brain.sum()
    slopes = np.polyfit(seconds, np.log(means[:, usual]), 1)[0]
    assert fit.t2star_seconds[usual] == pytest.approx(-1 / slopes, rel=1e-4)


@pytest.mark.parametrize("count", [0, 1, 6])
def test_bright_first_frames_are_counted(count):
    signal = np.random.default_rng(0).normal(1000, 2, 200)
    signal[:count] += 40
    signal[20] += 500
    assert count_unsteady_frames(signal) == count


def test_a_spike_is_squashed_to_four_sds_and_the_rest_is_left():
    slow = 1000 + 30 * np.sin(np.linspace(0, 4 * np.pi, 600))[:, None]
    before = (slow + np.random.default_rng(0).normal(0, 5, (600, 50))).astype(np.float32)
    before[300] += 2000
    after, mask = before.copy(), np.arange(50) > 0
    despike(after, mask)
    assert np.median(after[300, mask] - slow[300]) == pytest.approx(4 * 5, rel=0.2)
    assert (after == before).mean() > 0.97
    assert np.array_equal(after[:, 0], before[:, 0])


@pytest.mark.parametrize("axis", [1, 2])
def test_slices_are_brought_to_one_moment(axis):
    random, shape = np.random.default_rng(0), (16, 18, 20)
    seconds = random.permutation(shape[axis]) / shape[axis] * 2
    moments = np.expand_dims(seconds, [n for n in range(4) if n != axis]) + 2 * np.arange(60)
    head = 1000 + 3000 * ndimage.gaussian_filter(random.normal(size=shape), 1.5)[..., None]
    data = (head * (1 + 0.01 * np.sin(2 * np.pi * 0.08 * moments))).astype(np.float32)
    header = Header(data.shape, np.eye(4), 1, None)
    acquisition = Acquisition(
        [Volume(data, np.eye(4)).to_image()], header, 2.0, np.array([np.nan]), axis, seconds, None
    )
    first = read_first_echo(acquisition, 0)
    mask = np.zeros(shape[::-1], bool)
    mask[6:15, 5:13, 4:12] = True
    run = prepare_run(first, mask, acquisition, FunctionalOptions(despike=False))
    expected = np.sin(2 * np.pi * 0.08 * (2 * np.arange(60) + seconds.max() / 2))
    voxels = run.frames.reshape(60, -1)[5:-5, ::37]
    assert np.corrcoef(expected[5:-5], voxels.T)[0].min() > 0.999


@given(st.integers(0, 1000), st.sampled_from([0, 0.1]))
def test_the_cleaner_equals_its_steps_done_one_by_one(seed, low_pass_hz):
    random, frames = np.random.default_rng(seed), np.arange(120)
    kept = (random.random(120) > 0.1) | np.isin(frames, [0, 119])
    data, confounds = random.normal(size=(120, 3)), random.normal(size=(120, 2))

    def filtered(columns):
        filled = [np.interp(frames, frames[kept], c[kept] - c[kept].mean()) for c in columns.T]
        spectrum, hertz = fft.dct(filled, norm="ortho"), frames / (2 * 120 * 2.0)
        spectrum[:, (hertz < 0.01) | (hertz > (low_pass_hz or 1))] = 0
        return fft.idct(spectrum, norm="ortho").T[kept]

    design = np.c_[np.ones(kept.sum()), filtered(np.c_[frames, confounds])]
    expected = filtered(data) - design @ np.linalg.lstsq(design, filtered(data))[0]
    cleaner = make_cleaner(
        kept, confounds, tr_seconds=2, high_pass_hz=0.01, low_pass_hz=low_pass_hz
    )
    data[~kept] = 1e9  # censored frames count nowhere
    components = cleaner.components(data)
    assert cleaner.series(components) == pytest.approx(expected, abs=1e-5)
    assert components.T @ components == pytest.approx(expected.T @ expected, abs=1e-4)


def test_smoothing_has_its_width_in_mm_and_does_not_dim_the_masks_edge():
    mask = Volume(np.ones((21, 21, 21), bool), np.diag([0.3, 0.3, 0.3, 1]))
    spot = np.zeros(mask.shape, np.float32)
    spot[10, 10, 10] = 1
    smoothed = smooth_in_mask(np.stack([spot.ravel(), np.ones(spot.size)]), mask, 0.9)
    expected = ndimage.gaussian_filter(spot, 0.9 / FWHM_PER_SIGMA / 0.3)
    assert smoothed[0] == pytest.approx(expected.ravel(), abs=1e-4)
    assert smoothed[1] == pytest.approx(1, abs=1e-5)


def test_a_drift_is_regressed_and_bold_that_looks_like_a_micron_of_motion_is_not():
    seconds = np.arange(400) * 2.0
    drift, bold = np.sin(seconds * 0.1), np.sin(seconds * 0.25)
    motion_mm = np.outer(0.02 * drift, [1, 1, 0, 0, 0, 0]) + np.outer(0.001 * bold, np.eye(6)[3])

    def cleaner(confounds):
        band = {"tr_seconds": 2.0, "high_pass_hz": 0.01, "low_pass_hz": 0.1}
        return make_cleaner(np.ones(400, bool), confounds, **band)

    def left_of_each(floor_mm):
        confounds = real_motion(motion_mm, cleaner(np.empty((400, 0))), floor_mm)
        return (cleaner(confounds).components(np.c_[drift, bold]) ** 2).sum(axis=0) / 200

    assert left_of_each(0.002) == pytest.approx([0, 1], abs=0.02)
    assert left_of_each(0) == pytest.approx([0, 0], abs=0.02)
