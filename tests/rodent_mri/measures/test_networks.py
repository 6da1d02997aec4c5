"""Dual regression, group ICA and the specificity rule."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from atlases.atlas import import_atlas
from atlases.phantom import phantom_atlas
from atlases.volume import grid_around
from rodent_mri.anatomy.regions import PlacedRegion
from rodent_mri.errors import ScanError
from rodent_mri.measures.dual_regression import dual_regression
from rodent_mri.measures.networks import group_networks
from rodent_mri.measures.specificity import CLASSES, classify, place_cubes, specificity
from rodent_mri.registration.transform import Transform

NETWORKS = np.kron(np.eye(10)[:3], np.ones(60))


def run_of(amplitudes, seed, frames=300):
    random = np.random.default_rng(seed)
    series = random.normal(size=(frames, 3)) * amplitudes @ NETWORKS
    series += random.normal(size=series.shape)
    return (series - series.mean(axis=0)).astype(np.float32)


def test_dual_regression_equals_its_two_regressions_and_returns_amplitudes():
    series = run_of([3, 2, 1], seed=0, frames=2000)
    courses = np.linalg.lstsq(np.c_[NETWORKS.T, np.ones(600)], series.T)[0][:3].T
    courses = (courses - courses.mean(axis=0)) / courses.std(axis=0, ddof=1)
    own = dual_regression(series, NETWORKS)
    assert own == pytest.approx(np.linalg.lstsq(courses, series)[0], abs=1e-4)
    assert (own * NETWORKS).sum(axis=1) / 60 == pytest.approx([3, 2, 1], rel=0.05)


def test_group_ica_finds_planted_networks_and_repeats_exactly():
    def find():
        return group_networks((run_of([1, 1, 1], seed) for seed in range(4)), 3)

    matches = np.corrcoef(find(), NETWORKS)[:3, 3:]
    assert sorted(matches.argmax(axis=1)) == [0, 1, 2]
    assert matches.max(axis=1).min() > 0.95
    assert np.array_equal(find(), find())
    with pytest.raises(ScanError, match="Ask for fewer"):
        group_networks([run_of([1, 1, 1], 0, frames=5)], 8)


@pytest.mark.parametrize(
    ("homotopic", "cingulate", "expected"),
    [
        (0.1, -0.5, "specific"),
        (0.1, 0.1, "unspecific"),
        (0.09, -0.09, "no connectivity"),
        (-0.1, 0, "spurious"),
        (0, 0.1, "spurious"),
        (np.nan, 0, None),
    ],
)
def test_the_rule_at_its_edges(homotopic, cingulate, expected):
    assert classify(homotopic, cingulate) == expected


def test_specificity_averages_the_left_seed_over_the_other_two_cubes():
    grid = grid_around(np.array([[0.0, 0, 0], [5, 1, 1]]), 1.0)
    brain = grid.with_data(np.ones(grid.shape, bool))
    x = brain.points_inside()[:, 0]
    cubes = [PlacedRegion("", "", brain.points_inside()[x == at], np.ones(4)) for at in (0, 5, 2)]
    seed, other = np.sin(np.arange(100) * np.pi / 10), np.cos(np.arange(100) * np.pi / 10)
    r = np.select([x == 0, x == 5], [1, 0.6], -0.3)
    series = np.outer(seed, r) + np.outer(other, np.sqrt(1 - r**2))
    assert specificity(series, brain, brain, cubes) == pytest.approx((0.6, -0.3))
    assert place_cubes(phantom_atlas(), Transform(np.eye(4))) == []


def test_the_cubes_are_the_published_ones(shared):
    folder = shared / "data/mri/sigma-v2-standardrat"
    labels = folder / "SIGMA_InVivo_Anatomical_Brain_Atlas.nii.gz"
    table = folder / "SIGMA_InVivo_Anatomical_Brain_Atlas.txt"
    atlas = import_atlas(folder / "SIGMA_template_aligned.nii.gz", labels, table)
    cubes = place_cubes(atlas, Transform(np.eye(4)))
    for cube, name in zip(cubes, ("S1bf_l", "S1bf_r", "ACA_l"), strict=True):
        image = nib.load(shared / f"data/mri/multirat/{name}.nii.gz")
        points = nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() > 0))
        assert cube.points == pytest.approx(points, abs=0.01)


def test_the_rule_gives_the_published_shares(shared):
    scans = pd.read_csv(shared / "data/mri/multirat/multiRat_rest_20220414.tsv", sep="\t")
    scans = scans[(scans["exclude"] != "yes") & (scans["rat.ses"] == 1)]
    classes = pd.Series(map(classify, scans["GSRs_S1bf_S1bf"], scans["GSRs_S1bf_ACA"]))
    assert classes.count() == 638
    shares = classes.value_counts(normalize=True)[list(CLASSES)]
    assert list((100 * shares).round(1)) == [40.8, 13.6, 33.9, 11.8]
