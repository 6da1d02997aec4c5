"""What a study's scans say about each other: which way they lie, and which stand out."""

from collections.abc import Hashable, Iterable, Sequence

import pandas as pd
from nibabel.orientations import aff2axcodes

from atlases.nifti import read_header
from flows.stages.imaging.scans import StudyScan
from flows.study.tables.imaging import POSES
from rodent_mri.quality.findings import Finding
from rodent_mri.quality.pose import POSE_CODES, RivalPose, judge_pose, unusually_low, with_cohort


def judge_together(scans: Sequence[StudyScan], anatomicals: Sequence[StudyScan] = ()) -> None:
    """Judge the poses of scans of one kind again, by each other and by their `anatomicals`."""
    poses = {each: each.pose for each in scans if each.pose}
    for anatomical in anatomicals:
        if anatomical.pose and not anatomical.pose.is_settled and not anatomical.is_usable:
            session = anatomical.animal, anatomical.timepoint
            for each in (s for s in poses if (s.animal, s.timepoint) == session):
                # The runs of a session share whatever is wrong with its anatomical's header.
                if _fixed(each) == "template":
                    poses[each] = poses[each].with_witness(None)
    protocols = {each: _protocol(each) for each in poses}
    for each, pose in with_cohort(poses, protocols).items():
        others = [finding for finding in each.findings if finding.code not in POSE_CODES]
        each.pose, each.findings = pose, [*judge_pose(pose, fixed=_fixed(each)), *others]
    _flag_outliers({each: protocols[each] for each in poses if each.is_usable})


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


def _flag_outliers(protocols: dict[StudyScan, Hashable]) -> None:
    scores = {each: each.quality["alignment"] for each in protocols}
    routes = {each: (protocol, _fixed(each)) for each, protocol in protocols.items()}
    for each, usual in unusually_low(scores, routes).items():
        each.findings.append(Finding("alignment_doubtful", score=scores[each], usual=usual))
    views = {each: each.quality["coverage"] for each in protocols}
    for each, usual in unusually_low(views, {each: each.scan.task for each in views}).items():
        each.findings.append(Finding("unusual_view", coverage=views[each], usual=usual))


def _protocol(each: StudyScan) -> Hashable:
    """Scans vouch for each other only if their headers say the same of their voxels."""
    header = read_header(each.scan.files[0])
    voxel_mm = tuple(((header.affine[:3, :3] ** 2).sum(axis=0) ** 0.5).round(2))
    return header.shape[:3], voxel_mm, aff2axcodes(header.affine)


def _fixed(each: StudyScan) -> str:
    return "anatomical" if each.quality.get("anatomical") else "template"
