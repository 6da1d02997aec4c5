"""What a study's scans say about each other: which way they lie, and which stand out."""

from collections.abc import Hashable, Iterable, Sequence

import pandas as pd
from nibabel.affines import voxel_sizes
from nibabel.orientations import aff2axcodes

from atlases.nifti import read_header
from flows.stages.imaging.scans import StudyScan, usable
from flows.study.tables.imaging import POSES
from rodent_mri.quality.findings import Finding
from rodent_mri.quality.pose import POSE_CODES, RivalPose, judge_pose, unusually_low, with_cohort


def judge_together(scans: Sequence[StudyScan], anatomicals: Sequence[StudyScan] = ()) -> None:
    """Judge the poses of scans of one kind again, by each other and by their `anatomicals`."""
    poses = {each: each.pose for each in scans if each.pose}
    doubted = {_session(each) for each in anatomicals if _casts_doubt(each)}
    own = {each.name: _session(each) for each in anatomicals}
    for each in poses:
        # A run shares whatever is wrong with the header of its session's anatomical.
        if _session(each) in doubted and own.get(each.quality.get("anatomical", "")) != _session(
            each
        ):
            poses[each] = poses[each].with_witness(None)
    headers = {each: _voxel_layout(each) for each in poses}
    for each, pose in with_cohort(poses, headers).items():
        others = [finding for finding in each.findings if finding.code not in POSE_CODES]
        each.pose, each.findings = pose, [*judge_pose(pose, fixed=_fixed(each)), *others]


def poses_table(scans: Iterable[StudyScan]) -> pd.DataFrame:
    rows = []
    for each in scans:
        if each.pose:
            used = RivalPose(each.pose.orientation, each.pose.score, 0.0)
            rows += [
                (each.name, n, pose.orientation, round(pose.score, 4), round(pose.distance_mm, 2))
                for n, pose in enumerate((used, *each.pose.rivals), start=1)
            ]
    return pd.DataFrame(rows, columns=[column.name for column in POSES.columns])


def flag_outliers(scans: Sequence[StudyScan]) -> None:
    """Flag, among scans of one kind, those that align or show far less than is usual."""
    scores = {each: each.quality["alignment"] for each in usable(scans) if each.pose}
    alike = {each: (each.quality["scan_protocol"], _fixed(each)) for each in scores}
    for each, usual in unusually_low(scores, alike).items():
        each.findings.append(Finding("alignment_doubtful", score=scores[each], usual=usual))
    views = {each: each.quality["coverage"] for each in scores}
    for each, usual in unusually_low(views, {each: each.scan.task for each in views}).items():
        each.findings = [finding for finding in each.findings if finding.code != "partial_view"]
        each.findings.append(Finding("unusual_view", coverage=views[each], usual=usual))


def _casts_doubt(anatomical: StudyScan) -> bool:
    """Whether it is left out for its pose, or by a person, who may have seen it misplaced."""
    codes = {finding.code for finding in anatomical.findings}
    return not anatomical.is_usable and not codes.isdisjoint(["decision", *POSE_CODES])


def _session(each: StudyScan) -> tuple[str, str]:
    return each.animal, each.timepoint


def _voxel_layout(each: StudyScan) -> Hashable:
    """Scans vouch for each other only if their headers say the same of their voxels."""
    affine = read_header(each.scan.files[0]).affine
    return tuple(voxel_sizes(affine).round(2)), aff2axcodes(affine)


def _fixed(each: StudyScan) -> str:
    return "anatomical" if each.quality.get("anatomical") else "template"
