import pytest

from rodent_mri import RegistrationOptions
from rodent_mri.anatomy.template import run_rounds, spread_evenly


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
