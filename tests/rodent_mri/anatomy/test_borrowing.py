import numpy as np
import pytest

from atlases.atlas import import_atlas
from rodent_mri.anatomy.borrowing import Landmarks, borrow_region
from rodent_mri.options import RegistrationOptions


def test_landmarks_give_a_smooth_gap_whatever_one_stray_says():
    points = np.random.default_rng(0).uniform(-6, 6, (60, 3))
    gaps = np.outer(points[:, 2] - 6, [0, 0, 0.08])
    gaps[0] += 3
    assert Landmarks(points, gaps).field()(points[1:]) == pytest.approx(gaps[1:], abs=0.15)
    before_mm, after_mm = Landmarks(points, gaps).gaps_near_mm(np.array([[0, 0, -4.0]]))
    assert before_mm > 0.6 > 0.1 > after_mm


def test_the_paxinos_basolateral_amygdala_lands_in_sigmas_amygdala(shared):
    """The amygdala is no landmark, as the two atlases name it differently."""
    sigma, paxinos = (shared / "data/mri" / n for n in ("sigma-v2-standardrat", "paxinos-utrecht"))
    names = ("Atlas.nii.gz", "Atlas.txt", "mask.nii.gz")
    published = (sigma / f"SIGMA_InVivo_Anatomical_Brain_{name}" for name in names)
    atlas = import_atlas(sigma / "SIGMA_template_aligned.nii.gz", *published)
    names = ("mri.nii.gz", "rois.nii.gz", "rois.csv", "mri_mask.nii.gz")
    other = import_atlas(*(paxinos / name for name in names))
    ids, options = [157, 158, 159, 160], RegistrationOptions()
    found = borrow_region(atlas, other, "basolateral_amygdala", ids, options)
    print(*found.checks)
    shares = found.shares
    assert shares.data[atlas.labels.data == 501].sum() > 0.85 * shares.data.sum()
    assert shares.data.sum() * shares.voxel_mm3 == pytest.approx(4.9, rel=0.15)
