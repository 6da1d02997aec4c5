"""TFCE and permutation tests, against integrals, nilearn and counting."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.mass_univariate import permuted_ols
from scipy import ndimage, stats

from rodent_mri.errors import ScanError
from rodent_mri.inference.permutation import PermutationDesign, permutation_test
from rodent_mri.inference.tfce import enhance, lattice_of


def integral(image, thresholds):
    """The definition, by labelling the clusters in each slab between two thresholds."""
    total = np.zeros(image.shape)
    for sign in (1, -1):
        for low, high in pairwise(thresholds):
            labels, _ = ndimage.label(sign * image > (low + high) / 2)
            extent = np.bincount(labels.ravel())[labels] * (labels > 0)
            total += sign * np.sqrt(extent) * (high**3 - low**3) / 3
    return total


def smooth_maps(count, shape, seed):
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    noise = ndimage.gaussian_filter(noise, (0, 1, 1, 1))
    return noise / noise.std()


def two_groups(size, nuisance=None):
    nuisance = np.empty((2 * size, 0)) if nuisance is None else nuisance
    return PermutationDesign(np.repeat([1.0, 0], size)[:, None], nuisance, np.zeros(2 * size, int))


def test_tfce_is_within_a_thousandth_of_a_fine_integral():
    image = smooth_maps(1, (9, 8, 7), seed=0)[0]
    scores = enhance(image.reshape(1, -1), lattice_of(np.ones(image.shape, bool)))[0]
    expected = integral(image, np.linspace(0, np.abs(image).max(), 12_000)).ravel()
    tall = np.abs(image.ravel()) > 0.5  # where the integral's own step is small enough
    assert scores[tall] == pytest.approx(expected[tall], rel=1e-3)


@given(st.integers(0, 10_000), st.sampled_from([0, 1, 4]))
def test_tfce_equals_the_definition_with_ties_and_holes(seed, decimals):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 6, 3)) < 0.8
    mask.flat[0] = True
    image = random.normal(size=mask.shape).round(decimals) * mask
    expected = integral(image, np.unique(np.r_[0, np.abs(image).ravel()]))[mask]
    assert enhance(image[mask][None], lattice_of(mask))[0] == pytest.approx(expected, rel=1e-5)


def test_t_maps_equal_nilearns():
    random, mask = np.random.default_rng(1), np.ones((6, 5, 4), bool)
    maps = smooth_maps(20, mask.shape, seed=1)[:, mask] + 3
    design = two_groups(10, random.normal(size=(20, 2)))
    ours = permutation_test(maps, mask, design, permutations=10)
    theirs = permuted_ols(design.tested, maps, design.nuisance, n_perm=0, verbose=0)["t"][0]
    assert ours.statistic == pytest.approx(theirs, abs=1e-9)
    assert ours.df == (1, 16)


def test_f_one_sample_and_paired_tests_equal_scipys():
    mask = np.ones((4, 4, 4), bool)
    maps, none = smooth_maps(18, mask.shape, seed=2)[:, mask], np.empty((18, 0))

    def statistic(tested, blocks):
        return permutation_test(
            maps, mask, PermutationDesign(tested, none, blocks), permutations=5
        ).statistic

    groups = np.eye(3)[np.repeat([0, 1, 2], 6), :2]
    assert statistic(groups, np.zeros(18, int)) == pytest.approx(
        stats.f_oneway(*np.split(maps, 3))[0]
    )
    assert statistic(np.ones((18, 1)), None) == pytest.approx(stats.ttest_1samp(maps, 0)[0])
    paired = statistic(two_groups(9).tested, np.tile(np.arange(9), 2))
    assert paired == pytest.approx(stats.ttest_rel(maps[:9], maps[9:])[0])


def test_p_values_match_a_full_enumeration_and_cannot_beat_the_design():
    mask = np.ones((5, 4, 3), bool)
    images = smooth_maps(8, mask.shape, seed=3)
    images[:4, :2] += 4

    def scores(first):
        rest = [row for row in range(8) if row not in first]
        t = stats.ttest_ind(images[list(first)], images[rest])[0]
        return np.abs(integral(t, np.unique(np.r_[0, np.abs(t).ravel()])))[mask]

    maxima = np.array([scores(first).max() for first in combinations(range(8), 4)])
    exact = (maxima[:, None] >= scores((0, 1, 2, 3)) - 1e-9).mean(axis=0)
    result = permutation_test(images[:, mask], mask, two_groups(4), permutations=20_000)
    assert result.p_fwe == pytest.approx(exact, abs=0.012)
    every = permutation_test(images[:, mask], mask, two_groups(4), permutations=50_000)
    assert (every.permutations, every.p_fwe) == (40_319, pytest.approx(exact))
    assert result.smallest_p == pytest.approx(2 / 70) == exact.min()


def test_an_effect_is_found_on_its_own_side_whatever_the_threads():
    mask = np.ones((12, 10, 8), bool)
    images = smooth_maps(24, mask.shape, seed=4)
    images[:12, :4, :4, :4] -= 2.5

    def p_map(**how):
        test = permutation_test(images[:, mask], mask, two_groups(12), permutations=1000, **how)
        return test.p_fwe.reshape(mask.shape)

    p = p_map()
    assert (p[:4, :4, :4] < 0.05).mean() > 0.9
    assert p[6:].min() > 0.05
    assert np.array_equal(p, p_map(threads=2))
    assert p_map(sides="positive").min() > 0.05 > p_map(sides="negative").min()


def test_a_confounded_term_is_refused_and_a_constant_voxel_is_harmless():
    mask = np.ones((3, 3, 3), bool)
    maps = smooth_maps(8, mask.shape, seed=5)[:, mask]
    with pytest.raises(ScanError, match="cannot be told apart"):
        permutation_test(maps, mask, two_groups(4, 1 - two_groups(4).tested))
    maps[:, 0] = 0.1
    result = permutation_test(maps, mask, two_groups(4), permutations=50)
    assert (result.statistic[0], result.p_fwe[0]) == (0, 1)
