"""The public functions, from images in memory to tables and maps."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rodent_mri
from atlases.nifti import read_volume
from rodent_mri.quality.findings import ScanWarning
from tests.rodent_mri.phantom_scans import ATLAS, FUNCTIONAL, REGISTRATION, anatomical_of, run_of

TIMES = {"tr_seconds": 1.832, "echo_seconds": (0.008, 0.025)}


@pytest.fixture(scope="module")
def anatomical():
    return rodent_mri.register_anatomical(anatomical_of(0).to_image(), ATLAS, REGISTRATION)


def preprocess(echoes, target, options=FUNCTIONAL, **times):
    return rodent_mri.preprocess_run(
        echoes, target, options, registration=REGISTRATION, **TIMES | times
    )


@pytest.fixture(scope="module")
def run(anatomical):
    """Its echoes are given with the longer first."""
    return preprocess(run_of(0).images[::-1], anatomical, echo_seconds=(0.025, 0.008))


def codes(result):
    return [finding.code for finding in result.findings]


def test_the_planted_connection_and_t2star_come_back(run):
    assert (run.status, run.through_anatomical) == ("ok", True)
    r = run.time_series.corr()["prelimbic_left"][["amygdala_left", "amygdala_right"]]
    assert list(r) == pytest.approx([0.7, 0], abs=0.2)
    rows = rodent_mri.region_connectivity(run).query(
        "kind == 'correlation' and region_a == 'prelimbic' and side_a == 'left' "
        "and region_b == 'amygdala'"
    )
    assert list(rows["r"]) == pytest.approx(list(r))
    assert run.quality["t2star_ms"] == pytest.approx(25, rel=0.15)


def test_nilearn_goes_on_from_the_images_and_gets_our_seed_map(run):
    from nilearn.masking import apply_mask

    series = apply_mask(run.bold, run.mask)
    assert len(series) == len(run.time_series) == (run.confounds["censored"] == 0).sum()
    assert run.bold.header.get_zooms() == pytest.approx((0.7, 0.7, 0.7, 1.832))
    r = np.corrcoef(run.time_series["prelimbic_left"], series[:, ::50].T)[0, 1:]
    ours = apply_mask(rodent_mri.seed_map(run, "prelimbic", "left"), run.mask)
    assert ours[::50] == pytest.approx(np.arctanh(r), abs=1e-4)
    with pytest.raises(rodent_mri.ScanError, match="There are: prelimbic"):
        rodent_mri.seed_map(run, "prelimbik")


def test_the_jacobian_map_adds_up_to_the_brains_volume(anatomical):
    log_ratio = read_volume(rodent_mri.log_jacobian(anatomical, 0.5))
    total_mm3 = np.exp(log_ratio.data[log_ratio.data != 0]).sum() * log_ratio.voxel_mm3
    volumes = rodent_mri.region_volumes(anatomical).set_index("region")["volume_mm3"]
    assert total_mm3 == pytest.approx(volumes["brain"], rel=0.02)
    assert total_mm3 == pytest.approx(0.94**3 * ATLAS.brain_mm3, rel=0.05)


def test_a_region_out_of_view_of_an_oblique_slab_is_missing(anatomical):
    oblique = np.eye(4)
    shear = np.triu(np.full((3, 3), 1e-3))
    oblique[:3, :3] = Rotation.from_euler("x", 7, degrees=True).as_matrix() + shear
    whole = run_of(0)
    front = int((4.6 - whole.affine[1, 3]) / 0.8)
    slabs = [nib.Nifti1Image(echo[:, :front], oblique @ whole.affine) for echo in whole.echoes]
    run = preprocess(slabs, anatomical)
    assert run.quality["alignment"] > 0.7
    rows = rodent_mri.region_connectivity(run).query("kind == 'correlation'")
    assert len(rows) == 55 + 231
    assert rows["r"].isna().equals(rows[["coverage_a", "coverage_b"]].min(axis=1) < 0.5)
    assert rows.query("region_a == 'medial_orbitofrontal'")["r"].isna().all()
    assert rows.query("region_a == 'amygdala'")["r"].notna().all()


def test_a_run_that_does_not_fit_its_anatomical_goes_straight_to_the_template(anatomical):
    """The anatomical's inside is replaced by noise after it has been registered."""
    image, inside = read_volume(anatomical.image), anatomical.brain.data
    scrambled = image.with_data(image.data.copy())
    scrambled.data[inside] = np.random.default_rng(0).permutation(image.data[inside])
    run = preprocess(run_of(0).images, replace(anatomical, image=scrambled.to_image()))
    assert (run.status, codes(run)) == ("flagged", ["unlike_anatomical"])
    assert not run.through_anatomical
    assert "does not fit its anatomical" in rodent_mri.explain(run.findings)
    assert run.quality["alignment"] > 0.5


def test_a_run_that_censoring_leaves_too_short_is_excluded_with_a_warning(anatomical):
    strict = FUNCTIONAL.model_copy(update={"min_kept_fraction": 1, "ica_denoising": True})
    with pytest.warns(ScanWarning, match="too_few_frames_kept"):
        run = preprocess(run_of(0).images, anatomical, strict)
    assert run.status == "excluded"
    assert codes(run) == ["too_few_frames_kept", "too_few_echoes_for_ica"]


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ({"tr_seconds": None}, "Give `tr_seconds`"),
        ({"echo_seconds": None}, "its own EchoTime"),
        ({"echo_seconds": [0.01]}, "1 times for 2 echoes"),
    ],
)
def test_missing_times_are_asked_for(times, words):
    with pytest.raises(rodent_mri.ScanError, match=words):
        preprocess(run_of(0).images, ATLAS, **times)
