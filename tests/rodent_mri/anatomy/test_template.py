import numpy as np
import pytest

from atlases.nifti import read_mask, read_volume
from rodent_mri import RegistrationOptions, build_template
from rodent_mri.anatomy.template import run_rounds, spread_evenly
from rodent_mri.simulation.head import random_head, simulate_anatomical, true_volumes
from tests.rodent_mri.phantom_scans import ATLAS, REGISTRATION


def test_the_template_takes_its_members_mean_size_and_not_the_atlass():
    heads = [random_head(ATLAS, seed, scale=scale) for seed, scale in enumerate((0.88, 0.96))]
    scans = [simulate_anatomical(head, 0, voxel_mm=0.5).to_image() for head in heads]
    template = build_template(scans, ATLAS, REGISTRATION)
    image, mask = read_volume(template.image), read_mask(template.mask)
    sizes = [true_volumes(head, {})["brain", "both"] for head in heads]
    assert mask.data.sum() * mask.voxel_mm3 == pytest.approx(np.mean(sizes), rel=0.03)
    assert np.median(image.at(mask.points_inside())) == pytest.approx(1000, rel=0.03)
    assert template.findings == ()


@pytest.mark.parametrize(
    ("scans", "expected"), [("abxy", ("round 2 of ab", ["a", "b"])), ("axy", None), ("a", None)]
)
def test_scans_that_do_not_align_drop_out_and_two_must_be_left(scans, expected):
    """`x` fails in the first round, which is coarse, and `y` in the second."""

    def align(number, scans, template, options):
        assert options.warp_iterations == [(30, 0), (30, 30)][number - 1]
        return [None if scan == "xy"[number - 1] else scan for scan in scans]

    def average(number, members, template):
        return f"round {number} of {''.join(members)}"

    assert run_rounds(list(scans), "atlas", RegistrationOptions(), align, average) == expected


def test_members_are_spread_evenly():
    assert spread_evenly(range(12), 3) == [2, 6, 10]
