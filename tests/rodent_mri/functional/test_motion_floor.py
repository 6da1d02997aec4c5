"""Which directions of motion are regressed out."""

import numpy as np
import pytest

from rodent_mri.functional.cleaning import make_cleaner
from rodent_mri.functional.confounds import real_motion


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
