"""How a study's scans settle or unsettle each other's poses."""

from types import SimpleNamespace

import numpy as np
import pytest

from atlases.volume import Volume
from flows.stages.imaging.cohort import flag_outliers, judge_together, poses_table
from flows.stages.imaging.scans import StudyScan
from rodent_mri.quality.findings import Finding
from rodent_mri.quality.pose import PoseEvidence, RivalPose, judge_pose
from tests.rodent_mri.real_images import mislabelled


def scan_of(animal, orientation, lead, header="RAS", **quality):
    image = Volume(np.zeros((20, 20, 20), np.uint8), mislabelled(header)).to_image()
    pose = PoseEvidence(orientation, 0.4 * lead, (RivalPose("RPI", 0.4, 7.0),), "RAS")
    scan = SimpleNamespace(name=f"sub-{animal}", files=[image], task=None)
    quality = {"alignment": 0.8, "coverage": 0.6, "scan_protocol": "one"} | quality
    return StudyScan(scan, animal, "pre", judge_pose(pose), pose=pose, quality=quality)


def test_only_scans_with_the_same_header_vouch_for_each_other():
    scans = [scan_of("a", "RAS", 2), scan_of("b", "RAS", 1.07), scan_of("c", "RAS", 1.07, "LAI")]
    judge_together(scans)
    assert [scan.status for scan in scans] == ["ok", "ok", "excluded"]
    assert poses_table(scans[:1]).to_numpy().tolist() == [
        ["sub-a", 1, "RAS", 0.8, 0.0],
        ["sub-a", 2, "RPI", 0.4, 7.0],
    ]


@pytest.mark.parametrize(("is_accepted", "status"), [(False, "excluded"), (True, "ok")])
def test_a_run_needs_a_plain_lead_while_its_anatomical_is_held(is_accepted, status):
    anatomical, runs = scan_of("a", "LAI", 1.2), [scan_of(animal, "RAS", 1.2) for animal in "ab"]
    anatomical.is_accepted = is_accepted
    judge_together(runs, [anatomical])
    assert [run.status for run in runs] == [status, "ok"]


def test_the_doubt_stays_if_the_anatomical_is_excluded_or_another_visits_is_borrowed():
    anatomical, run = scan_of("a", "RAS", 2), scan_of("a", "RAS", 1.2, anatomical="earlier")
    anatomical.pose, anatomical.findings = None, [Finding("decision", explanation="Misplaced")]
    judge_together([run], [anatomical])
    assert run.status == "excluded"


def test_accepting_a_scan_does_not_accept_a_doubtful_turn():
    kept, turned = scan_of("a", "RAS", 1), scan_of("b", "LAI", 1.2)
    turned.findings.append(Finding("turned", orientation="LAI", moving="scan", fixed="template"))
    kept.is_accepted = turned.is_accepted = True
    assert [kept.status, turned.status] == ["flagged", "excluded"]


def test_a_scan_is_flagged_for_what_sets_it_apart_and_not_for_what_all_share():
    scans = [scan_of(animal, "RAS", 2) for animal in "abc"]
    scans += [scan_of("d", "RAS", 2, alignment=0.3), scan_of("e", "RAS", 2, coverage=0.3)]
    flag_outliers(scans)
    codes = [[finding.code for finding in scan.findings] for scan in scans]
    assert codes == [[], [], [], ["alignment_doubtful"], ["unusual_view"]]
    assert "where scans like it have 0.80" in scans[3].reason
