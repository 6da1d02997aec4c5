from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atlases.nifti import read_volume
from rodent_mri import RegistrationOptions, atlas_template
from rodent_mri.anatomy.template import align_member, average_members, order_of_choice, run_rounds
from tests.rodent_mri.phantom_scans import ATLAS, REGISTRATION, anatomical_of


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


def test_a_scan_that_does_not_align_gives_its_place_to_the_next():
    tried = []

    def align(number, scans, template, options):
        tried.extend(scans if number == 1 else ())
        return [None if scan == "x" else scan for scan in scans]

    built = run_rounds(list("axbcd"), "atlas", RegistrationOptions(), align, lambda *_: "", 3)
    assert (built[1], tried) == (list("abc"), list("axbc"))


@given(st.permutations(range(30)), st.integers(1, 30))
def test_members_owe_nothing_to_arrival_and_the_groups_take_turns(arrivals, count):
    def members(numbers):
        return order_of_choice({f"sub-{n}": n % 3 for n in numbers})[:count]

    assert members(arrivals) == members(range(30))
    groups = Counter(int(name[4:]) % 3 for name in members(arrivals))
    assert max(groups.values()) - min(groups[group] for group in range(3)) <= 1


def test_where_the_members_end_the_template_goes_on_with_no_dark_band():
    """The slab ends in dim slices and then in blank ones, as scanners and converters leave it."""
    scan = anatomical_of(1)
    data = scan.data.astype(np.float32)
    data[:, 38:40], data[:, 40:] = data[:, 38:40] / 3, 0
    start = atlas_template(ATLAS)
    member = align_member(scan.with_data(data).to_image(), start, REGISTRATION)
    built = average_members([member, member], start)
    image, mask = read_volume(built.image), read_volume(built.mask)
    inside = mask.data > 0
    slices = [n for n in range(mask.shape[1]) if inside[:, n].sum() > 100]
    brightness = [np.median(image.data[:, n][inside[:, n]]) for n in slices]
    assert mask.points_inside()[:, 1].max() > 10
    assert brightness == pytest.approx(np.full(len(slices), 1000), rel=0.15)
