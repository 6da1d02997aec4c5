import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import studentized_range
from statsmodels.stats.multitest import multipletests

from behaviour.statistics.multiplicity import fdr, holm, tukey_critical, tukey_p_value


@given(st.floats(0, 9), st.integers(2, 40), st.floats(1, 2000))
def test_tukey_equals_scipys_adaptive_integral(t, n_means, df):
    ours = tukey_p_value(np.array([t]), n_means, np.array([df]))
    assert ours[0] == pytest.approx(studentized_range.sf(t * 2**0.5, n_means, df), abs=1e-7)


def test_tukeys_critical_values_are_the_tabled_ones():
    ours = tukey_critical(4, np.array([2, 10, 120, np.nan])) * 2**0.5
    assert ours == pytest.approx([9.798, 4.327, 3.685, np.nan], abs=1e-3, nan_ok=True)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_fdr_equals_statsmodels_and_holm_its_definition(p):
    assert fdr(np.array([np.nan, *p]))[1:] == pytest.approx(multipletests(p, method="fdr_bh")[1])
    ranks = np.argsort(p)
    expected = [
        min(1, max(p[j] * (len(p) - i) for i, j in enumerate(ranks) if p[j] <= x)) for x in p
    ]
    assert holm(np.array(p)) == pytest.approx(expected)
