"""The lead that a pose needs, as its header and other scans speak for it or against it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rodent_mri import explain
from rodent_mri.functional.preprocess import RunRegistration, fall_back_to_template
from rodent_mri.quality.pose import PoseEvidence, RivalPose, judge_pose, unusually_low, with_cohort
from rodent_mri.registration.align import Alignment

WAYS = st.sampled_from(["RAS", "LAI", "LPS"])


def pose(orientation, lead, *vouched, rival="RPI"):
    rivals = (RivalPose(rival, 0.4, 7.0),)
    return PoseEvidence(orientation, 0.4 * lead, rivals, "RAS", frozenset(vouched))


@pytest.mark.parametrize(
    ("orientation", "vouched", "needed"),
    [
        ("RAS", [], 1.1),
        ("RAS", ["RAS"], 1.05),
        ("RAS", ["LAI"], 1.3),
        ("RAS", ["RAS", None], 1.3),
        ("LAI", [], 1.3),
        ("LAI", ["LAI"], 1.1),
        ("LAI", ["RAS"], 1.3),
    ],
)
def test_each_witness_lowers_the_lead_that_is_needed(orientation, vouched, needed):
    assert judge_pose(pose(orientation, needed + 0.01, *vouched)) == []
    (held,) = judge_pose(pose(orientation, needed - 0.01, *vouched))
    assert held.status == "excluded"
    assert f"7.0 mm away with them as RPI, and {needed} is needed" in explain([held])


@given(st.lists(st.tuples(WAYS, st.floats(0.5, 2)), max_size=8))
def test_no_cohort_settles_a_tie_or_unsettles_a_plain_winner_and_order_is_nothing(scans):
    poses = {n: pose(*scan) for n, scan in enumerate(scans)}
    protocols = dict.fromkeys(poses, "one")
    judged = with_cohort(poses, protocols)
    assert judged == with_cohort(dict(reversed(poses.items())), protocols)
    for each in judged.values():
        assert each.lead >= 1.05 or not each.is_settled
        assert each.lead < 1.3 or each.is_settled


def test_settled_scans_vouch_for_those_of_their_protocol_and_doubtful_ones_for_none():
    poses = {"a": pose("LAI", 2), "b": pose("LAI", 2), "c": pose("LAI", 1.2), "d": pose("RAS", 1.2)}
    poses |= {"x": pose("LAI", 1.2), "y": pose("LAI", 1.2), "z": pose("LAI", 1.2)}
    judged = with_cohort(poses, {name: name < "x" for name in poses})
    assert [name for name in judged if judged[name].is_settled] == ["a", "b", "c"]


def test_the_scanners_coordinates_rule_out_other_places_but_not_other_orientations():
    assert replace(pose("RAS", 1, rival="RAS"), as_scanned=True).is_settled
    assert not replace(pose("RAS", 1, rival="LPS"), as_scanned=True).is_settled


@pytest.mark.parametrize(
    ("on_anatomical", "on_template", "falls_back"),
    [
        (pose("RAS", 1.0, "RAS"), pose("RAS", 1.2), True),
        (pose("LAI", 1.2, "RAS"), pose("RAS", 1.2), False),
        (pose("LAI", 2.0, "RAS"), pose("RAS", 2.0), False),
        (pose("RAS", 1.2, "LAI"), pose("RAS", 1.2), False),
    ],
)
def test_a_run_does_not_pass_on_a_header_that_failed_its_anatomical(
    on_anatomical, on_template, falls_back
):
    def registered(evidence, score):
        return RunRegistration(Alignment(None, [], score, evidence, 1.0), SimpleNamespace(), None)

    first = registered(on_anatomical, 0.05)
    kept = fall_back_to_template(first, lambda: registered(on_template, 0.2))
    assert (kept is not first) == falls_back


def test_a_score_is_low_only_beside_enough_scans_like_it():
    scores = {"a": 0.8, "b": 0.9, "c": 0.4, "m": 0.9, "n": 0.3, "x": 0.03, "y": 0.07, "z": 0.08}
    protocols = {name: (name > "c") + (name > "n") for name in scores}
    assert unusually_low(scores, protocols) == {"c": 0.8}
