"""Whether a scan's pose is certain enough to analyse it.

No limit on one score can tell, as a wrong pose of a sharp scan outscores the right pose of a poor
one. So a pose is judged by its lead over its rivals. Two witnesses can each lower the lead that it
needs: the scan's header, and other scans. Neither can make up for a rival that fits as well.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from rodent_mri.quality.findings import Finding

# The ratio of scores that a pose needs over its best rival, with no witness, one and both.
NEEDED_LEADS = (1.3, 1.1, 1.05)
MIN_SCORE = 0.1  # noise scores less than this, and the poorest real brains twice as much
POSE_CODES = ("pose_unclear", "no_brain_found")
# Among enough scans of one protocol, a figure below this share of their median is worth a look.
MIN_PEERS, USUAL_SHARE = 3, 0.7
MIN_SHORTFALL = 0.1
Key = TypeVar("Key")


@dataclass(frozen=True)
class RivalPose:
    orientation: str
    score: float
    distance_mm: float  # from the chosen pose, on average over the brain in view


@dataclass(frozen=True)
class PoseEvidence:
    """The pose in which a scan was registered, and all that speaks for or against it.

    Attributes
    ----------
    orientation, score
        Where its header's axes point in that pose, and how well it fits.
    rivals
        The other poses that were fitted, best first.
    stated
        The orientation that the header or a setting claims.
    vouched
        The orientations that other scans or a person vouch for. None stands for a scan that casts
        doubt on the header without settling it.
    as_scanned
        Whether a run lies on its anatomical just where the scanner put both.
    """

    orientation: str
    score: float
    rivals: tuple[RivalPose, ...]
    stated: str
    vouched: frozenset[str | None] = frozenset()
    as_scanned: bool = False

    @property
    def closest_rival(self) -> RivalPose | None:
        """The scanner's own coordinates rule out other places, but not other orientations."""
        for rival in self.rivals:
            if not (self.as_scanned and rival.orientation == self.orientation):
                return rival
        return None

    @property
    def lead(self) -> float:
        rival = self.closest_rival
        return self.score / max(rival.score if rival else 0.0, MIN_SCORE / 10)

    @property
    def needed_lead(self) -> float:
        header_agrees = self.orientation == self.stated and self.vouched <= {self.stated}
        others_agree = self.vouched == {self.orientation}
        return NEEDED_LEADS[[header_agrees, others_agree].count(True)]

    @property
    def is_settled(self) -> bool:
        return self.score >= MIN_SCORE and self.lead >= self.needed_lead

    def with_witness(self, orientation: str | None) -> "PoseEvidence":
        return replace(self, vouched=self.vouched | {orientation})


def judge_pose(pose: PoseEvidence, moving: str = "scan", fixed: str = "template") -> list[Finding]:
    """Nothing if the pose is settled; otherwise the finding that holds the scan for a person."""
    if pose.is_settled:
        return []
    images, rival = {"moving": moving, "fixed": fixed}, pose.closest_rival
    if rival is None or max(pose.score, rival.score) < MIN_SCORE:
        return [Finding("no_brain_found", **images)]
    return [
        Finding(
            "pose_unclear",
            orientation=pose.orientation,
            rival=rival.orientation,
            distance_mm=rival.distance_mm,
            lead=pose.lead,
            needed=pose.needed_lead,
            **images,
        )
    ]


def is_doubtful_turn(findings: Iterable[Finding]) -> bool:
    """Accepting such a scan is not enough: a person must also say which way its axes point.

    A near tie can fall the other way on the next template, to a pose that nobody has seen.
    """
    return {"pose_unclear", "turned"} <= {finding.code for finding in findings}


def with_cohort(
    poses: Mapping[Key, PoseEvidence], protocols: Mapping[Key, Hashable]
) -> dict[Key, PoseEvidence]:
    """Each scan's evidence, with the orientation that most scans of its protocol were found in.

    Only scans that are settled without the cohort have a vote. Doubtful ones do not add up to a
    certain one, because scans that are alike mislead the search alike.
    """
    votes: dict[Hashable, Counter[str]] = {protocol: Counter() for protocol in protocols.values()}
    for key, pose in poses.items():
        if pose.is_settled:
            votes[protocols[key]][pose.orientation] += 1
    judged = dict(poses)
    for key, pose in poses.items():
        others = votes[protocols[key]] - Counter([pose.orientation] if pose.is_settled else [])
        for orientation, count in others.items():
            if 2 * count > others.total():
                judged[key] = pose.with_witness(orientation)
    return judged


def unusually_low(
    values: Mapping[Key, float], protocols: Mapping[Key, Hashable]
) -> dict[Key, float]:
    """The scans whose figure, of 0 to 1, is far below their protocol's median; and that median."""
    low = {}
    for key, value in values.items():
        peers = [v for other, v in values.items() if protocols[other] == protocols[key]]
        usual = float(np.median(peers))
        if len(peers) >= MIN_PEERS and value < min(USUAL_SHARE * usual, usual - MIN_SHORTFALL):
            low[key] = usual
    return low
