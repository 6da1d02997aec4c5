import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atlases.volume import Volume
from rodent_mri.anatomy.regions import PlacedRegion, region_weights
from rodent_mri.measures.connectivity import (
    connectivity_table,
    partial_correlation,
)
from rodent_mri.measures.seed_maps import seed_correlations


def signals(seed, count=4):
    random = np.random.default_rng(seed)
    mixed = random.normal(size=(80, count)) @ (np.eye(count) + 0.2 * random.random((count, count)))
    return mixed - mixed.mean(axis=0)


@given(st.integers(0, 1000))
def test_a_partial_correlation_is_that_of_residuals(seed):
    data = signals(seed)
    residuals = data[:, :2] - data[:, 2:] @ np.linalg.lstsq(data[:, 2:], data[:, :2])[0]
    assert partial_correlation(data, 79)[0, 1] == pytest.approx(np.corrcoef(residuals.T)[0, 1])


def test_partial_correlations_need_enough_degrees_of_freedom():
    assert np.isnan(partial_correlation(signals(0), 6)).all()


def test_a_missing_region_keeps_its_rows_and_spoils_no_other_correlation():
    data = signals(0, 3)
    data[:, 2] = np.nan
    table = connectivity_table(
        data, [(name, "both") for name in "abc"], np.array([1, 0.8, 0.2]), 79
    )
    assert table["r"].notna().tolist() == [True, *[False] * 5]
    assert table["coverage_b"][:3].tolist() == [0.8, 0.2, 0.2]
    assert table["z"][0] == pytest.approx(np.arctanh(np.corrcoef(data[:, :2].T)[0, 1]))


def test_a_seed_map_is_fishers_z_of_pearsons_r():
    data = signals(0)
    assert seed_correlations(data[:, :1], data[:, 1:])[0] == pytest.approx(
        np.arctanh(np.corrcoef(data.T)[0, 1:])
    )


@pytest.mark.parametrize(("seen", "mean"), [(8, 3.5), (5, 3.0), (3, np.nan)])
def test_a_regions_mean_uses_the_voxels_with_signal_or_is_missing(seen, mean):
    brain = Volume(np.ones((8, 3, 3), bool), np.eye(4))
    region = PlacedRegion("a", "both", np.array([[x, 1.0, 1] for x in (2, 3, 4, 5)]), np.ones(4))
    x = brain.points()[..., 0]
    weights = region_weights([region], brain, x < seen)
    assert weights.means(x[x < seen][None]).item() == pytest.approx(mean, nan_ok=True)
